"""Finished rows as the journal's lines, and back. The names here are part of stored format 1."""

from typing import Any

import numpy as np

from boxwood.data.boxes import Boxes
from boxwood.run.records import SIZE_MEASURES, VERIFIED, VIOLATED, Examples, Finished

_STORED: tuple[str, ...] = ("backend", "reason", "seconds", "encode_seconds", "solve_seconds", *SIZE_MEASURES)
_STORED += ("label", "prediction", "example_label")


def to_line(finished: Finished[Examples], boxes: Boxes, *, with_distances: bool) -> dict[str, Any]:
    """An example is kept as the columns in which it differs from its row."""
    rows, records = finished
    first = (
        {"lower": records.lower, "upper": records.upper}
        if with_distances
        else {"verdict": records.verdicts()}
    )
    position, column = np.nonzero(records.changed(boxes.block(rows).anchor))
    return {
        "rows": rows,
        "fields": first | {name: getattr(records, name) for name in _STORED},
        "changes": {"position": position, "column": column, "value": records.example[position, column]},
    }


def from_line(line: dict[str, Any], boxes: Boxes, *, are_numbers: bool) -> Finished[Examples]:
    rows, fields, changes = np.array(line["rows"], dtype=np.int64), line["fields"], line["changes"]
    if (rows < 0).any():
        raise ValueError("a row's number is negative")
    if "verdict" in fields:
        verdicts = np.array(fields["verdict"], dtype=str)
        fields["lower"] = np.where(verdicts == VERIFIED, np.inf, 0)
        fields["upper"] = np.where(verdicts == VIOLATED, 0, np.inf)
    records = Examples.blank(len(rows), 0, reached=True, are_numbers=are_numbers)
    for name in ("lower", "upper", *_STORED):
        getattr(records, name)[:] = np.array(fields[name], dtype=object)
    records.example = boxes.block(rows).anchor.copy()
    records.example[changes["position"], changes["column"]] = np.array(changes["value"], dtype=np.float64)
    records.example[~records.has_example] = np.nan
    return Finished(rows, records)
