"""LightGBM: its wrappers, its Booster and its text files, all through the text."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Array
from boxwood.errors import DtypesNeededError, ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.limits import within_limit
from boxwood.importers.rounds import Rounds
from boxwood.model.columns import Column
from boxwood.model.model import InputHabits, Library
from boxwood.model.scoring import Argmax, Cut, Link, Scoring, exp
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, FlatEnsemble, Route, SourceTree, split_columns

_ZERO = float(np.float32(1e-35))
"""LightGBM reads anything of this magnitude or less as 0."""
_CATEGORICAL, _DEFAULT_LEFT = 1, 2
_NAN_IS_ZERO, _ZERO_IS_MISSING, _NAN_IS_MISSING = 0, 1, 2
_FORMATS = ("v2", "v3", "v4")
_REGRESSIONS = ("regression", "regression_l1", "huber", "fair", "quantile", "mape")
_LARGEST_OVA_SCORE = 24.0


def import_wrapper(wrapper: Any, hints: Hints) -> TreeModel:
    kind = type(wrapper).__name__
    if wrapper.get_params().get("pred_early_stop"):
        raise ModelError("LightGBM's pred_early_stop is not supported")
    model = import_booster(wrapper.booster_, replace(hints, rounds=None))
    if (model.classes is None) != kind.endswith("Regressor"):
        raise ModelError(f"an {kind} with the objective {wrapper.objective_} is not supported")
    classes = model.classes
    if classes is not None and (len(wrapper.classes_) != len(classes) or model.n_outputs == 2):
        raise ModelError(f"this {kind}'s objective does not fit its {len(wrapper.classes_)} classes")
    # The wrapper converts an array of objects to float64, where its Booster would take float32.
    library = Library(wrapper.predict, partial(_scores, wrapper.predict, model.scoring.link.divisor))
    return replace(model, kind=kind, classes=getattr(wrapper, "classes_", None), library=library, notes=())


def import_booster(booster: Any, hints: Hints) -> TreeModel:
    rounds = Rounds(booster.current_iteration(), max(booster.best_iteration, 0), stops_at_best=True)
    model = import_text(booster.model_to_string(num_iteration=hints.rounds and -1), hints)
    predict = partial(booster.predict, num_iteration=hints.rounds)
    labels = predict if model.classes is None else partial(_booster_labels, predict)
    library = Library(labels, partial(_scores, predict, model.scoring.link.divisor))
    habits = replace(model.habits, reads_by_position=True)
    notes = rounds.notes(hints.rounds)
    return replace(model, kind="LightGBM Booster", library=library, habits=habits, notes=notes)


def import_text(text: str, hints: Hints) -> TreeModel:
    header, blocks, footer = _sections(text.replace("\r\n", "\n"))
    n_outputs = within_limit(int(header["num_tree_per_iteration"]), "classes")
    if len(blocks) % n_outputs or n_outputs != int(header["num_class"]):
        raise ModelError(f"the LightGBM model is damaged: its {len(blocks)} trees do not fit its classes")
    columns, codes = _read_columns(header, footer, _splits_by_column(blocks), hints)
    blocks = blocks[: n_outputs * Rounds(len(blocks) // n_outputs).used(hints.rounds)]
    read = [_read_tree(block, index % n_outputs, codes) for index, block in enumerate(blocks)]
    trees = FlatEnsemble.join([tree for tree, _ in read], len(columns))
    zero_is_missing = [root + nodes for root, (_, nodes) in zip(trees.roots, read, strict=True)]
    trees = trees.with_gap_at(np.nextafter(-_ZERO, -1), _ZERO, np.concatenate(zero_is_missing))
    scoring = _read_scoring(header, trees, n_outputs)
    classes = None if scoring.rule is None else np.arange(max(2, n_outputs))
    habits = InputHabits(reads_category_codes=True, casts_integer_arrays_to_float32=True)
    stated = hints.stated("rounds")
    return TreeModel("LightGBM model", columns, classes, trees, scoring, habits=habits, stated=stated)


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


def _read_scoring(header: dict[str, str], trees: FlatEnsemble, n_outputs: int) -> Scoring:
    objective, *words = header.get("objective", "custom").split()
    settings = dict(word.partition(":")[::2] for word in words)
    rounds = len(trees.roots) // n_outputs if "average_output" in header else 1
    steepness, base = float(settings.get("sigmoid", 1)), np.zeros(n_outputs)
    sigmoid = Link(rounds, squash="sigmoid", steepness=steepness)
    if objective in ("binary", "cross_entropy", "xentropy"):
        return Scoring(base, sigmoid, Cut(0.5, on="probability"))
    if objective == "multiclass":
        return Scoring(base, Link(rounds, squash="softmax"), Argmax("probability", band=2.0**-49))
    if objective == "multiclassova":
        # Sigmoids saturate, so scores that are far apart may have one probability.
        extremes = (end.reduceat(trees.values[:, 0], trees.first_leaf) for end in (np.maximum, np.minimum))
        highest, lowest = (steepness / rounds * np.bincount(trees.outputs, leaves) for leaves in extremes)
        top = np.sort(highest)[-2:][0]
        if top > _LARGEST_OVA_SCORE or lowest.max() < -700:
            raise ModelError(
                "this multiclassova model's probabilities may saturate; use objective='multiclass'"
            )
        return Scoring(base, sigmoid, Argmax("probability", band=2.0**-48 * (1 + np.exp(top)) / steepness))
    if objective in _REGRESSIONS:
        return Scoring(base, Link(rounds, inverse=_signed_square if "sqrt" in settings else None), None)
    if objective in ("poisson", "gamma", "tweedie"):
        return Scoring(base, Link(rounds, inverse=exp), None)
    raise ModelError(f"the LightGBM objective {header.get('objective', 'custom')} is not supported")


def _signed_square(scores: Array) -> Array:
    return np.asarray(scores * np.abs(scores))


@dataclass
class _Splits:
    """What the trees test in one column."""

    by_category: bool = False
    by_number: bool = False
    knows_gaps: bool = False
    codes: set[int] = field(default_factory=set)


def _splits_by_column(blocks: list[dict[str, str]]) -> defaultdict[int, _Splits]:
    found: defaultdict[int, _Splits] = defaultdict(_Splits)
    for block in blocks:
        feature, kind = _numbers(block, "split_feature"), _numbers(block, "decision_type")
        for index, decision in set(zip(feature.tolist(), kind.tolist(), strict=True)):
            found[index].by_category |= bool(decision & _CATEGORICAL)
            found[index].by_number |= not decision & _CATEGORICAL
            found[index].knows_gaps |= decision >> 2 & 3 == _NAN_IS_MISSING
        for node, codes in _codes_sent_left(block).items():
            found[int(feature[node])].codes.update(codes.tolist())
    return found


def _codes_sent_left(block: dict[str, str]) -> dict[int, Array]:
    """By categorical split."""
    nodes = np.flatnonzero(_numbers(block, "decision_type") & _CATEGORICAL).tolist()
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


def _read_columns(
    header: dict[str, str], footer: str, splits: defaultdict[int, _Splits], hints: Hints
) -> tuple[tuple[Column, ...], dict[int, Array]]:
    """The columns, and LightGBM's code for each category of the categorical ones."""
    count = within_limit(int(header["max_feature_idx"]) + 1, "columns")
    names: list[Any] = header["feature_names"].split(" ")
    infos = header["feature_infos"].split(" ")
    if len(names) != count or len(infos) != count:
        raise ModelError(f"the LightGBM model is damaged: its header does not describe its {count} columns")
    if names == [f"Column_{index}" for index in range(count)]:
        names = [None] * count
    # The header describes only the latest training data. Trees from `init_model` or `refit` saw other data.
    seen = {index: split.codes for index, split in splits.items() if split.by_category and 0 <= index < count}
    for index, info in enumerate(infos):
        if info != "none" and not info.startswith("["):
            seen[index] = seen.get(index, set()) | {code for code in map(int, info.split(":")) if code >= 0}
    if any(seen.values()):
        within_limit(sum(map(len, seen.values())), "category codes")

    columns, codes = [Column(name) for name in names], {}
    levels = _pandas_categories(footer, names, infos, seen, hints)
    for index in sorted({*seen, *levels}):
        # Rare categories also set the missing type. No split lists them, and a gap then acts as they do.
        lists_all = splits[index].by_number or len(splits[index].codes) == len(levels.get(index, ()))
        column = Column(names[index], gap_is_category=(splits[index].knows_gaps and lists_all) or None)
        if index in levels:
            codes[index] = np.arange(len(levels[index]))
            columns[index] = replace(column, categories=tuple(levels[index]), passed_as="pandas category")
        elif splits[index].by_number:  # each unseen code would act in its own way
            raise ModelError(
                f"LightGBM trees that split the codes in column {names[index] or index!r} as numbers are not "
                "supported; use one categorical_feature in all stages of training"
            )
        else:
            known = tuple(sorted(seen[index]))
            codes[index] = np.array(known, dtype=np.int64)
            columns[index] = replace(column, categories=known, passed_as="codes", stores_categories=False)
    return tuple(columns), codes


def _pandas_categories(
    footer: str, names: list[Any], infos: list[str], seen: dict[int, set[int]], hints: Hints
) -> dict[int, list[Any]]:
    """By column. The file lists them in order, without saying whose they are."""
    stored = re.search(r"^pandas_categorical:(.*)$", footer, re.MULTILINE)
    levels = (stored and json.loads(stored[1])) or []
    if not levels:
        return {}
    named = _category_columns(names, hints)
    if not named:
        declared = re.search(r"^\[categorical_feature: ([\d,]+)\]$", footer, re.MULTILINE)
        named = sorted({*seen, *(map(int, declared[1].split(",")) if declared else ())})
        # A code past its list shows that the column held plain codes, and that the list is another's.
        highest = [max(seen.get(index, ()), default=-1) for index in named]
        if any(code >= len(known) for code, known in zip(highest, levels, strict=False)):
            named = []
        # A list of numbers may also be that of a column which was split by its codes, as a number.
        for known in levels:
            if known != list(range(len(known))) and not any(isinstance(value, str) for value in known):
                ranges = filter(None, (re.fullmatch(r"\[\d+:(\d+)\]", info) for info in infos))
                named = [] if any(int(found[1]) < len(known) for found in ranges) else named
    if len(named) != len(levels):
        raise DtypesNeededError(
            "this LightGBM model does not store which columns had pandas categories (ordered ones, perhaps); "
            "pass like= a DataFrame with the dtypes of its training table, or --like a Parquet file of it"
        )
    return dict(zip(named, levels, strict=True))


def _category_columns(names: list[Any], hints: Hints) -> list[int]:
    found = (hints.columns(name, index) for index, name in enumerate(names))
    return [i for i, seen in enumerate(found) if any(isinstance(c.dtype, pd.CategoricalDtype) for c in seen)]


def _read_tree(block: dict[str, str], output: int, codes: dict[int, Array]) -> tuple[SourceTree, Array]:
    """The tree, with its leaves after its splits, and the splits that read zero as missing."""
    if block.get("is_linear", "0") != "0":
        raise ModelError("LightGBM's linear_tree is not supported")

    numbers = partial(_numbers, block)
    feature = numbers("split_feature")
    kind = numbers("decision_type")
    threshold = numbers("threshold", np.float64)
    leaves, n_splits, missing_type = numbers("leaf_value", np.float64), len(feature), kind >> 2 & 3
    left, right = (np.where(c < 0, n_splits + ~c, c) for c in (numbers("left_child"), numbers("right_child")))
    missing_left = np.where(missing_type == _NAN_IS_ZERO, threshold >= 0, kind & _DEFAULT_LEFT > 0)
    sent_left, routes = _codes_sent_left(block), []
    is_coded = np.isin(feature, list(codes))
    for node in np.flatnonzero(is_coded):
        known = codes[feature[node]]
        if kind[node] & _CATEGORICAL:
            sides = [False, *np.isin(known, sent_left[int(node)]), False]
        else:  # ordered categories are split by their codes, and unseen ones are gaps
            is_gap = (known == 0) & (missing_type[node] == _ZERO_IS_MISSING)
            gap = missing_left[node]
            sides = [gap, *np.where(is_gap, gap, known <= threshold[node]), gap]
        routes.append((node, Route.of_codes(feature[node], np.array(sides, dtype=bool))))

    beside_zero = np.where(threshold < 0, np.nextafter(-_ZERO, -1), _ZERO)
    cut = np.where(np.abs(threshold) > _ZERO, threshold, beside_zero)
    column, at_leaves = split_columns(np.zeros(n_splits, dtype=bool), feature), (0, len(leaves))
    tree = SourceTree(
        column=np.pad(column, at_leaves, constant_values=LEAF),
        threshold=np.pad(cut, at_leaves),
        left=np.pad(left, at_leaves),
        right=np.pad(right, at_leaves),
        missing_left=np.pad(missing_left, at_leaves),
        value=np.pad(leaves, (n_splits, 0))[:, None],
        output=output,
        routes=routes,
    )
    return tree, np.flatnonzero((missing_type == _ZERO_IS_MISSING) & ~is_coded)


def _scores(predict: Any, rounds: float, rows: Any) -> Any:
    return predict(rows, raw_score=True) / rounds


def _booster_labels(predict: Any, rows: Any) -> Any:
    """A Booster returns no labels, so its output is read as the wrapper reads it."""
    probabilities = predict(rows)
    return probabilities.argmax(axis=1) if probabilities.ndim == 2 else probabilities > 0.5
