"""LightGBM: its wrappers, its Booster and its text files, all through the text."""

import json
import re
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Array
from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.model.columns import Column
from boxwood.model.model import InputHabits, Library
from boxwood.model.scoring import Argmax, Cut, Link, Scoring
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, Route, Tree, Trees, split_columns

_ZERO = float(np.float32(1e-35))
"""LightGBM reads anything of this magnitude or less as 0."""
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NAN_IS_ZERO, _ZERO_IS_MISSING = 0, 1
_REGRESSIONS = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")
_LARGEST_OVA_SCORE = 24.0


def import_wrapper(wrapper: Any, hints: Hints) -> TreeModel:
    kind = type(wrapper).__name__
    if wrapper.get_params().get("pred_early_stop"):
        raise ModelError("LightGBM's pred_early_stop is not supported")
    model = import_booster(wrapper.booster_, hints)
    if (model.classes is None) != kind.endswith("Regressor"):
        raise ModelError(f"an {kind} with the objective {wrapper.objective_} is not supported")
    if model.classes is not None and (
        len(wrapper.classes_) != len(model.classes) or len(model.scoring.base) == 2
    ):
        raise ModelError(f"this {kind}'s objective does not fit its {len(wrapper.classes_)} classes")
    assert model.library is not None
    library = replace(model.library, predict=wrapper.predict)
    return replace(model, kind=kind, classes=getattr(wrapper, "classes_", None), library=library)


def import_booster(booster: Any, hints: Hints) -> TreeModel:
    model = import_text(booster.model_to_string(), hints)
    library = Library(
        partial(_booster_labels, booster), partial(_scores, booster, model.scoring.link.divisor)
    )
    return replace(model, kind="LightGBM Booster", library=library)


def import_text(text: str, hints: Hints) -> TreeModel:
    body, ended, footer = text.replace("\r\n", "\n").partition("\nend of trees")
    if not ended or ("\nparameters:" in footer and "\nend of parameters" not in footer):
        raise ModelError("the LightGBM model is truncated")
    header, *blocks = (_fields(block) for block in re.split(r"\nTree=\d+\n", body))
    columns, codes = _read_columns(header, footer, hints)
    n_outputs = int(header["num_tree_per_iteration"])
    read = [_read_tree(block, index % n_outputs, codes) for index, block in enumerate(blocks)]
    trees = Trees.join([tree for tree, _ in read], len(columns))
    zero_is_missing = np.concatenate(
        [root + nodes for root, (_, nodes) in zip(trees.roots, read, strict=True)]
    )
    trees = trees.with_gap_at(np.nextafter(-_ZERO, -1), _ZERO, zero_is_missing)
    scoring = _read_scoring(header, trees, n_outputs)
    classes = None if scoring.rule is None else np.arange(max(2, n_outputs))
    habits = InputHabits(reads_category_codes=True, casts_integer_arrays_to_float32=True)
    return TreeModel("LightGBM model", columns, classes, trees, scoring, habits=habits)


def _fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _read_scoring(header: dict[str, str], trees: Trees, n_outputs: int) -> Scoring:
    objective, *words = header.get("objective", "custom").split()
    settings = dict(word.partition(":")[::2] for word in words)
    rounds = len(trees.roots) // n_outputs if "average_output" in header else 1
    steepness, base = float(settings.get("sigmoid", 1)), np.zeros(n_outputs)
    sigmoid = Link(rounds, squash="sigmoid", steepness=steepness)
    if objective in ("binary", "cross_entropy"):
        return Scoring(base, sigmoid, Cut(0.5, on="probability"))
    if objective == "multiclass":
        return Scoring(base, Link(rounds, squash="softmax"), Argmax("probability", band=2.0**-49))
    if objective == "multiclassova":
        # Sigmoids saturate, so scores that are far apart may have one probability.
        highest, lowest = (
            steepness
            / rounds
            * np.bincount(trees.outputs, extreme.reduceat(trees.values[:, 0], trees.first_leaf))
            for extreme in (np.maximum, np.minimum)
        )
        top = np.sort(highest)[-2:][0]
        if top > _LARGEST_OVA_SCORE or lowest.max() < -700:
            raise ModelError(
                "this multiclassova model's probabilities may saturate; use objective='multiclass'"
            )
        return Scoring(base, sigmoid, Argmax("probability", band=2.0**-48 * (1 + np.exp(top)) / steepness))
    if objective in _REGRESSIONS and "sqrt" not in settings:
        return Scoring(base, Link(rounds), None)
    raise ModelError(f"the LightGBM objective {header.get('objective', 'custom')} is not supported")


def _read_columns(
    header: dict[str, str], footer: str, hints: Hints
) -> tuple[tuple[Column, ...], dict[int, Array]]:
    """The columns, and LightGBM's code for each category of the categorical ones."""
    names: list[Any] = header["feature_names"].split(" ")
    infos = header["feature_infos"].split(" ")
    if names == [f"Column_{index}" for index in range(len(names))]:
        names = [None] * len(names)
    columns, codes = [Column(name) for name in names], {}
    for index, info in enumerate(infos):
        if info != "none" and not info.startswith("["):
            codes[index] = np.array(sorted(code for code in map(int, info.split(":")) if code >= 0))
            columns[index] = Column(names[index], tuple(codes[index].tolist()), "codes")

    stored = re.search(r"^pandas_categorical:(.*)$", footer, re.MULTILINE)
    levels = (stored and json.loads(stored[1])) or []
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE)
    named = sorted({*codes, *(map(int, declared[1].split(",")) if declared else ())})
    if levels and (in_table := _category_columns(names, hints)):
        named = in_table
    if levels and len(named) != len(levels):
        raise ModelError(
            "this LightGBM model does not store which columns had pandas categories (ordered ones, perhaps); "
            "pass like= a DataFrame with the dtypes of its training table"
        )
    for index, categories in zip(named, levels, strict=False):
        columns[index] = Column(names[index], tuple(categories), "pandas category")
        codes[index] = np.arange(len(categories))
    return tuple(columns), codes


def _category_columns(names: list[Any], hints: Hints) -> list[int]:
    found = (hints.columns(name, index) for index, name in enumerate(names))
    return [i for i, seen in enumerate(found) if any(isinstance(c.dtype, pd.CategoricalDtype) for c in seen)]


def _read_tree(block: dict[str, str], output: int, codes: dict[int, Array]) -> tuple[Tree, Array]:
    """The tree, with its leaves after its splits, and the splits that read zero as missing."""
    if block.get("is_linear", "0") != "0":
        raise ModelError("LightGBM's linear_tree is not supported")

    def numbers(key: str, dtype: type = np.int64) -> Array:
        return np.array(block.get(key, "").split(), dtype=dtype)

    feature, kind, threshold = (
        numbers("split_feature"),
        numbers("decision_type"),
        numbers("threshold", np.float64),
    )
    leaves, n_splits, missing_type = numbers("leaf_value", np.float64), len(feature), kind >> 2 & 3
    left, right = (np.where(c < 0, n_splits + ~c, c) for c in (numbers("left_child"), numbers("right_child")))
    missing_left = np.where(missing_type == _NAN_IS_ZERO, threshold >= 0, kind & _DEFAULT_LEFT > 0)
    bounds, words, routes = numbers("cat_boundaries"), numbers("cat_threshold"), []
    is_coded = np.isin(feature, list(codes))
    if (kind & _CATEGORICAL > 0)[~is_coded].any():
        raise ModelError("the LightGBM model is damaged: it splits a numeric column by category")
    for node in np.flatnonzero(is_coded):
        known = codes[feature[node]]
        if kind[node] & _CATEGORICAL:
            bitset = np.append(words[bounds[int(threshold[node])] : bounds[int(threshold[node]) + 1]], 0)
            known_left = bitset[np.minimum(known // 32, len(bitset) - 1)] >> known % 32 & 1 > 0
            sides = [False, *known_left, False]
        else:  # ordered categories are split by their codes, and unseen ones are gaps
            is_gap = (known == 0) & (missing_type[node] == _ZERO_IS_MISSING)
            gap = missing_left[node]
            sides = [gap, *np.where(is_gap, gap, known <= threshold[node]), gap]
        routes.append((node, Route.of_codes(feature[node], np.array(sides, dtype=bool))))

    cut = np.where(
        np.abs(threshold) > _ZERO, threshold, np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    )
    at_leaves = (0, len(leaves))
    tree = Tree(
        column=np.pad(
            split_columns(np.zeros(n_splits, dtype=bool), feature), at_leaves, constant_values=LEAF
        ),
        threshold=np.pad(cut, at_leaves),
        left=np.pad(left, at_leaves),
        right=np.pad(right, at_leaves),
        missing_left=np.pad(missing_left, at_leaves),
        value=np.pad(leaves, (n_splits, 0))[:, None],
        output=output,
        routes=routes,
    )
    return tree, np.flatnonzero((missing_type == _ZERO_IS_MISSING) & ~is_coded)


def _scores(booster: Any, rounds: float, rows: Any) -> Any:
    return booster.predict(rows, raw_score=True) / rounds


def _booster_labels(booster: Any, rows: Any) -> Any:
    """A Booster returns no labels, so its output is read as the wrapper reads it."""
    probabilities = booster.predict(rows)
    return probabilities.argmax(axis=1) if probabilities.ndim == 2 else probabilities > 0.5
