"""The queries behind a report."""

import numbers
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.data.moves import Moves
from boxwood.data.perturbation import ONE_UNIT
from boxwood.data.question import question_around, read_rows, require_classifier
from boxwood.errors import InputError
from boxwood.explain.table_trust import TableTrust
from boxwood.explain.trust import TrustScore
from boxwood.model.model import Model
from boxwood.run.records import VIOLATED
from boxwood.tasks.minimal import Adversarials, Attack, attack_in
from boxwood.tasks.options import Options
from boxwood.tasks.verify import Verification, verify_question

FRAGILE_ROWS = 20
_MOST_CANDIDATES = 200
_HALVINGS = 16
_SECONDS_FOR_A_DISTANCE = 1.0


@dataclass(frozen=True, eq=False)
class Audit:
    """What a report shows."""

    verification: Verification
    radius: float
    """The distance of the box's edge: epsilon, or 1 if each column has its own, or a share."""
    sample: Ints
    curve: Adversarials
    """The distances of the rows in `sample`."""
    candidates: Ints
    fragile: Adversarials
    """Those of the rows in `candidates`, which include the ones nearest to a flip."""
    trust: Floats | None


@dataclass(frozen=True)
class Auditor:
    options: Options
    curve_rows: int

    def audit(
        self, model: Any, X: Any, y: Any, epsilon: Any, norm: Any, within: Any, training: Any, moves: Moves
    ) -> Audit:
        if not (isinstance(self.curve_rows, int) and self.curve_rows > 0):
            raise InputError(f"curve_rows must be a whole number above 0, not {self.curve_rows!r}")
        question = question_around(model, X, y, epsilon, moves, norm).with_within(within)
        n_rows = len(question.boxes.table)
        if not n_rows:
            raise InputError("the table has no rows, so there is nothing to report")
        trust = None if training is None else _fit_trust(question.model, training)
        verification = verify_question(question, self.options)

        # With an epsilon of 0 no number moves, at any distance.
        radius, unit = question.boxes.radius, question
        if question.ball is not None:
            moving = ONE_UNIT if isinstance(epsilon, numbers.Real) else epsilon
            unit = question_around(question.model, X, y, moving, moves).with_within(within)
        elif epsilon is not None and radius not in (0, 1):
            unit = question_around(question.model, X, y, 1.0, moves).with_within(within)
        attack = attack_in(unit, norm)
        sample = candidates = np.sort(np.random.default_rng(0).permutation(n_rows)[: self.curve_rows])
        curve = fragile = self._distances(attack, sample)
        if len(sample) < n_rows:
            flipped = np.flatnonzero((verification.verdicts == VIOLATED) & ~verification.misclassified)
            candidates = self._nearest_to_a_flip(attack, flipped, radius)
            fragile = self._distances(attack, candidates)
        scores = None if trust is None else trust.scores(question.boxes.table, verification.predictions)
        return Audit(verification, radius, sample, curve, candidates, fragile, scores)

    def _distances(self, attack: Attack, rows: Ints) -> Adversarials:
        brief = replace(self.options, timeout=min(self.options.timeout or np.inf, _SECONDS_FOR_A_DISTANCE))
        return attack.take(rows).run(brief)

    def _nearest_to_a_flip(self, attack: Attack, rows: Ints, radius: float) -> Ints:
        """Verifying is much cheaper than measuring, so shrink the box until few of the rows flip."""
        low, high, nearer = 0.0, radius, rows[:0]
        for _ in range(_HALVINGS if 0 < radius < np.inf else 0):
            if len(rows) <= _MOST_CANDIDATES:
                break
            middle = (low + high) / 2
            result = verify_question(
                attack.unit.take(rows).at_radius(middle, attack.metric.norm),
                replace(self.options, progress=False),
            )
            flipped = rows[result.verdicts == VIOLATED]
            if len(flipped) >= FRAGILE_ROWS:
                rows, high = flipped, middle
            else:
                nearer, low = flipped, middle
        return np.union1d(nearer, rows[:_MOST_CANDIDATES])


def _fit_trust(model: Model, training: Any) -> TableTrust:
    if not (isinstance(training, tuple | list) and len(training) == 2 and training[1] is not None):
        raise InputError("trust scores need labelled training rows: training=(rows, labels), or --label")
    _, table, labels = read_rows(model, *training)
    assert labels is not None
    classes = require_classifier(model)
    if not (counts := np.bincount(labels, minlength=len(classes))).all():
        raise InputError(f"the training rows have none of class {classes.tolist()[counts.argmin()]!r}")
    return TableTrust(table, classes[labels], TrustScore())
