"""Finished rows as the journal's lines, and back. The names here are part of stored format 1."""

from dataclasses import replace
from typing import Any

import numpy as np
import orjson

from boxwood.arrays import Array
from boxwood.region.extents import Extent
from boxwood.region.region import Region
from boxwood.run.changes import Changes
from boxwood.run.records import SIZE_MEASURES, VERIFIED, VIOLATED, Examples, Finished, Kind, Witnesses

_STORED: tuple[str, ...] = ("backend", "reason", "seconds", "encode_seconds", "solve_seconds", *SIZE_MEASURES)
_STORED += ("label", "prediction", "example_label")
_ADDED_LATER = ("widened", "widest")
"""Older journals lack these."""


def line_of(finished: Finished[Any]) -> bytes:
    """Every field of the records under its own name."""
    rows, records = finished
    return _line({"rows": _for_json(rows), "fields": {name: _stored(v) for name, v in vars(records).items()}})


def finished_in(line: dict[str, Any], like: Kind) -> Finished[Kind]:
    """`like` has records of the same kind for all the rows."""
    rows = _rows_of(line)
    blank = like.take(rows)
    names = (name for name in vars(blank) if name in line["fields"] or name not in _ADDED_LATER)
    fields = {name: _restored(line["fields"][name], getattr(blank, name)) for name in names}
    return Finished(rows, replace(blank, **fields))


def _stored(values: Any) -> Any:
    if isinstance(values, Changes):
        return dict(zip(("position", "column", "value"), map(_for_json, values.entries()), strict=True))
    if values.dtype == object and any(isinstance(item, Witnesses) for item in values):
        return [list(map(_stored, witnesses)) for witnesses in values]
    if values.dtype == object and any(isinstance(item, dict) for item in values):
        return [
            {str(field): [_for_json(ends.ravel()), has_gap] for field, (ends, has_gap) in extents.items()}
            for extents in values
        ]
    return _for_json(values.ravel())


def _restored(stored: Any, blank: Any) -> Any:
    if isinstance(blank, Changes):
        return Changes.of_entries(blank.shape, *(stored[name] for name in ("position", "column", "value")))
    if blank.dtype == object and stored and isinstance(stored[0], list):
        restored = np.empty(len(stored), dtype=object)
        for index, (columns, outcomes, inputs) in enumerate(stored):
            changes = _restored(inputs, Changes.none(len(columns)))
            restored[index] = Witnesses(np.array(columns, np.intp), np.array(outcomes, np.float64), changes)
        return restored
    if blank.dtype == object and stored and isinstance(stored[0], dict):
        stored = [{int(field): _extent(*parts) for field, parts in dict(row).items()} for row in stored]
    return np.array(stored, dtype=blank.dtype).reshape(blank.shape)


def _extent(ends: list[Any], has_gap: bool) -> Extent:
    return Extent(np.array(ends, dtype=np.float64).reshape(-1, 2), bool(has_gap))


def line_of_examples(finished: Finished[Examples], examples: Changes, *, with_distances: bool) -> bytes:
    """`examples` are those of the finished rows."""
    rows, records = finished
    first = (
        {"lower": records.lower, "upper": records.upper}
        if with_distances
        else {"verdict": records.verdicts()}
    )
    fields = first | {name: getattr(records, name) for name in _STORED}
    return _line(
        {
            "rows": _for_json(rows),
            "fields": {name: _stored(v) for name, v in fields.items()},
            "changes": _stored(examples),
        }
    )


def _line(document: dict[str, Any]) -> bytes:
    return orjson.dumps(document, option=orjson.OPT_SERIALIZE_NUMPY | orjson.OPT_APPEND_NEWLINE)


def _rows_of(line: dict[str, Any]) -> Array:
    if ((rows := np.array(line["rows"], dtype=np.int64)) < 0).any():
        raise ValueError("a row's number is negative")
    return rows


def _for_json(values: Array) -> Any:
    """orjson writes numeric arrays as they are, with null for NaN. Infinity has to be a string."""
    if values.dtype.kind not in "fiu":
        return values.tolist()
    if (is_infinite := np.isinf(values)).any():
        return np.where(is_infinite, np.where(values > 0, "inf", "-inf"), values.astype(object)).tolist()
    return np.ascontiguousarray(values, dtype=np.float64 if values.dtype.kind == "f" else np.int64)


def examples_in(line: dict[str, Any], region: Region, *, are_numbers: bool) -> Finished[Examples]:
    rows, fields, changes = _rows_of(line), line["fields"], line["changes"]
    if "verdict" in fields:
        verdicts = np.array(fields["verdict"], dtype=str)
        fields["lower"] = np.where(verdicts == VERIFIED, np.inf, 0)
        fields["upper"] = np.where(verdicts == VIOLATED, 0, np.inf)
    records = Examples.blank(len(rows), 0, reached=True, are_numbers=are_numbers)
    for name in ("lower", "upper", *_STORED):
        getattr(records, name)[:] = np.array(fields[name], dtype=object)
    records.example = region.anchors(rows)
    records.example[changes["position"], changes["column"]] = np.array(changes["value"], dtype=np.float64)
    records.example[~records.has_example] = np.nan
    return Finished(rows, records)
