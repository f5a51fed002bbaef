"""Which rows get another decision from the new model than from the old one."""

import contextlib
from typing import Any

import numpy as np
import pandas as pd

from boxwood.errors import InputError
from boxwood.model.pair import Pair
from boxwood.region.reading import require_classifier
from boxwood.report.columns import named_column, named_columns
from boxwood.report.outcome import CheckResult
from boxwood.texts import BLANK, column_name, exact, shortened

_MOST_VALUES = 6


def swaps(result: CheckResult, label: Any) -> list[dict[str, Any]]:
    """Return a line for each two decisions, as the rows are. `label` is the audit's key of that name."""
    rows = result.rows
    if rows is None or not isinstance(pair := rows.model, Pair) or result.model.classes is None:
        return []
    table, parts = rows.region.table, []
    for part in table.parts():
        parts.append(
            np.array(pair.replay_sides(rows.region.anchors(np.arange(part.start, part.stop)), table.unseen))
        )
    old, new = (
        np.array(list(map(names.word, require_classifier(side.model).tolist())))[outcomes]
        for names, side, outcomes in zip(
            (result.names.of_the_old(pair), result.names), pair.sides, np.hstack(parts), strict=True
        )
    )
    groups = named_columns(table, result.check.group_by, "group_by")
    traits = {column_name(name): values.astype(object).map(exact) for name, values in groups.items()}
    if isinstance(label, str):
        with contextlib.suppress(InputError):  # The labels may be a file of their own.
            traits = {label: named_column(table, label, "label").astype(object).map(exact), **traits}
    lines = [
        {
            "old": before,
            "new": after,
            "rows": len(found),
            "who": [
                f"{name}: {_tally(values.iloc[found])}" for name, values in traits.items() if before != after
            ],
        }
        for (before, after), found in pd.DataFrame({"old": old, "new": new})
        .groupby(["old", "new"])
        .indices.items()
    ]
    return sorted(lines, key=lambda line: line["old"] == line["new"])


def _tally(values: pd.Series) -> str:
    return shortened(
        [f"{value or BLANK} ({count:,})" for value, count in values.value_counts().items()], _MOST_VALUES
    )
