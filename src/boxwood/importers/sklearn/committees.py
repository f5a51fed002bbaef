"""Calibration, voting and one-vs-rest: estimators that decide by a function of their members' scores."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
from sklearn.dummy import DummyRegressor
from sklearn.multiclass import _predict_binary

from boxwood.arrays import Floats
from boxwood.errors import ModelError
from boxwood.importers.check import check_import
from boxwood.importers.hints import Hints, PeerCategories
from boxwood.importers.objects import import_object
from boxwood.model.decision import Decision, response_of
from boxwood.model.merge import merge
from boxwood.model.model import Library
from boxwood.model.responses import Calibrated, Combination, Member, Normalised, Response, Vote
from boxwood.model.tree_model import TreeModel


def import_calibrated(wrapper: Any, hints: Hints) -> TreeModel:
    folds, n_classes = wrapper.calibrated_classifiers_, len(wrapper.classes_)
    if wrapper.method not in ("sigmoid", "isotonic"):
        raise ModelError(f"calibration with method={wrapper.method!r} is not supported")
    models = members_of(wrapper, [fold.estimator for fold in folds], n_classes, hints)
    responses: list[Response] = []
    for fold, model in zip(folds, models, strict=True):
        as_probabilities = not hasattr(fold.estimator, "decision_function")
        calibrated = Calibrated(response_of(model.scoring, model.kind, as_probabilities), fold.calibrators)
        responses.append(calibrated if n_classes == 2 else Normalised(calibrated, 1 / n_classes))
    merged, outputs = merge(kind_of(wrapper, models), models)
    shares = [1 / len(folds)] * len(folds)
    mean = responses[0] if len(folds) == 1 else _weighted(responses, outputs, n_classes, _mean, shares)
    return decided(wrapper, merged, Decision(mean, n_classes, probabilities=mean), wrapper.predict_proba)


def import_voting(wrapper: Any, hints: Hints) -> TreeModel:
    n_classes, given = len(wrapper.classes_), wrapper._weights_not_none
    models = members_of(wrapper, wrapper.estimators_, n_classes, hints)
    weights = np.ones(len(models)) if given is None else np.asarray(given, dtype=np.float64)
    if (weights < 0).any() or not weights.any():
        raise ModelError("a VotingClassifier's weights must not be negative, or all zero")
    merged, outputs = merge(kind_of(wrapper, models), models)
    if wrapper.voting == "soft":
        responses = [response_of(model.scoring, model.kind, True) for model in models]
        average = partial(np.average, axis=0, weights=given)
        mean = _weighted(responses, outputs, n_classes, average, weights / weights.sum())
        return decided(wrapper, merged, Decision(mean, n_classes, probabilities=mean), wrapper.predict_proba)
    votes = _weighted(list(map(_vote_of, models)), outputs, n_classes, partial(_count, weights), weights)
    decision = Decision(votes, n_classes, resolution=float(not (weights % 1).any()))
    return decided(wrapper, merged, decision, partial(_library_votes, wrapper, weights))


def import_one_vs_rest(wrapper: Any, hints: Hints) -> TreeModel:
    if wrapper.multilabel_:
        raise ModelError(
            "a OneVsRestClassifier with several labels a row is not supported; verify each member"
        )
    n_classes, models = len(wrapper.classes_), members_of(wrapper, wrapper.estimators_, 2, hints)
    merged, outputs = merge(kind_of(wrapper, models), models)

    def side_by_side(as_probabilities: bool) -> Response:
        responses = [response_of(model.scoring, model.kind, as_probabilities) for model in models]
        if len(models) == 1:
            return Calibrated(responses[0], [None]) if as_probabilities else responses[0]
        shares = np.eye(n_classes)[:, :, None] * [0, 1]
        return Combination(list(map(Member, responses, outputs)), _second_columns, shares)

    first = wrapper.estimators_[0]
    scores = side_by_side(False) if hasattr(first, "decision_function") else None
    probabilities = side_by_side(True) if hasattr(first, "predict_proba") else None
    response = scores or side_by_side(True)
    decision = Decision(response, n_classes, probabilities and Normalised(probabilities, 0.0), scores)
    if len(models) == 1:
        decision = replace(decision, threshold=0.0 if scores else 0.5, inclusive=False)
    else:
        decision = replace(decision, last_wins_ties=_last_wins_ties(wrapper))
    return decided(wrapper, merged, decision, partial(_library_scores, wrapper))


def members_of(wrapper: Any, estimators: Sequence[Any], n_classes: int, hints: Hints) -> list[TreeModel]:
    """With no classes, they are regressors."""
    models = []
    for estimator in estimators:
        model, kind = import_object(estimator, replace(hints, as_trees=True)), type(wrapper).__name__
        if not isinstance(model, TreeModel):
            raise ModelError(
                f"a {kind} is supported over tree models and linear ones, not over a {model.kind}"
            )
        if (0 if model.classes is None else len(model.classes)) != n_classes:
            wanted = f"a classifier of {n_classes} classes" if n_classes else "a regressor"
            raise ModelError(f"a member of this {kind} is not {wanted}")
        check_import(model)
        models.append(model)
    peers = [peer for model in models for peer in enumerate(model.columns)]
    for place, model in enumerate(models):
        if model.habits.depends_on_table and (texts := PeerCategories.beside(model.columns, peers)):
            again = import_object(
                estimators[place], replace(hints, as_trees=True, tables=(texts, *hints.tables))
            )
            assert isinstance(again, TreeModel)
            check_import(again)
            models[place] = again
    return models


def kind_of(wrapper: Any, models: Sequence[TreeModel]) -> str:
    return f"{type(wrapper).__name__} of {', '.join(dict.fromkeys(model.kind for model in models))}"


def decided(wrapper: Any, merged: TreeModel, decision: Decision, scores: Any) -> TreeModel:
    scoring, library = replace(merged.scoring, rule=decision), Library(wrapper.predict, scores)
    return replace(
        named_as(wrapper, merged), classes=np.asarray(wrapper.classes_), scoring=scoring, library=library
    )


def named_as(wrapper: Any, merged: TreeModel) -> TreeModel:
    if len(names := getattr(wrapper, "feature_names_in_", ())) != len(merged.columns):
        return merged
    columns = (replace(column, name=str(name)) for column, name in zip(merged.columns, names, strict=True))
    return replace(merged, columns=tuple(columns))


def _weighted(
    responses: Sequence[Response], outputs: Sequence[slice], n_classes: int, combine: Any, weights: Any
) -> Response:
    shares = np.multiply.outer(weights, np.eye(n_classes))
    return Combination(list(map(Member, responses, outputs)), combine, shares)


def _vote_of(model: TreeModel) -> Vote:
    scoring, trees = model.scoring, model.trees
    assert scoring.rule is not None
    if not scoring.adds_up:
        raise ModelError(f"hard voting over a {model.kind} is not supported; use voting='soft'")
    largest_sum = np.maximum.reduceat(np.abs(trees.values).max(axis=1), trees.first_leaf).sum()
    reach = largest_sum + np.abs(scoring.base).max()
    return Vote(scoring, scoring.rule.contest(scoring.link, scoring, reach))


def _last_wins_ties(wrapper: Any) -> bool:
    """Releases of scikit-learn differ."""
    tied = copy.copy(wrapper)
    tied.estimators_ = [DummyRegressor().fit([[0]], [0])] * len(wrapper.estimators_)
    return bool(tied.predict([[0]])[0] != wrapper.classes_[0])


# Each adds as the library does, in the members' order.
def _mean(values: list[Floats]) -> Floats:
    return np.asarray(sum(values) / len(values))


def _count(weights: Floats, votes: list[Floats]) -> Floats:
    return np.asarray(sum(weight * vote for weight, vote in zip(weights, votes, strict=True)))


def _second_columns(values: list[Floats]) -> Floats:
    return np.column_stack([member[:, 1] for member in values])


def _library_votes(wrapper: Any, weights: Floats, rows: Any) -> Floats:
    return _count(weights, list(np.eye(len(wrapper.classes_))[wrapper.transform(rows).astype(int).T]))


def _library_scores(wrapper: Any, rows: Any) -> Floats:
    return np.column_stack([_predict_binary(member, rows) for member in wrapper.estimators_])
