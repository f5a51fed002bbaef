"""XGBoost's categorical columns and splits."""

import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np

from boxwood.errors import ModelError
from boxwood.model.columns import Column
from boxwood.model.trees import Route

_FIRST_RELEASE_WITH_WHOLE_NAMES = [3, 4]
_LARGEST_CODE = 2**24


def read_columns(document: Any, stored: Any) -> tuple[Column, ...]:
    learner = document["learner"]
    count = int(learner["learner_model_param"]["num_feature"])
    names = learner.get("feature_names") or [None] * count
    encodings = stored.get("cats", {}).get("enc") or [{"values": []}] * count
    highest = {index: -1 for index, kind in enumerate(learner.get("feature_types", ())) if kind == "c"}
    for tree in stored["trees"]:
        for node, codes in _listed_codes(tree):
            feature = int(tree["split_indices"][node])
            highest[feature] = max(highest.get(feature, -1), *codes, -1)
    columns = [Column(name) for name in names]
    for index, code in highest.items():
        if len(encodings[index]["values"]):
            categories = _read_names(encodings[index], list(document["version"]))
            columns[index] = Column(names[index], categories, "pandas category", accepts_unseen=False)
        elif code < _LARGEST_CODE:  # one code past the listed ones stands for any that no split lists
            columns[index] = Column(names[index], tuple(range(code + 2)), "codes")
        else:
            raise ModelError("the XGBoost model is damaged: a category's code is too large")
    return tuple(columns)


def category_routes(tree: Any, columns: Sequence[Column]) -> list[tuple[int, Route]]:
    """Listed codes go right; unlisted and negative ones go left."""
    routes = []
    for node, codes in _listed_codes(tree):
        feature = int(tree["split_indices"][node])
        listed = np.isin(np.arange(len(columns[feature].categories or ())), codes)
        routes.append(
            (
                node,
                Route.of_codes(feature, np.array([tree["default_left"][node], *~listed, True], dtype=bool)),
            )
        )
    for node, feature in enumerate(tree["split_indices"] if any(c.categories for c in columns) else ()):
        if (
            tree["left_children"][node] != -1
            and not tree["split_type"][node]
            and _is_categorical(columns, feature)
        ):
            raise ModelError("a numeric XGBoost split on a categorical column is not supported")
    return routes


def _is_categorical(columns: Sequence[Column], index: int) -> bool:
    return 0 <= index < len(columns) and columns[index].categories is not None


def _listed_codes(tree: Any) -> list[tuple[int, list[int]]]:
    spans = zip(*(tree.get(f"categories_{key}", ()) for key in ("nodes", "segments", "sizes")), strict=True)
    return [
        (int(node), [int(code) for code in tree["categories"][start : start + size]])
        for node, start, size in spans
        if tree["left_children"][node] != -1 and tree["split_indices"][node] < 2**31 - 1  # else pruned away
    ]


def _read_names(encoding: Any, version: list[int]) -> tuple[Any, ...]:
    if "offsets" not in encoding:
        return tuple(np.asarray(encoding["values"]).tolist())
    text = np.asarray(encoding["values"]).astype(np.uint8).tobytes()
    if not text.isascii() and version < _FIRST_RELEASE_WITH_WHOLE_NAMES:
        raise ModelError(
            "XGBoost before 3.4 stores non-ASCII category names cut short; train with 3.4 or later"
        )
    return tuple(text[start:end].decode() for start, end in itertools.pairwise(encoding["offsets"]))
