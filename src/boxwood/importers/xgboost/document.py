"""XGBoost: its wrappers, its Booster, and the JSON and UBJSON documents that they save."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from boxwood.arrays import Array, Floats
from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.limits import within_limit
from boxwood.importers.outputs import Output, pick_output
from boxwood.importers.rounds import Rounds
from boxwood.importers.xgboost import ubjson
from boxwood.importers.xgboost.categories import category_routes, read_columns
from boxwood.model.floats import FLOAT32_RANGE, cut_after_float32_cast
from boxwood.model.model import InputHabits, Library
from boxwood.model.scoring import Argmax, Cut, Link, Scoring, Variant, exp, sigmoid
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, FlatEnsemble, SourceTree, split_columns

_OBJECTIVES: dict[str, tuple[Link, Argmax | Cut | None]] = {
    "binary:logistic": (Link(squash="sigmoid"), Cut(0.5, on="probability")),
    "binary:logitraw": (Link(), Cut(0.5)),
    "binary:hinge": (Link(), Cut(0.0)),
    "multi:softprob": (Link(squash="softmax"), Argmax("probability", band=2.0**-21)),
    "multi:softmax": (Link(squash="softmax"), Argmax()),
    "reg:squarederror": (Link(), None),
    "reg:absoluteerror": (Link(), None),
    "reg:pseudohubererror": (Link(), None),
    "reg:quantileerror": (Link(), None),
    "reg:squaredlogerror": (Link(), None),
    "reg:expectileerror": (Link(), None),
    "rank:pairwise": (Link(), None),
    "rank:ndcg": (Link(), None),
    "rank:map": (Link(), None),
    "survival:cox": (Link(inverse=exp), None),
    "survival:aft": (Link(inverse=exp), None),
    "reg:logistic": (Link(inverse=sigmoid), None),
    "count:poisson": (Link(inverse=exp), None),
    "reg:gamma": (Link(inverse=exp), None),
    "reg:tweedie": (Link(inverse=exp), None),
}
BASE_SCORE_CLAMP = (np.float32(1e-6), 1 - np.float32(1e-6))

# The first releases that predict as the present ones do.
_ADDS_BASE_FIRST = [1, 3]
_ADDS_BASE_FIRST_IN_DART = [1, 4]
_LOGITRAW_BASE_IS_A_MARGIN = [1, 3, 3]
_CLAMPS_BASE_SCORE = [3, 2]
_DROPS_WRAPPER_SETTINGS = [2]
# The first releases in which one output's prediction depends on the others' scores.
_ORDERS_OUTPUTS = {"reg:quantileerror": [3, 4], "reg:expectileerror": [3, 3]}
_UNSORTED_NOTE = (
    "This is about XGBoost before 3.4. Later releases sort a row's quantiles, even from this file."
)


def import_wrapper(wrapper: Any, hints: Hints) -> TreeModel:
    kind = type(wrapper).__name__
    # A custom objective acts only in training: the document names the one that predicts.
    document, classifies = _document_of(wrapper.get_booster()), kind.endswith("Classifier")
    output = _output_of(document, hints, classifies=classifies)
    model = _read_document(document, output, as_wrapper=True, classifies=classifies, is_object=True)
    if (model.classes is not None) != classifies:
        raise ModelError(f"an {kind} with the objective {wrapper.objective} is not supported")
    if wrapper.objective == "multi:softprob" and len(model.scoring.base) == 2:
        raise ModelError("multi:softprob with two classes predicts a matrix, not labels; use binary:logistic")
    library = Library(wrapper.predict, partial(wrapper.predict, output_margin=True))
    return output.finish(replace(with_missing(model, wrapper.missing), kind=kind, library=library, notes=()))


def import_booster(booster: Any, hints: Hints) -> TreeModel:
    document = _document_of(booster)
    output = _output_of(document, hints)
    model = _read_document(document, output, hints.rounds, as_wrapper=False, is_object=True)
    model = with_missing(model, hints.missing)
    objective = document["learner"]["objective"]["name"]
    predict = partial(_predict, booster, hints.missing, hints.rounds)
    library = Library(partial(_booster_labels, predict, objective), partial(predict, margin=True))
    columns = tuple(replace(column, limits=FLOAT32_RANGE) for column in model.columns)
    stated = hints.stated("missing", "rounds")
    return output.finish(
        replace(model, kind="XGBoost Booster", columns=columns, library=library, stated=stated)
    )


def import_document(document: Any, hints: Hints) -> TreeModel:
    """A saved model. It predicts as the kind of object that saved it did, in the release that saved it."""
    attributes = document["learner"]["attributes"]
    as_wrapper, settings = "scikit_learn" in attributes, json.loads(attributes.get("scikit_learn", "{}"))
    classifies = settings.get("_estimator_type") == "classifier" or "_le" in settings
    output = _output_of(document, hints, classifies=classifies)
    model = _read_document(document, output, hints.rounds, as_wrapper=as_wrapper, classifies=classifies)
    if output.index is not None and document["learner"]["objective"]["name"] == "reg:quantileerror":
        model = replace(model, notes=(*model.notes, _UNSORTED_NOTE))
    missing = hints.missing
    if as_wrapper:
        missing = _wrappers_missing(settings, list(document["version"]), missing)
        if "_le" in settings:
            model = replace(model, classes=_encoded_labels(settings["_le"]["classes_"], model))
    return output.finish(replace(with_missing(model, missing), stated=hints.stated("missing", "rounds")))


def with_missing(model: TreeModel, missing: float | None) -> TreeModel:
    """Values that equal `missing` as float32 go the way of a gap."""
    if missing is None or np.isnan(missing):
        return model
    if any(column.categories is not None for column in model.columns):
        raise ModelError(f"missing={missing} together with categorical columns is not supported")
    if missing < FLOAT32_RANGE[0]:
        raise ModelError(f"missing={missing} is not supported; mark gaps with NaN or a finite float32")
    below, top = (float(cut_after_float32_cast(np.float32(missing), strict=s)) for s in (True, False))
    splits = np.flatnonzero(model.trees.column != LEAF)
    columns = tuple(replace(column, gap_markers=(missing,)) for column in model.columns)
    return replace(model, columns=columns, trees=model.trees.with_gap_at(below, top, splits))


def _wrappers_missing(settings: dict[str, Any], release: list[int], given: float | None) -> float | None:
    if "missing" not in settings and release < _DROPS_WRAPPER_SETTINGS and given is None:
        # These releases leave out a setting that JSON cannot hold, such as a NumPy number.
        raise ModelError(
            "this XGBoost file lost its wrapper's `missing`; state it with --missing (missing= in Python)"
        )
    stored = settings.get("missing")
    if stored is None or np.isnan(stored):
        return given
    if given is not None and np.float32(given) != np.float32(stored):
        raise ModelError(f"this XGBoost file holds missing={stored}, not {given}; leave the option out")
    return float(stored)


def _encoded_labels(labels: list[Any], model: TreeModel) -> Array:
    """Before 1.6, the wrapper took any labels and numbered them itself."""
    if model.classes is None or len(labels) != len(model.classes):
        raise ModelError(f"this XGBoost model's objective does not fit its {len(labels)} classes")
    return np.array(labels)


def _width_of(parameters: Any) -> int:
    """Return how many scores the model gives a row."""
    counts = int(parameters["num_class"]) or 1, int(parameters.get("num_target", 1))
    if min(counts) > 1:
        raise ModelError("an XGBoost model with both several classes and several targets is not supported")
    return within_limit(counts[0] * counts[1], "classes")


def _output_of(document: Any, hints: Hints, *, classifies: bool = False) -> Output:
    objective, parameters = (
        document["learner"]["objective"]["name"],
        document["learner"]["learner_model_param"],
    )
    count = 1 if objective.startswith("multi:") else _width_of(parameters)
    if count > 1 and list(document["version"]) >= _ORDERS_OUTPUTS.get(objective, [np.inf]):
        raise ModelError(
            f"this XGBoost release keeps the outputs of {objective} in order, so each depends on the "
            "others; fit one model for each alpha"
        )
    if count > 1 and classifies and int(parameters["num_class"]) > 1:
        raise ModelError(f"a classifier with num_class and the objective {objective} is not supported")
    return pick_output(
        count, "XGBoost model", hints, classifies=classifies or objective.startswith("binary:")
    )


def _as_classifier(objective: str) -> str:
    """XGBClassifier cuts any single prediction at 0.5. Return the objective that predicts as it then does."""
    link, rule = _OBJECTIVES.get(objective, (None, None))
    if link is None or rule is not None:
        return objective
    if link.inverse is exp:
        raise ModelError(f"an XGBClassifier with the objective {objective} is not supported")
    return "binary:logitraw" if link.inverse is None else "binary:logistic"


def _read_document(
    document: Any,
    output: Output,
    stated_rounds: int | None = None,
    *,
    as_wrapper: bool,
    classifies: bool = False,
    is_object: bool = False,
) -> TreeModel:
    learner = document["learner"]
    booster, parameters = learner["gradient_booster"], learner["learner_model_param"]
    if booster["name"] not in ("gbtree", "dart"):
        raise ModelError(f"the XGBoost booster {booster['name']} is not supported")
    release, objective = list(document["version"]), learner["objective"]["name"]
    if objective == "binary:logitraw" and release < _LOGITRAW_BASE_IS_A_MARGIN:
        raise ModelError(
            "binary:logitraw from XGBoost before 1.3.3 is not supported, as its base score meant "
            "something else; train with a later release"
        )
    objective, width = _as_classifier(objective) if classifies else objective, _width_of(parameters)
    base_score = np.array(parameters["base_score"].strip("[]").split(","), dtype=np.float64)
    base_score = output.of(np.broadcast_to(base_score, width))
    n_outputs = len(base_score)
    scoring = read_scoring(objective, base_score, n_outputs, clamp=release >= _CLAMPS_BASE_SCORE)
    if is_object and scoring.variant:
        scoring = replace(scoring, base=_installed_base(objective, base_score), variant=None, doubt=0.0)
    is_dart = booster["name"] == "dart"
    base_is_last = release < (_ADDS_BASE_FIRST_IN_DART if is_dart else _ADDS_BASE_FIRST)

    stored = booster.get("gbtree", booster)["model"]
    n_trees = int(stored["gbtree_model_param"]["num_trees"])
    # XGBoost places each tree by its id.
    if n_trees != len(stored["trees"]) or any(tree["id"] != i for i, tree in enumerate(stored["trees"])):
        raise ModelError("the XGBoost model is damaged: trees are missing or out of order")
    starts, best = _rounds_of(learner["attributes"], stored, width, stated_rounds)
    rounds = Rounds(len(starts) - 1, best, stops_at_best=as_wrapper)
    n_trees = starts[rounds.used(stated_rounds)]
    columns = read_columns(document, stored)
    dart_weights = booster.get("weight_drop", stored.get("weight_drop", ()))
    used = zip(stored["trees"][:n_trees], stored["tree_info"][:n_trees], strict=True)
    read = [
        replace(read_tree(tree, int(group)), routes=category_routes(tree, columns)) for tree, group in used
    ]
    weights = dart_weights if len(dart_weights) else np.ones(n_trees)
    weighted = [
        (kept, np.float32(weights[i])) for i, tree in enumerate(read) for kept in output.trees([tree])
    ]
    adds_base_to_each = is_dart and as_wrapper and not base_is_last

    def trees_with(base: Floats) -> FlatEnsemble:
        members = []
        for tree, weight in weighted:
            # The wrapper predicts each of dart's trees with the base, and takes that off again.
            value = (base[tree.output] + tree.value) - base[tree.output] if adds_base_to_each else tree.value
            members.append(replace(tree, value=value * weight))
        if base_is_last and base.any():
            members.extend(SourceTree.constant(base[[index]], index) for index in range(len(base)))
        return FlatEnsemble.join(members, len(columns))

    trees, variant = trees_with(scoring.base), scoring.variant
    if variant and (adds_base_to_each or base_is_last):
        values = trees_with(variant.base).values
        doubt = scoring.doubt + np.maximum.reduceat(np.abs(values - trees.values), trees.first_leaf).sum()
        variant = Variant(np.zeros_like(variant.base) if base_is_last else variant.base, values)
        scoring = replace(scoring, variant=variant, doubt=doubt)
    if base_is_last:
        scoring = replace(scoring, base=np.zeros_like(scoring.base))
    classes = None if scoring.rule is None else np.arange(max(2, n_outputs))
    habits = InputHabits(absent_is_missing=True, reads_category_codes=True)
    notes = rounds.notes(stated_rounds)
    return TreeModel("XGBoost model", columns, classes, trees, scoring, habits=habits, notes=notes)


def _rounds_of(
    attributes: Any, stored: Any, n_outputs: int, stated: int | None
) -> tuple[list[int], int | None]:
    """The trees at which the rounds start and end, and the number of rounds up to the best."""
    best = int(attributes["best_iteration"]) + 1 if "best_iteration" in attributes else None
    if "iteration_indptr" in stored:
        return [int(start) for start in stored["iteration_indptr"]], best
    parallel = stored["gbtree_model_param"].get("num_parallel_tree")
    if parallel is None:  # before 1.6, only best_ntree_limit allows for parallel trees
        settings = attributes | json.loads(attributes.get("scikit_learn", "{}"))
        limit = int(settings.get("best_ntree_limit", 0))
        if stated is not None and not (limit and best):
            raise ModelError("rounds= needs the number of parallel trees, which this old XGBoost file lacks")
        parallel = limit // best if best and limit and not limit % best else 1
        best = limit // parallel or None
    n_trees = len(stored["trees"])
    return [*range(0, n_trees, n_outputs * int(parallel)), n_trees], best


def read_tree(tree: Any, output: int) -> SourceTree:
    left, right, features = (
        np.asarray(tree[key], dtype=np.int64) for key in ("left_children", "right_children", "split_indices")
    )
    conditions = np.asarray(tree["split_conditions"], dtype=np.float32)
    if any(len(part) != len(left) for part in (right, features, conditions, tree["default_left"])):
        raise ModelError("a tree is damaged: its arrays differ in length")
    value, is_leaf = conditions[:, None], left == -1
    if (width := int(tree.get("tree_param", {}).get("size_leaf_vector", 1))) > 1:
        if "leaf_weights" not in tree:
            raise ModelError(
                "vector leaves from this XGBoost release are not supported; load and save it with 3.2"
            )
        vectors = np.asarray(tree["leaf_weights"], dtype=np.float32).reshape(-1, width)
        value = vectors[np.where(is_leaf, right, 0)]
    is_numeric = np.asarray(tree.get("split_type", 0)) == 0
    # Nothing is below -inf, which `<=` can say only with the sides swapped.
    swap = (conditions == -np.inf) & is_numeric
    return SourceTree(
        column=split_columns(is_leaf, features),
        threshold=np.where(swap | ~is_numeric, np.inf, cut_after_float32_cast(conditions, strict=True)),
        left=np.where(swap, right, left),
        right=np.where(swap, left, right),
        missing_left=np.asarray(tree["default_left"], dtype=bool) != swap,
        value=value,
        output=output,
    )


def read_scoring(objective: str, base_score: Floats, n_outputs: int, *, clamp: bool) -> Scoring:
    """Where the base is a `logf`, a platform gives one of the two floats around the true logarithm."""
    if objective not in _OBJECTIVES:
        raise ModelError(f"the XGBoost objective {objective} is not supported")
    score = np.broadcast_to(base_score.astype(np.float32), n_outputs)
    exact = score.astype(np.float64)
    with np.errstate(all="ignore"):  # a base that is not finite is refused with the model
        if _OBJECTIVES[objective][0].inverse is exp:
            exact = np.log(exact)
        if objective in ("binary:logistic", "reg:logistic"):
            probability = np.clip(score, *BASE_SCORE_CLAMP) if clamp else score
            exact = -np.log((1 / probability - 1).astype(np.float64))
    scoring = Scoring(base := exact.astype(np.float32), *_OBJECTIVES[objective])
    if (base == exact).all() or not np.isfinite(base).all():
        return scoring
    other = np.nextafter(base, np.where(exact > base, np.inf, -np.inf).astype(np.float32))
    return replace(scoring, variant=Variant(other), doubt=np.abs(other - base).astype(np.float64))


def _installed_base(objective: str, base_score: Floats) -> Floats:
    """The base as the installed XGBoost computes it: the margin of a model with no trees."""
    import xgboost

    rows = xgboost.DMatrix(np.zeros((1, 1)), label=np.ones(1), nthread=1)
    settings = {"objective": objective, "base_score": float(np.float32(base_score[0])), "nthread": 1}
    return np.asarray(xgboost.Booster(settings, [rows]).predict(rows, output_margin=True))


def _document_of(booster: Any) -> Any:
    return ubjson.loads(bytes(booster.save_raw("ubj")))


def _predict(
    booster: Any, missing: float | None, rounds: int | None, rows: Any, *, margin: bool = False
) -> Any:
    import xgboost

    matrix = xgboost.DMatrix(rows, missing=missing, enable_categorical=True)
    return booster.predict(matrix, output_margin=margin, iteration_range=(0, rounds or 0))


def _booster_labels(predict: Any, objective: str, rows: Any) -> Any:
    """A Booster returns no labels, so its output is read as the wrapper reads it."""
    output = predict(rows)
    if objective == "multi:softmax" or _OBJECTIVES[objective][1] is None:
        return output
    return output.argmax(axis=1) if objective == "multi:softprob" else output > 0.5
