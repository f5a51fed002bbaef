"""LightGBM's text format, from `save_model()`."""

import json
import re
from functools import partial

import numpy as np

from boxwood.arrays import Array
from boxwood.errors import ModelError
from boxwood.importers.lightgbm.stored import CATEGORICAL, LINEAR_TREE, StoredModel, StoredTree

_FORMATS = ("v2", "v3", "v4")


def read_text(text: str) -> StoredModel:
    header, blocks, footer = _sections(text.replace("\r\n", "\n"))
    levels = re.search(r"^pandas_categorical:(.*)$", footer, re.MULTILINE)
    declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE)
    settings = dict(re.findall(r"^\[(use_missing|zero_as_missing): (\d)\]$", footer, re.MULTILINE))
    return StoredModel(
        kind="LightGBM model",
        objective=header.get("objective", "custom"),
        n_classes=int(header["num_class"]),
        trees_per_round=int(header["num_tree_per_iteration"]),
        averages="average_output" in header,
        n_columns=int(header["max_feature_idx"]) + 1,
        names=header["feature_names"].split(" "),
        infos=header["feature_infos"].split(" "),
        pandas_categories=(levels and json.loads(levels[1])) or [],
        declared_categorical=list(map(int, declared[1].split(","))) if declared else [],
        trees=list(map(_read_tree, blocks)),
        marks_gaps=settings == {"use_missing": "1", "zero_as_missing": "0"} if settings else None,
    )


def _sections(text: str) -> tuple[dict[str, str], list[dict[str, str]], str]:
    """The header, the trees, and what follows them."""
    body, ended, footer = text.partition("\nend of trees")
    if not ended:  # early releases go straight on
        body, ended, footer = text.partition("\nfeature importances:")
    if not ended or ("\nparameters:" in footer and "\nend of parameters" not in footer):
        raise ModelError("the LightGBM model is truncated")
    start, *parts = re.split(r"\nTree=(\d+)\n", body)
    header, numbers = _fields(start), list(map(int, parts[::2]))
    if header.get("version") not in _FORMATS:
        raise ModelError(
            f"LightGBM's file format {header.get('version', 'v1')} is not supported; use release 2.1 to 4"
        )
    if "average_output" in header and "\nend of trees" not in text:
        raise ModelError("a random forest from LightGBM 2.1 is not supported; train with a later release")
    count = len(header["tree_sizes"].split()) if "tree_sizes" in header else len(numbers)
    if numbers != list(range(count)):
        raise ModelError("the LightGBM model is damaged: trees are missing or out of order")
    return header, [_fields(block) for block in parts[1::2]], footer


def _fields(block: str) -> dict[str, str]:
    return dict(line.partition("=")[::2] for line in block.split("\n"))


def _read_tree(block: dict[str, str]) -> StoredTree:
    if block.get("is_linear", "0") != "0":
        raise ModelError(LINEAR_TREE)
    numbers = partial(_numbers, block)
    return StoredTree(
        feature=numbers("split_feature"),
        decision_type=numbers("decision_type"),
        threshold=numbers("threshold", np.float64),
        left=numbers("left_child"),
        right=numbers("right_child"),
        leaves=numbers("leaf_value", np.float64),
        codes_sent_left=_codes_sent_left(block),
    )


def _codes_sent_left(block: dict[str, str]) -> dict[int, Array]:
    """By categorical split."""
    nodes = np.flatnonzero(_numbers(block, "decision_type") & CATEGORICAL).tolist()
    if not nodes:
        return {}
    sets = _numbers(block, "threshold", np.float64)[nodes].astype(np.int64)
    bounds, words = _numbers(block, "cat_boundaries"), _numbers(block, "cat_threshold").astype("<u4")
    if sets.min() < 0 or bounds[0] != 0 or bounds[-1] != len(words) or (np.diff(bounds) < 0).any():
        raise ModelError("the LightGBM model is damaged: a split's set of categories is incomplete")
    return {
        node: np.flatnonzero(np.unpackbits(words[start:end].view(np.uint8), bitorder="little"))
        for node, start, end in zip(nodes, bounds[sets], bounds[sets + 1], strict=True)
    }


def _numbers(block: dict[str, str], key: str, dtype: type = np.int64) -> Array:
    return np.array(block.get(key, "").split(), dtype=dtype)
