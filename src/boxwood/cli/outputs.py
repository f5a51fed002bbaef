"""Results to the terminal, to JSON and to a CSV file."""

import json
from typing import Any

import numpy as np
import pandas as pd

from boxwood.analysis.results import LabelResults
from boxwood.cli.groups import Output
from boxwood.files.write import check_destination, csv_text, write_text

_MOST_SHOWN = 10


def prepare(output: Output) -> None:
    if output.out is not None:
        check_destination(output.out, overwrite=output.overwrite)


def deliver(result: LabelResults, output: Output) -> None:
    if output.out is not None:
        write_text(output.out, csv_text(result.full_frame()))
    if output.json:
        print_json({"summary": result.summary().to_dict(), "rows": _rows_with_changes(result)})
    else:
        print(result)


def print_changes(result: LabelResults) -> None:
    counts = result.column_counts()
    if len(counts):
        changes = result.changes(np.flatnonzero(~result.misclassified)[:_MOST_SHOWN])
        print(f"\nWhat changed, in the first rows:\n{changes[:_MOST_SHOWN].to_string(index=False)}")
        print(f"\nColumns that the examples use most:\n{counts[:_MOST_SHOWN].to_string(header=False)}")


def print_json(document: Any) -> None:
    print(json.dumps(_plain(document), indent=1, allow_nan=False))


def _rows_with_changes(result: LabelResults) -> list[dict[str, Any]]:
    rows = [row | {"changes": []} for row in result.full_frame(examples=False).to_dict("records")]
    for change in result.changes().to_dict("records"):
        rows[change.pop("row")]["changes"].append(change)
    return rows


def _plain(value: Any) -> Any:
    """JSON has no NaN and no infinity: a gap becomes null, and infinity a string."""
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | np.ndarray):
        return [_plain(item) for item in value]
    value = value.item() if isinstance(value, np.generic) else value
    if pd.isna(value):
        return None
    return (
        value
        if isinstance(value, int | str) or (isinstance(value, float) and np.isfinite(value))
        else str(value)
    )
