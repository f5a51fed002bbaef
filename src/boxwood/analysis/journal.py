"""Finished rows as plain data, and back, so that a run can be stored and resumed."""

from typing import Any

import numpy as np

from boxwood.analysis.runner import Finished
from boxwood.query.boxes import Boxes


def to_record(finished: Finished, boxes: Boxes) -> dict[str, Any]:
    """An example is kept as the columns in which it differs from its row."""
    record = {
        name: np.asarray(values).tolist() for name, values in finished.fields.items() if name != "example"
    }
    before, after = boxes.block(finished.rows).anchor, finished.fields["example"]
    position, column = np.nonzero((before < after) | (before > after))
    changes = {
        "position": position.tolist(),
        "column": column.tolist(),
        "value": after[position, column].tolist(),
    }
    return {"rows": finished.rows.tolist(), "fields": record, "changes": changes}


def from_record(record: dict[str, Any], boxes: Boxes) -> Finished:
    rows, changes = np.array(record["rows"], dtype=np.int64), record["changes"]
    if (rows < 0).any():
        raise ValueError("a row's number is negative")
    fields = {name: np.array(values, dtype=object) for name, values in record["fields"].items()}
    example = boxes.block(rows).anchor.copy()
    example[changes["position"], changes["column"]] = np.array(changes["value"], dtype=np.float64)
    example[fields["example_label"] < 0] = np.nan
    return Finished(rows, {**fields, "example": example})
