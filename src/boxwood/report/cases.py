"""The inputs that the page shows in full, with what the model makes of them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from boxwood.arrays import Array, Floats
from boxwood.data.tables import Table
from boxwood.model.derivation import with_derived_values
from boxwood.model.pair import Pair
from boxwood.report.columns import shown_features
from boxwood.report.flips import Flips
from boxwood.report.outcome import CheckResult
from boxwood.report.plan import EFFECT
from boxwood.report.rounding import short_witness
from boxwood.run.records import VIOLATED
from boxwood.tasks.properties.agreement import MatchedPair
from boxwood.tasks.properties.falls import Falls
from boxwood.tasks.properties.outputs import outputs_of
from boxwood.texts import BLANK, column_name, exact, number

_MOST_CANDIDATES = 200

Line = tuple[str, list[str]]


@dataclass(frozen=True)
class Case:
    row: str | None
    """This names the real row that the inputs start from, or are near."""
    is_real: bool
    """The first input is that row itself."""
    headings: list[str]
    values: list[Line]
    outputs: list[Line]


def case_of_a_row(result: CheckResult, flips: Flips) -> Case | None:
    """Return the violated row whose score moves most, of those whose decision changes if there are any."""
    rows, table = flips.verdicts, flips.verdicts.region.table
    for is_chosen in (result.words.changed_decisions, flips.is_flipped, rows.verdicts == VIOLATED):
        if len(candidates := np.flatnonzero(is_chosen)):
            break
    else:
        return None
    if isinstance(rows, Falls):
        candidates = candidates[np.argsort(-rows.largest_falls[candidates], kind="stable")]
    candidates = candidates[:_MOST_CANDIDATES]
    before = rows.region.anchors(candidates)
    after = np.where(flips.is_flipped[candidates, None], flips.nearest.records_of(candidates).example, before)
    best = int(np.argmax(_sizes(*(_outputs(result, table, inputs) for inputs in (before, after)))))
    row = int(candidates[best])
    inputs = np.array([before[best], after[best]] if flips.is_flipped[row] else [before[best]])
    outputs = _output_lines(result, _outputs(result, table, inputs))
    if rows.question.asked.labels is not None:
        outputs.append(("True label", [result.names.word(rows.labels[row])] * len(inputs)))
    headings = ["As it is" if rows.region.has_rows else "Centre of its box", "After the change"]
    values = _value_lines(result, table, inputs)
    return Case(row_name(result, row), rows.region.has_rows, headings[: len(inputs)], values, outputs)


def case_of_a_domain(result: CheckResult, part: int | None = None) -> Case | None:
    """Return the witness of one part, or of the worst."""
    whole = result.whole
    if whole is None or (found := whole.encoded_witness(part)) is None:
        return None
    table, row = whole.region.table, whole.near_row
    if part is not None:
        row = whole.to_frame()["near_row"].to_numpy(object, na_value=None)[part]
    inputs = short_witness(
        whole, found, keeps_distance=result.check.kind == EFFECT and "epsilon" in result.check.stated
    )
    # Any other table's rows are not the data's, and have no id.
    row = row if result.has_data and "domain" not in result.check.stated else None
    is_real = (
        row is not None
        and len(inputs) == 1
        and np.array_equal(inputs[0], table.rows(row).ravel(), equal_nan=True)
    )
    headings = ["First input", "Second input"] if len(inputs) > 1 else ["Value"]
    lines = _value_lines(result, table, inputs, row), _output_lines(result, whole.outputs(inputs))
    return Case(None if row is None else row_name(result, row), is_real, headings, *lines)


def row_name(result: CheckResult, row: int) -> str:
    if result.ids is None:
        return f"row {row}"
    return f"{column_name(result.ids.name)} {exact(result.ids.iloc[row])} (row {row})"


def _outputs(result: CheckResult, table: Table, inputs: Floats) -> dict[str, Array]:
    assert result.rows is not None
    model, target = result.rows.model, result.names.target_of(result.check, result.model)
    if isinstance(model, Pair):
        return outputs_of(model, inputs, table.unseen, MatchedPair.of(model, target).shown)
    has_a_probability = target is not None and model.classes is not None and not model.has_grades
    targets = [list(result.names.words).index(target)] if has_a_probability else []
    return outputs_of(model, inputs, table.unseen, targets)


def _sizes(before: Mapping[str, Array], after: Mapping[str, Array]) -> Floats:
    """Return how far the score moves or, for two models, how far theirs are apart."""
    for name in ("probability", "prediction"):
        if name in after:
            return np.asarray(np.abs(after[name] - before[name]))
    for old, new in (("old_probability", "new_probability"), ("old", "new")):
        if old in after and after[old].dtype.kind == after[new].dtype.kind == "f":
            return np.asarray(np.abs(after[new] - after[old]))
    return np.zeros(1)


def _value_lines(result: CheckResult, table: Table, inputs: Floats, row: int | None = None) -> list[Line]:
    """A derived value is not typed in, so it needs few digits."""
    features = shown_features(table, inputs, result.check, row).astype(object)
    lines = [(column_name(name), list(map(exact, values))) for name, values in features.items()]
    for index in np.flatnonzero(table.derived & ~table.categorical).tolist():
        if table.columns[index].formula is not None and table.names[index] not in features:
            values = with_derived_values(table.columns, inputs)[:, index].tolist()
            texts = [BLANK if np.isnan(value) else number(value, 4) for value in values]
            lines.append((f"{column_name(table.names[index])} (derived)", texts))
    return lines


def _output_lines(result: CheckResult, outputs: Mapping[str, Array]) -> list[Line]:
    model, lines = (result.rows if result.whole is None else result.whole).model, []  # type: ignore[union-attr]
    outcome = "prediction" if result.model.classes is None else "decision"
    for key, values in outputs.items():
        side, names = key[:3] if key.startswith(("old", "new")) else "", result.names
        if side == "old" and isinstance(model, Pair):
            names = names.of_the_old(model)
        if "probability" in key:
            words = {str(label): word for label, word in names.words.items()}
            label = key.partition("probability_")[2]
            heading = f"probability of “{words[label]}”" if label else result.words.probability
            texts = _percentages(values)
        else:
            heading, texts = outcome, list(map(names.word, values.tolist()))
        heading = {"old": "old model's ", "new": "this model's ", "": ""}[side] + heading
        lines.append((heading[0].upper() + heading[1:], texts))
    return lines


def _percentages(probabilities: Array) -> list[str]:
    """Probabilities that differ get enough digits to show it."""
    for decimals in (1, 3, 6):
        texts = [f"{probability:.{decimals}%}" for probability in probabilities.tolist()]
        if len(set(texts)) == len(set(probabilities.tolist())):
            break
    return texts
