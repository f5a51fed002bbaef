"""A check's rows as the page's tables."""

from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Floats, Ints
from boxwood.model.pair import Pair
from boxwood.report.class_names import ClassNames
from boxwood.report.columns import shown_columns
from boxwood.report.flips import Flips
from boxwood.report.outcome import CheckResult
from boxwood.report.plan import AGREEMENT, ROBUSTNESS
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED
from boxwood.tasks.properties.agreement import MatchedPair
from boxwood.tasks.properties.outputs import SIDES, outputs_of
from boxwood.tasks.properties.rows import RowMonotonicity
from boxwood.texts import BLANK, column_name, exact, number, shortened

_MOST_VALUES = 300_000
"""A check shows at most this many changed values. Each takes about 30 bytes."""
_CAUSES = {ROBUSTNESS: ("flipped", "misclassified"), AGREEMENT: ("after a change", "on the row itself")}

Column = dict[str, Any]


class RowTables:
    def __init__(self, result: CheckResult, flips: Flips) -> None:
        self._result, self._flips, self._rows = result, flips, flips.verdicts
        self._table, self._word = self._rows.region.table, result.names.word
        self._fragile = flips.most_fragile() if flips.attack else np.zeros(0, np.intp)
        self.outcomes: dict[int, str] = {}
        self.changes: dict[int, str] = {}
        self._distances = flips.nearest.upper.copy()
        self.n_too_long, self._rows_unmoved = 0, self._rows.unmoved
        self._describe_examples()

    def most_fragile(self) -> list[dict[str, Any]]:
        ids, rows = self._result.ids, self._fragile
        return [
            {
                "row": row,
                "id": None if ids is None else exact(ids.iloc[row]),
                "distance": self._distance_text(row),
                "is_allowed": self._rows.verdicts[row] != VERIFIED,
                "outcome": f"{self._word(self._rows.labels[row])} {self.outcomes[row]}",
                "changes": self.changes[row],
            }
            for row in rows[np.argsort(self._distances[rows], kind="stable")].tolist()
        ]

    def n_as_fragile(self) -> int:
        """Return how many rows are as near to a flip as the last of the most fragile, or nearer."""
        upper = np.where(self._rows.misclassified, np.inf, self._flips.nearest.upper)
        return int(np.sum(upper <= upper[self._fragile].max(initial=0) * (1 + 1e-6)))

    def all_rows(self, trust: Floats | None) -> list[Column]:
        """Return the table column by column, with each distinct text stored once."""
        rows, result, every = self._rows, self._result, range(len(self._rows))
        columns: list[Column] = [{"name": "Row", "values": list(every), "isId": result.ids is None}]
        for name, values in shown_columns(self._table, result.check).items():
            is_id = result.ids is not None and name == result.ids.name
            columns.append(_texts(name, values, name in result.groups) | {"isId": is_id})
        verdicts = rows.verdicts.astype(object)
        verdicts[result.is_left_out] = "nothing can move"
        verdicts[result.is_left_out & result.has_the_target] = "has that class already"
        if (causes := _CAUSES.get(result.check.kind)) and rows.misclassified.any():
            verdicts[rows.verdicts == VIOLATED] = f"{VIOLATED}: {causes[0]}"
            verdicts[(rows.verdicts == VIOLATED) & rows.misclassified] = f"{VIOLATED}: {causes[1]}"
        urgency = np.select(
            [self._flips.is_flipped, rows.verdicts == UNPROVEN, rows.misclassified], [0, 1, 2], 3
        )
        columns.append(_texts("Verdict", verdicts, True) | {"isVerdict": True, "keys": urgency})
        if rows.question.asked.labels is not None:
            columns.append(_texts("True label", map(self._word, rows.labels), True))
        if rows.question.asked.outcome_names is None:
            name = "Prediction" if rows.model.classes is None else "Probability"
            columns.append(_texts(name, map(_amount, rows.predictions)) | {"keys": rows.predictions})
        elif not isinstance(rows.model, Pair):
            columns.append(_texts("Decision", map(self._word, rows.predictions), True))
        if self._flips.attack is not None:
            keys = np.where(np.isfinite(self._distances), self._distances, self._flips.nearest.lower)
            keys = np.where(rows.verdicts == UNPROVEN, np.nan, keys.clip(max=1e38).astype(np.float32))
            columns.append(_texts("Distance", map(self._distance_text, every)) | {"keys": keys})
        if trust is not None:
            columns.append({"name": "Trust", "values": [float(f"{score:.3g}") for score in trust]})
        return [*columns, _texts("Details", map(self._details, every))]

    def _details(self, row: int) -> str:
        if self._rows.verdicts[row] != VIOLATED:
            return f"not decided: {reason}" if (reason := self._rows.reasons[row]) else ""
        if row not in self.changes:
            return self.outcomes.get(row, "wrong before any change")
        return f"{self.outcomes[row]} with {self.changes[row]}"

    def _distance_text(self, row: int) -> str:
        flips, distance = self._flips, self._distances[row]
        lower, is_open = flips.nearest.lower[row], bool(flips.nearest.reasons[row])
        if np.isfinite(distance):
            # With as many digits as it takes to show on which side of the radius it lies.
            is_outside = self._rows.verdicts[row] == VERIFIED
            texts = (number(distance, digits) for digits in (3, 6, 9, 17))
            text = next((t for t in texts if (float(t.replace(",", "")) > flips.radius) == is_outside), None)
            text = text or number(flips.radius, 6)
            return f"at most {text}" if is_open else text
        if not is_open:
            # No multiple of a share moves a 0, though an amount might flip the row.
            zeros = [name for name, is_zero in self._result.words.zeros.items() if is_zero[row]]
            if zeros:
                return f"not known: a percentage does not move the 0 in {shortened(zeros, 3)}"
            return (
                "not known: nothing can move"
                if self._rows_unmoved[row]
                else "no allowed kind of change flips it"
            )
        return f"over {number(flips.radius, 6)}" if lower > 0 else "not known"

    def _describe_examples(self) -> None:
        flips, nearest, boxes = self._flips, self._flips.nearest, self._rows.region
        flipped = np.flatnonzero(flips.is_flipped)
        rows, room = np.concatenate([self._fragile, np.setdiff1d(flipped, self._fragile)]), _MOST_VALUES
        for part in map(rows.__getitem__, self._table.parts(len(rows)) if len(rows) else ()):
            counts = nearest.changes(part)["row"].value_counts().reindex(part, fill_value=0).to_numpy()
            fits = (np.cumsum(counts) <= room) | np.isin(part, self._fragile)
            room, self.n_too_long = room - counts.sum(), self.n_too_long + int(np.sum(~fits))
            flips.shorten(part[fits])
            inputs = nearest.records_of(part).example
            self.outcomes.update(zip(part.tolist(), self._outcomes_at(part, inputs), strict=True))
            self.changes.update(
                (row, f"a change to {n:,} columns") for row, n in zip(part.tolist(), counts, strict=True)
            )
            self.changes.update(_change_texts(nearest.changes(part[fits]), boxes.has_rows))
            if flips.attack is not None:
                self._distances[part] = flips.distances(part, inputs)
        if isinstance(self._rows.model, Pair):  # the rows on which the two differ as they are
            rows = np.flatnonzero(self._rows.misclassified)
            for part in map(rows.__getitem__, self._table.parts(len(rows)) if len(rows) else ()):
                self.outcomes.update(
                    zip(part.tolist(), self._outcomes_at(part, boxes.anchors(part)), strict=True)
                )

    def _outcomes_at(self, rows: Ints, inputs: Floats) -> list[str]:
        result, model = self._rows, self._rows.model
        if isinstance(model, Pair):
            names = self._result.names
            shown = MatchedPair.of(model, names.target_of(self._result.check, self._result.model)).shown
            outputs, both = (
                outputs_of(model, inputs, self._table.unseen, shown),
                (names.of_the_old(model), names),
            )
            olds, news = (
                _side_in_words(outputs, side, names) for side, names in zip(SIDES, both, strict=True)
            )
            return [
                f"the old model gives {old} and the new one {new}"
                for old, new in zip(olds, news, strict=True)
            ]
        if isinstance(result, RowMonotonicity):
            rises = result.scores(inputs) - result.scores(result.region.anchors(rows))
            return [
                f"the {result.score.name} {'rises' if rise > 0 else 'falls'} by {number(abs(rise))}"
                for rise in rises
            ]
        word = _amount if result.question.asked.outcome_names is None else self._word
        return [f"becomes {word(label)}" for label in self._flips.nearest.take(rows).example_labels]


def _side_in_words(outputs: dict[str, Any], side: str, names: ClassNames) -> list[str]:
    words = list(map(names.word, outputs[side]))
    if (probabilities := outputs.get(f"{side}_probability")) is None:
        return words
    return [f"{word} (probability {number(p)})" for word, p in zip(words, probabilities, strict=True)]


def _amount(value: Any) -> str:
    return number(float(value), 6)


def _texts(name: Any, values: Any, is_a_filter: bool = False) -> Column:
    texts = np.array(
        [text if (text := exact(value)) != BLANK or is_a_filter else "" for value in values], object
    )
    codes, levels = pd.factorize(texts, sort=True)
    return {"name": str(name), "values": codes.tolist(), "levels": levels.tolist(), "isFilter": is_a_filter}


def _change_texts(changes: pd.DataFrame, has_rows: bool) -> dict[int, str]:
    listed: dict[int, list[str]] = {}
    for row, column, before, after in changes.itertuples(index=False):
        text = f"{_before(before, after)} → {exact(after)}" if has_rows else f"= {exact(after)}"
        listed.setdefault(row, []).append(f"{column_name(column)} {text}")
    return {row: "; ".join(items) for row, items in listed.items()}


def _before(before: Any, after: Any) -> str:
    """The row's own value is not typed again, so it is rounded where that hides nothing of the change."""
    if isinstance(before, float) and isinstance(after, float):
        rounded = float(f"{before:.7g}")
        return exact(rounded if abs(rounded - before) < 1e-3 * abs(after - before) else before)
    return exact(before)
