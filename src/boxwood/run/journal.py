"""Finished rows as the journal's lines, and back. The names here are part of stored format 1."""

from typing import Any

import numpy as np
import orjson

from boxwood.arrays import Array
from boxwood.data.boxes import Boxes
from boxwood.run.changes import Changes
from boxwood.run.records import SIZE_MEASURES, VERIFIED, VIOLATED, Examples, Finished

_STORED: tuple[str, ...] = ("backend", "reason", "seconds", "encode_seconds", "solve_seconds", *SIZE_MEASURES)
_STORED += ("label", "prediction", "example_label")


def to_line(finished: Finished[Examples], examples: Changes, *, with_distances: bool) -> bytes:
    """`examples` are those of the finished rows."""
    rows, records = finished
    first = (
        {"lower": records.lower, "upper": records.upper}
        if with_distances
        else {"verdict": records.verdicts()}
    )
    fields = first | {name: getattr(records, name) for name in _STORED}
    changes = zip(("position", "column", "value"), examples.entries(), strict=True)
    line = {
        "rows": _for_json(rows),
        "fields": {name: _for_json(values) for name, values in fields.items()},
        "changes": {name: _for_json(values) for name, values in changes},
    }
    return orjson.dumps(line, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)


def _for_json(values: Array) -> Any:
    """orjson writes numeric arrays as they are, with null for NaN. Infinity has to be a string."""
    if values.dtype.kind not in "fiu":
        return values.tolist()
    if (is_infinite := np.isinf(values)).any():
        return np.where(is_infinite, np.where(values > 0, "inf", "-inf"), values.astype(object)).tolist()
    return np.ascontiguousarray(values, dtype=np.float64 if values.dtype.kind == "f" else np.int64)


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
    records.example = boxes.anchors(rows)
    records.example[changes["position"], changes["column"]] = np.array(changes["value"], dtype=np.float64)
    records.example[~records.has_example] = np.nan
    return Finished(rows, records)
