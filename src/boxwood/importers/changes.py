"""Notices that an estimator has been fitted again, or otherwise changed, since it was loaded."""

import operator
import sys
from typing import Any

import joblib

from boxwood.errors import ModelError
from boxwood.importers.check import check_import
from boxwood.model.model import Model
from boxwood.model.pair import Pair
from boxwood.model.tree_model import TreeModel

_ATTRIBUTES = "attributes"


def note_attributes(model: Model) -> None:
    model.remembered[_ATTRIBUTES] = _attributes_of(model.users_object)


def check_unchanged(model: Model) -> None:
    """Fitting replaces some of an estimator's attributes, so the library is asked only if one is new."""
    before, now = model.remembered.get(_ATTRIBUTES, []), _attributes_of(model.users_object)
    if len(before) == len(now) and all(map(operator.is_, before, now)):
        return
    # Only trees are compared at their thresholds, so a small change to another model could pass.
    is_smooth = not isinstance(model, TreeModel) or bool(model.terms)
    numbers = (pair for pair in zip(before, now, strict=False) if isinstance(pair[1], float))
    if is_smooth and any(repr(old) != repr(new) for old, new in numbers):
        raise ModelError(f"the {model.kind} has changed since it was loaded; load it again")
    _compare(model, "it was loaded; load it again")
    note_attributes(model)


def check_result_is_current(model: Model) -> None:
    """For a result that searches on: its estimator may have been fitted again since the call."""
    for part in [side.model for side in model.sides] if isinstance(model, Pair) else [model]:
        if part.users_object is None:
            _compare(part, "this result was made; ask again")
        else:
            check_unchanged(part)


def _compare(model: Model, since: str) -> None:
    try:
        check_import(model)
    except (ModelError, ValueError) as error:  # it may have other columns or classes now
        raise ModelError(f"the {model.kind} has changed since {since}") from error


def _attributes_of(estimator: Any) -> list[Any]:
    """With those of a Pipeline's steps and of a frozen or wrapped estimator, which change in place."""
    if not isinstance(attributes := getattr(estimator, "__dict__", None), dict):
        return []  # an ONNX graph gives those of its class
    parts = [step for _, step in attributes.get("steps", ())] + [attributes.get("estimator")]
    # A warm start adds to the list of members that is there.
    members = attributes.get("estimators_")
    last_member = members[-1:] if isinstance(members, list) else []
    nested = [value for part in parts if part is not None for value in _attributes_of(part)]
    if type(estimator).__module__.startswith("catboost."):  # its threshold is no attribute
        nested.append(sys.intern(estimator.get_metadata().get("binclass_probability_threshold", "")))
        nested.append(sys.intern(repr(estimator.get_scale_and_bias())))
    if "term_scores_" in attributes:  # an EBM's `scale` and `monotonize` write into its arrays
        nested.append(sys.intern(joblib.hash(attributes["term_scores_"])))
    return [*attributes.values(), *last_member, *nested]
