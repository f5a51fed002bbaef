"""XGBoost's categorical columns and splits."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from boxwood.errors import ModelError
from boxwood.importers.limits import within_limit
from boxwood.model.columns import Column, numeric_columns
from boxwood.model.trees import Route

_FIRST_RELEASE_WITH_WHOLE_NAMES = [3, 4]
_FIRST_RELEASE_WITH_UNSEEN_CODES_LEFT = [1, 7, 6]
_UNSIGNED_BITS = {10: 8, 12: 16, 14: 32, 16: 64}
"""By XGBoost's number for a type. UBJSON has signed arrays only, apart from bytes."""


def read_columns(document: Any, stored: Any) -> tuple[Column, ...]:
    learner = document["learner"]
    count = within_limit(int(learner["learner_model_param"]["num_feature"]), "columns")
    columns = list(numeric_columns(count, learner.get("feature_names") or None))
    if len(columns) != count:
        raise ModelError(f"the XGBoost model is damaged: it has {len(columns)} names for {count} columns")
    encodings, release = stored.get("cats", {}).get("enc"), list(document["version"])
    highest = {index: -1 for index, kind in enumerate(learner.get("feature_types", ())) if kind == "c"}
    for tree in stored["trees"]:
        for node, codes in _listed_codes(tree):
            feature = int(tree["split_indices"][node])
            highest[feature] = max(highest.get(feature, -1), *codes, -1)
    if release < _FIRST_RELEASE_WITH_UNSEEN_CODES_LEFT and any(code >= 0 for code in highest.values()):
        raise ModelError(
            "categorical splits from XGBoost before 1.7.6 are not supported, as they treat unseen codes "
            "differently; load and save the model with the later release that will run it"
        )
    if highest:
        within_limit(sum(code + 2 for code in highest.values()), "category codes")
    for index, code in highest.items():
        column = replace(columns[index], gap_is_category=None)
        if encodings and len(encodings[index]["values"]):
            categories = _read_names(encodings[index], release)
            column = replace(column, categories=categories, passed_as="pandas category", accepts_unseen=False)
        else:  # one code past the listed ones stands for any that no split lists
            categories = tuple(range(code + 2))
            column = replace(
                column,
                categories=categories,
                passed_as="codes",
                stores_categories=False,
                may_be_positions=True,
            )
        columns[index] = column
    return tuple(columns)


def category_routes(tree: Any, columns: Sequence[Column]) -> list[tuple[int, Route]]:
    """Listed codes go right; unlisted and negative ones go left."""
    routes = []
    for node, codes in _listed_codes(tree):
        feature = int(tree["split_indices"][node])
        listed = np.isin(np.arange(len(columns[feature].categories or ())), codes)
        goes_left = np.array([tree["default_left"][node], *~listed, True], dtype=bool)
        routes.append((node, Route.of_codes(feature, goes_left)))
    is_numeric = (np.asarray(tree["left_children"]) != -1) & (np.asarray(tree.get("split_type", 0)) == 0)
    if any(_is_categorical(columns, i) for i in set(np.asarray(tree["split_indices"])[is_numeric].tolist())):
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
        values, bits = np.asarray(encoding["values"]).tolist(), _UNSIGNED_BITS.get(encoding.get("type"))
        return tuple(values if bits is None else (value % 2**bits for value in values))
    text = np.asarray(encoding["values"]).astype(np.uint8).tobytes()
    if not text.isascii() and version < _FIRST_RELEASE_WITH_WHOLE_NAMES:
        raise ModelError(
            "XGBoost before 3.4 stores non-ASCII category names cut short; train with 3.4 or later"
        )
    return tuple(text[start:end].decode() for start, end in itertools.pairwise(encoding["offsets"]))
