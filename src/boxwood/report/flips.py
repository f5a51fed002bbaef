"""The one example and the one distance that the page shows for each row, in agreement with its verdict."""

import time
from dataclasses import fields, replace

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.region.region import Region
from boxwood.report.rounding import short_examples
from boxwood.run.progress import ProgressBar
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED, Examples, Finished
from boxwood.tasks.minimal import Adversarials, Attack
from boxwood.tasks.options import Options
from boxwood.tasks.verify import Verification, verify_question

FRAGILE_ROWS = 20
NOT_MEASURED = "not measured"

_MOST_CANDIDATES = 200
_HALVINGS = 16
_SECONDS_FOR_A_DISTANCE = 1.0
_SECONDS_FOR_ALL = 60.0
_ROWS_BETWEEN_LOOKS_AT_THE_CLOCK = 25


class Flips:
    """It starts from what the verdicts show, and `measure` narrows that."""

    def __init__(self, verdicts: Verification, attack: Attack | None) -> None:
        """Without an `attack` there is no such thing as a distance."""
        self.verdicts, self.attack, self.radius = verdicts, attack, verdicts.region.radius
        self.is_flipped: Bools = (verdicts.verdicts == VIOLATED) & ~verdicts.misclassified
        self.nearest = Adversarials(verdicts.question, attack.metric.norm if attack else np.inf)
        self.sample: Ints = np.arange(len(verdicts))
        """The pictures show these rows."""
        for part in verdicts.region.table.parts():
            rows = np.arange(part.start, part.stop)
            found = verdicts.records_of(rows)  # A kind of result may have more fields than these.
            records = Examples(**{field.name: getattr(found, field.name) for field in fields(Examples)})
            if attack is not None:
                distances = np.minimum(self.distances(rows, records.example), self.radius)
                records.upper[records.has_example] = distances[records.has_example]
                records.lower[records.lower == np.inf] = np.nextafter(self.radius, np.inf)
                records.reason[records.lower < records.upper] = NOT_MEASURED
            self.nearest.store(Finished(rows, records))

    def measure(self, options: Options, count: int) -> None:
        """Measure a sample of this many rows, and those nearest to a flip, while time lasts."""
        assert self.attack is not None
        verdicts = self.verdicts.verdicts
        timeout = min(options.timeout or np.inf, _SECONDS_FOR_A_DISTANCE)
        brief = replace(options, timeout=timeout, progress=False, cross_check=False)
        first = np.flatnonzero(self.is_flipped)
        if count < len(verdicts):
            # Evenly spaced among shuffled rows in order of outcome, so that it has the shares of all rows.
            shuffled = np.random.default_rng(0).permutation(len(verdicts))
            in_order = shuffled[np.lexsort([self.is_flipped[shuffled], verdicts[shuffled].astype(str)])]
            self.sample = np.sort(in_order[((np.arange(count) + 0.5) * len(verdicts) / count).astype(int)])
            first = self._nearest_to_a_flip(first, brief)
        rows = np.concatenate([first, np.setdiff1d(self.sample, first)])
        rows = rows[(self.nearest.reasons[rows] == NOT_MEASURED) & (verdicts[rows] != UNPROVEN)]
        until = time.monotonic() + _SECONDS_FOR_ALL
        with ProgressBar(len(rows), options.progress) as bar:
            for start in range(0, len(rows), _ROWS_BETWEEN_LOOKS_AT_THE_CLOCK):
                if time.monotonic() < until:
                    part = rows[start : start + _ROWS_BETWEEN_LOOKS_AT_THE_CLOCK]
                    self._narrow(part, self.attack.take(part).run(brief).records_of(np.arange(len(part))))
                    bar.advance(self.nearest.statuses[part])

    def most_fragile(self) -> Ints:
        upper = np.where(self.verdicts.misclassified, np.inf, self.nearest.upper)
        rows = np.argsort(upper, kind="stable")[:FRAGILE_ROWS]
        return rows[np.isfinite(upper[rows])]

    def shorten(self, rows: Ints) -> None:
        """Give these rows' examples short numbers. The rows must have examples."""
        is_inside = self.verdicts.verdicts[rows] != VERIFIED
        self._shorten(rows[is_inside], self.verdicts.region)
        if self.attack is not None and not is_inside.all():
            self._shorten(rows[~is_inside], self.attack.unit.at_radius(np.inf).region)

    def distances(self, rows: Ints, inputs: Floats) -> Floats:
        assert self.attack is not None
        return self.attack.unit.region.distances(self.attack.metric, rows, inputs)

    def _shorten(self, rows: Ints, boxes: Region) -> None:
        if len(rows):
            records = self.nearest.records_of(rows)
            records.example = short_examples(boxes, rows, records.example, self._are_examples)
            records.example_label = self.verdicts.question.asked.judge(records.example, boxes.table.unseen)
            self.nearest.store(Finished(rows, records))

    def _are_examples(self, rows: Ints, inputs: Floats) -> Bools:
        works = self.verdicts.are_examples(rows, inputs)
        if self.verdicts.region.ball is not None:
            works &= (self.verdicts.verdicts[rows] == VERIFIED) | (
                self.distances(rows, inputs) <= self.radius
            )
        return works

    def _narrow(self, rows: Ints, found: Examples) -> None:
        """Where the two searches differ in the last digits, the verdict wins."""
        known, is_verified = self.nearest.records_of(rows), self.verdicts.verdicts[rows] == VERIFIED
        lower = np.maximum(known.lower, found.lower)
        reach = np.where(is_verified, np.inf, np.minimum(self.radius, known.upper * (1 + 1e-6)))
        nearer = np.flatnonzero(found.has_example & (found.upper <= reach))
        known.put(nearer, found.take(nearer))
        known.upper[is_verified] = np.maximum(known.upper, lower)[is_verified]
        known.lower = np.minimum(lower, known.upper)
        known.reason = np.where(known.lower < known.upper, found.reason, "")
        self.nearest.store(Finished(rows, known))

    def _nearest_to_a_flip(self, rows: Ints, options: Options) -> Ints:
        """Verifying is much cheaper than measuring, so shrink the box until few of the rows flip."""
        assert self.attack is not None
        low, high, nearer = 0.0, self.radius, rows[:0]
        for _ in range(_HALVINGS if 0 < self.radius < np.inf else 0):
            if len(rows) <= _MOST_CANDIDATES:
                break
            middle = (low + high) / 2
            question = self.attack.unit.take(rows).at_radius(middle, self.attack.metric.norm)
            flipped = rows[verify_question(question, options).verdicts == VIOLATED]
            if len(flipped) >= FRAGILE_ROWS:
                rows, high = flipped, middle
            else:
                nearer, low = flipped, middle
        return np.union1d(nearer, rows[:_MOST_CANDIDATES])
