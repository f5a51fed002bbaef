"""An audit as the plain tables of the page."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Floats, Ints
from boxwood.data.boxes import Boxes
from boxwood.report.audit import FRAGILE_ROWS, Audit
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED
from boxwood.tasks.label_results import LabelResults

_CHANGES_IN_A_CELL = 4
_EXTRA_COLUMNS = 3
_ROWS_AT_A_TIME = 2000
_MOST_COLUMNS_LISTED = 40


def allowed_changes(audit: Audit) -> list[tuple[str, str]]:
    """What each column may do, with the columns that may do the same on one line."""
    boxes = audit.verification.question.boxes
    table, groups = boxes.table, dict[str, list[str]]()
    for index, (column, name) in enumerate(zip(table.columns, table.names, strict=True)):
        if not column.ignored:
            groups.setdefault(", ".join(_allowed_in(boxes, index)) or "stays fixed", []).append(str(name))
    lines = [(_shortened(names, 12, ", "), words) for words, names in groups.items()]
    if rest := sum(map(len, list(groups.values())[_MOST_COLUMNS_LISTED:])):
        lines[_MOST_COLUMNS_LISTED:] = [(f"{rest:,} more columns", "each by its own amount")]
    return lines


def _allowed_in(boxes: Boxes, index: int) -> Iterator[str]:
    table, choices, moves = boxes.table, boxes.choices, boxes.perturbation
    assert moves is not None

    def listed(codes: Any) -> str:
        values = table.values_of(np.full(len(codes), index), codes.astype(np.float64))
        return _shortened(["missing" if pd.isna(value) else str(value) for value in values], 12, ", ")

    down, up, floor, ceiling = (side[index] for side in (moves.down, moves.up, moves.floor, moves.ceiling))
    if down + up:
        amount = (
            f"{100 * max(down, up):.4g}% of its value" if moves.is_share[index] else f"{max(down, up):.4g}"
        )
        way = "may move" if down == up else "may rise" if up else "may fall"
        yield f"{way} by {'any amount' if np.isinf(down + up) else f'up to {amount}'}"
        yield from [f"not below {floor:g}"] * bool(floor > table.limits[0, index])
        yield from [f"not above {ceiling:g}"] * bool(ceiling < table.limits[1, index])
        if choices.grid.has_step[index]:
            yield f"to multiples of {choices.grid.numerator[index] / choices.grid.denominator[index]:g}"
        elif choices.whole[index]:
            yield "whole values only"
    if choices.cost[index] > boxes.radius:
        return
    if index in choices.allowed:
        yield f"may become any of: {listed(choices.allowed[index])}"
    for group in choices.groups:
        if index in group and not choices.pinned[index]:
            yield f"the 1 may move to any other dummy of the group of {table.names[group[0]]}"
    yield from ["may become missing"] * (index in choices.blank)
    if (fill := choices.fill.get(index)) is not None:
        values = listed(fill) if table.categorical[index] else f"anything from {fill[0]:g} to {fill[1]:g}"
        yield f"if missing, may become {values}"
    if not np.isnan(choices.cost[index]):
        yield f"at a distance of {choices.cost[index]:g}"


def by_class(audit: Audit) -> list[dict[str, Any]]:
    result = audit.verification
    if result.model.classes is None:
        return []
    outcomes = pd.DataFrame(
        {
            "rows": 1,
            VERIFIED: result.verdicts == VERIFIED,
            "flipped": (result.verdicts == VIOLATED) & ~result.misclassified,
            "misclassified": result.misclassified,
            UNPROVEN: result.verdicts == UNPROVEN,
        }
    )
    totals = outcomes.groupby(result.labels).sum().rename_axis("label").reset_index()
    return list(totals.to_dict("records"))


def most_fragile(audit: Audit) -> list[dict[str, Any]]:
    result = audit.fragile
    usable = np.flatnonzero(np.isfinite(result.upper) & ~result.misclassified)
    nearest = usable[np.argsort(result.upper[usable], kind="stable")][:FRAGILE_ROWS]
    changes, labels, flipped_to = (
        _change_texts(result, nearest),
        _shown(result, result.labels),
        _shown(result, result.example_labels),
    )
    return [
        {
            "row": audit.candidates[row],
            "distance": "at most " * bool(result.reasons[row]) + f"{result.upper[row]:.3g}",
            "label": labels[row],
            "flipped_to": flipped_to[row],
            "changes": changes.get(row, ""),
        }
        for row in nearest.tolist()
    ]


def all_rows(audit: Audit) -> list[dict[str, Any]]:
    """Column by column, with each distinct text stored once."""
    result = audit.verification
    frame = result.full_frame(examples=False)
    extras = frame.iloc[:, 1 : frame.columns.get_loc("verdict")]
    labels = result.labels.astype(str)
    columns = [_numbers("Row", np.arange(len(result)))]
    others = [(name, values) for name, values in extras.items() if (values.astype(str) != labels).any()]
    columns += [_texts(str(name), values) for name, values in others[:_EXTRA_COLUMNS]]
    columns.append(_texts("Verdict", result.verdicts, choice=True))
    if result.question.labels is not None:
        columns.append(_texts("Label", labels, choice=True))
    if result.model.classes is None:
        columns.append(
            {"name": "Prediction", "values": [float(text) for text in _shown(result, result.predictions)]}
        )
    else:
        columns.append(_texts("Prediction", result.predictions, choice=True))
    if len(audit.sample) == len(result):
        columns.append(_numbers("Distance", np.where(audit.curve.reasons == "", audit.curve.upper, np.nan)))
    if audit.trust is not None:
        columns.append(_numbers("Trust", audit.trust))
    changes = _change_texts(result, np.arange(len(result)))
    outcomes = zip(result.misclassified, _shown(result, result.example_labels), result.reasons, strict=True)
    details = [
        "misclassified" if wrong else f"becomes {label} with {changes[row]}" if row in changes else reason
        for row, (wrong, label, reason) in enumerate(outcomes)
    ]
    return [*columns, _texts("Details", details)]


def _shown(result: LabelResults[Any], outcomes: Any) -> Any:
    return outcomes if result.model.classes is not None else [f"{value:.6g}" for value in outcomes]


def _numbers(name: str, values: Floats) -> dict[str, Any]:
    shown = values.tolist() if values.dtype.kind == "i" else [float(f"{value:.3g}") for value in values]
    return {"name": name, "values": shown}


def _texts(name: str, values: Any, *, choice: bool = False) -> dict[str, Any]:
    texts = ["" if value is None or value is pd.NA or value != value else str(value) for value in values]
    codes, levels = pd.factorize(np.array(texts, dtype=object), sort=True)
    return {"name": name, "values": codes.tolist(), "levels": levels.tolist(), "choice": choice}


def _change_texts(result: LabelResults[Any], rows: Ints) -> dict[int, str]:
    texts = {}
    for part in np.array_split(rows, 1 + len(rows) // _ROWS_AT_A_TIME):
        changes = result.changes(part)
        counts, listed = changes["row"].value_counts().to_dict(), dict[int, list[str]]()
        for row, column, before, after in changes.groupby("row").head(_CHANGES_IN_A_CELL).itertuples(False):
            name = f"column {column}" if isinstance(column, int) else column
            listed.setdefault(row, []).append(f"{name} {_change(before, after)}")
        for row, items in listed.items():
            more = counts[row] - len(items)
            texts[row] = "; ".join(items) + f" and {more:,} more" * (more > 0)
    return texts


def _change(before: Any, after: Any) -> str:
    """An example may lie one float past a threshold, so numbers that were rounded say so."""

    def text(value: Any) -> str:
        if not isinstance(value, float):
            return str(value)
        short = f"{value:.6g}"
        return "missing" if np.isnan(value) else short if float(short) == value else f"≈{short}"

    return f"{text(before)} → {text(after)}"


def _shortened(items: list[str], most: int, separator: str) -> str:
    return separator.join(items[:most]) + f" and {len(items) - most:,} more" * (len(items) > most)
