"""CatBoost: its objects, its .cbm files and its JSON export, all through the JSON."""

import json
import math
import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from boxwood.arrays import Array, Floats
from boxwood.errors import ModelError
from boxwood.importers.catboost.features import Features
from boxwood.importers.catboost.statistics import Statistics
from boxwood.importers.hints import Hints
from boxwood.importers.outputs import Output, pick_output
from boxwood.model.floats import cut_after_float32_cast
from boxwood.model.model import InputHabits, Library
from boxwood.model.scoring import Argmax, Cut, CutAtLogit, Link, Scoring, exp
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF, FlatEnsemble, Route, SourceTree, Subtree

_CUSTOM = "PythonUserDefinedPerObject"
_UNLINKED = (
    *("RMSE", "MAE", "Quantile", "Huber", "MAPE", "Expectile", "Lq", "LogCosh", "LogLinQuantile"),
    *("MultiRMSE", "MultiRMSEWithMissingValues", "MultiQuantile", "RMSEWithUncertainty"),
    *("PairLogit", "PairLogitPairwise", "YetiRank", "YetiRankPairwise", "LambdaMart", "StochasticFilter"),
    *("StochasticRank", "QueryRMSE", "QuerySoftMax", "QueryCrossEntropy", "GroupQuantile"),
    *("Cox", "SurvivalAft", _CUSTOM, "PythonUserDefinedMultiTarget"),
)
"""The losses whose `predict()` returns the raw score."""
_WITH_A_LOG_LINK = ("Poisson", "Tweedie")
_CUSTOM_NOTE = (
    "A custom loss does not say whether a CatBoostClassifier was fitted with it, so this is about the raw "
    "score. For labels, pass the classifier."
)


def read_cbm(content: bytes) -> Any:
    try:
        import catboost
    except ImportError:
        raise ModelError(
            "a .cbm file needs CatBoost; install it, or save the model with format='json'"
        ) from None
    with tempfile.TemporaryDirectory() as folder:  # only from a file does CatBoost restore its settings
        path = Path(folder, "model.cbm")
        path.write_bytes(content)
        estimator = catboost.CatBoost().load_model(str(path))
        # A file is taken to be a regressor's, which predicts the exponential where the plain class does not.
        is_linked = str(estimator.get_params().get("loss_function")).startswith(_WITH_A_LOG_LINK)
        return catboost.CatBoostRegressor().load_model(str(path)) if is_linked else estimator


def import_estimator(estimator: Any, hints: Hints) -> TreeModel:
    kind = type(estimator).__name__
    if not estimator.is_fitted():
        raise ModelError(f"this {kind} is not fitted; call fit() first")
    document = _document_of(estimator)
    # A regressor takes the exponential only if its own parameters, and not just its model, name such a loss.
    stated = (str(estimator.get_params().get(key)) for key in ("loss_function", "objective"))
    is_raw = kind == "CatBoostRegressor" and not any(loss.startswith(_WITH_A_LOG_LINK) for loss in stated)
    model = import_document(
        document, hints, "CatBoost" if is_raw and _loss_of(document) in _WITH_A_LOG_LINK else kind
    )
    # A ranker's predict() takes no type.
    scores = partial(
        estimator.predict, **({} if kind == "CatBoostRanker" else {"prediction_type": "RawFormulaVal"})
    )
    predict: Any = scores
    if model.classes is not None:
        if _loss_of(document) == _CUSTOM and list(estimator.classes_) != model.classes.tolist():
            raise ModelError(f"a {kind} with a custom loss must have the classes 0, 1, ...")
        predict = partial(_labels, estimator, model.classes)
    elif model.link.inverse is not None:
        predict = estimator.predict
    output = Output(hints.target if model.stated else None)
    return replace(model, kind=kind, library=output.library(Library(predict, scores)))


def _document_of(estimator: Any) -> Any:
    exportable, infinity_for = _with_finite_borders(estimator)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        try:
            exportable.save_model(str(path), format="json")
        except Exception as error:
            raise ModelError(
                f"CatBoost cannot export this model, so it cannot be mirrored: {error}"
            ) from error
        content = path.read_bytes()

    def restored(node: dict[str, Any]) -> dict[str, Any]:
        if "border" in node and "float_feature_index" in node:
            node["border"] = infinity_for.get(np.float32(node["border"]), node["border"])
        return node

    return json.loads(content, object_hook=restored if infinity_for else None)


def _with_finite_borders(estimator: Any) -> tuple[Any, dict[Any, float]]:
    """The JSON export fails on a border at infinity, as after a log of 0, so a copy gets stand-ins."""
    arrays = [np.array(borders, dtype="<f4") for borders in estimator.get_borders().values()]
    if all(np.isfinite(borders).all() for borders in arrays):
        return estimator, {}
    stand_in = np.setdiff1d(np.linspace(3e38, 3.4e38, 1000, dtype="<f4"), np.abs(np.concatenate(arrays)))[-1]
    content = estimator._serialize_model()
    for borders in (borders for borders in arrays if np.isinf(borders).any()):
        length = len(borders).to_bytes(4, "little")
        finite = np.nan_to_num(borders, posinf=stand_in, neginf=-stand_in)
        content = content.replace(length + borders.tobytes(), length + finite.tobytes())
    return read_cbm(content), {stand_in: math.inf, -stand_in: -math.inf}


def import_document(document: Any, hints: Hints, kind: str = "CatBoost model") -> TreeModel:
    """`kind` is the estimator's class, which has a say in what `predict()` returns."""
    info, features = document["model_info"], document["features_info"]
    if features.get("text_features") or features.get("embedding_features"):
        raise ModelError("CatBoost's text and embedding features are not supported")
    scale, bias = document["scale_and_bias"]
    bias = np.array(bias, dtype=np.float64).ravel()
    if not scale:
        raise ModelError("this CatBoost model has a scale of 0, so its trees have no effect")
    splits = _SplitReader(document, hints)
    if "oblivious_trees" in document:
        members = [_read_symmetric(tree, splits) for tree in document["oblivious_trees"]]
    else:
        members = [_read_nested(tree, splits) for tree in document["trees"]]
    width = members[0].value.shape[1] if members else 1
    loss = _predicts_as(_loss_of(document), kind, width)
    output = pick_output(width if loss in _UNLINKED else 1, kind, hints)
    if loss == "RMSEWithUncertainty" and output.index:
        raise ModelError("the variance of RMSEWithUncertainty is not supported; target=0 is the mean")
    trees = FlatEnsemble.join(output.trees(members), len(splits.columns))
    trees = replace(trees, values=trees.values * math.copysign(1, scale))
    link = Link(scale=abs(scale), bias=output.of(bias) if len(bias) > 1 else bias)

    if loss in ("Logloss", "CrossEntropy", "Focal"):
        probability = float(info.get("binclass_probability_threshold", 0.5))
        cut = math.copysign(math.inf, probability - 0.5)
        if 0 < probability < 1:
            cut = -math.log(1 / probability - 1)
        scoring = Scoring(np.zeros(1), replace(link, squash="sigmoid"), Cut(cut))
        if cut and math.isfinite(cut):
            doubt = 4 * math.ulp(abs(cut) + np.abs(bias).max(initial=0)) / abs(scale)
            scoring = replace(scoring, rule=CutAtLogit(cut), doubt=doubt)
    elif loss in ("MultiClass", "MultiClassOneVsAll"):
        link = replace(link, squash="softmax" if loss == "MultiClass" else "sigmoid")
        scoring = Scoring(np.zeros(width), link, Argmax())
    elif loss in _UNLINKED:
        scoring = Scoring(np.zeros(1), link, None)
    elif loss in ("Poisson", "Tweedie"):
        scoring = Scoring(np.zeros(1), replace(link, inverse=exp), None)
    else:
        raise ModelError(f"the CatBoost loss {loss} is not supported")
    classes = None if scoring.rule is None else _read_classes(info, max(2, width))
    has_categories = bool(features.get("categorical_features"))
    habits = InputHabits(depends_on_table=has_categories, learns_only_category_names=has_categories)
    columns, derived = splits.columns, splits.statistics.derived() if splits.has_categories else None
    notes = (_CUSTOM_NOTE,) if loss == _CUSTOM and kind != "CatBoostRegressor" else ()
    return output.finish(
        TreeModel(kind, columns, classes, trees, scoring, habits=habits, derived=derived, notes=notes)
    )


def _loss_of(document: Any) -> str:
    info = document["model_info"]
    # A sum of models has no `params` of its own.
    loss_function = info["params"]["loss_function"] if "params" in info else json.loads(info["loss_function"])
    return str(loss_function["type"])


def _predicts_as(loss: str, kind: str, width: int) -> str:
    """Return a loss that predicts as this kind of estimator does with its own."""
    if kind == "CatBoostRanker" or (kind == "CatBoost" and loss in _WITH_A_LOG_LINK):
        return "RMSE"
    if kind != "CatBoostClassifier" or loss not in _UNLINKED:
        return loss
    if loss != _CUSTOM:
        raise ModelError(f"a {kind} with the loss {loss} is not supported")
    return "Logloss" if width == 1 else "MultiClass"


def _read_classes(info: Any, count: int) -> Array:
    stored = info.get("class_params", {})
    names = stored.get("class_names")
    labels = [int(label) for label in stored.get("class_to_label", range(count))]
    classes = np.array([names[label] for label in labels] if names else labels)
    if len(classes) != count or stored.get("classes_count", 0) > count:
        raise ModelError("a CatBoost model with classes that were absent in training is not supported")
    if stored.get("class_label_type") == "Boolean" and classes.dtype.kind == "U":
        return np.asarray(np.char.lower(classes) == "true")
    return classes


class _SplitReader:
    """Reads a split as (column, threshold, missing_left, route); a set bit goes right."""

    def __init__(self, document: Any, hints: Hints) -> None:
        features = document["features_info"]
        options = document["model_info"].get("params", {}).get("data_processing_options", {})
        # Inside another estimator, the steps before it still read those columns.
        is_outermost = hints.outermost is None or type(hints.outermost).__module__.startswith("catboost")
        self._features = Features(
            features, hints, options.get("ignored_features", ()) if is_outermost else ()
        )
        self.statistics = Statistics(document, self._features, hints.free)
        self.columns = self._features.columns(self.statistics.known_hashes, self.statistics.held)
        self.has_categories = all(column.categories != () for column in self.columns)

    def read(self, split: Any) -> tuple[int, float, bool, Route | Subtree | None]:
        if split["split_type"] == "FloatFeature":
            column, missing_left = self._features.number(split["float_feature_index"])
            return column, split["border"], missing_left, None
        if split["split_type"] == "OnlineCtr":  # with no table, there are no categories yet
            return 0, 0.0, True, self.statistics.subtree(split) if self.has_categories else None
        if split["split_type"] != "OneHotFeature":
            raise ModelError(f"CatBoost's {split['split_type']} splits are not supported")
        route = self._features.one_hot(split["cat_feature_index"], split["value"])
        return route.column, 0.0, True, route


def _read_symmetric(tree: Any, splits: _SplitReader) -> SourceTree:
    """Split `d` sets bit `d` of the leaf's index, so the last split is the root of a heap."""
    levels = [splits.read(split) for split in reversed(tree["splits"] or ())]
    tests = [test for depth, test in enumerate(levels) for _ in range(2**depth)]
    leaves = np.array(tree["leaf_values"], dtype=np.float64).reshape(len(tests) + 1, -1)
    left = 2 * np.arange(2 * len(tests) + 1) + 1
    return _tree([*tests, *[None] * len(leaves)], left, np.pad(leaves, ((len(tests), 0), (0, 0))))


def _read_nested(root: Any, splits: _SplitReader) -> SourceTree:
    nodes, left = [root], []
    for node in nodes:
        left.append(len(nodes))
        nodes.extend((node["left"], node["right"]) if "split" in node else ())
    value = np.zeros((len(nodes), np.size(nodes[-1]["value"])))
    for index, node in enumerate(nodes):
        value[index] = node.get("value", 0.0)
    tests = [splits.read(node["split"]) if "split" in node else None for node in nodes]
    return _tree(tests, np.array(left), value)


def _tree(tests: list[Any], left: Array, value: Floats) -> SourceTree:
    splits = [test or (LEAF, 0.0, True, None) for test in tests]
    column, border, gap_left, routes = zip(*splits, strict=True)
    threshold = cut_after_float32_cast(np.array(border, dtype=np.float32))
    routed = [(node, route) for node, route in enumerate(routes) if route is not None]
    return SourceTree(np.array(column), threshold, left, left + 1, np.array(gap_left), value, routes=routed)


def _labels(estimator: Any, classes: Any, rows: Any) -> Any:
    labels = np.ravel(estimator.predict(rows, prediction_type="Class"))
    if classes.dtype == bool and labels.dtype != bool:  # some releases spell them out
        return np.char.lower(labels.astype(str)) == "true"
    return labels
