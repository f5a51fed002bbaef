"""Reads what a rule demands of a model's outcome, as the properties that would show it broken."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from boxwood.data.names import listing
from boxwood.errors import InputError
from boxwood.formulas.conditions import intervals_where
from boxwood.formulas.parser import read_condition
from boxwood.formulas.terms import TEXT, Formula, Term, negation
from boxwood.model.model import Model
from boxwood.model.score import prediction_of, probability_of
from boxwood.model.tree_model import TreeModel
from boxwood.region.constraints import as_pandas_compares
from boxwood.search.properties import AvoidsClass, AvoidsScores, class_of_a_probability

LABEL, PROBABILITY, PREDICTION = "label", "probability", "prediction"
Avoids = AvoidsClass | AvoidsScores


def read_then(model: Model, then: Any, target: Any) -> tuple[Formula, dict[str, Avoids]]:
    """Return the formula, and each way to break it under the words for that."""
    formula = read_condition(then, "then")
    if not (ways := _ways_against(model, formula, target, "then")):
        (quantity,) = formula.term.columns()
        raise InputError(f"then: {formula.text!r} holds for any {quantity}, so the rule could not fail")
    return formula, ways


def read_until(model: Model, until: Any, target: Any) -> Avoids:
    """Return the property that the inputs which meet this condition break."""
    formula = read_condition(until, "until")
    ways = list(_ways_against(model, formula._replace(term=negation(formula.term)), target, "until").values())
    if len(ways) != 1 or not _ways_against(model, formula, target, "until"):
        (quantity,) = formula.term.columns()
        raise InputError(
            f"until: {formula.text!r} must single out one "
            + ("class" if quantity == LABEL else f"range of the values that a {quantity} can have")
        )
    return ways[0]


def _ways_against(model: Model, formula: Formula, target: Any, option: str) -> dict[str, Avoids]:
    usable = (PREDICTION,) if model.classes is None else (LABEL, PROBABILITY)
    quantity, *others = formula.term.columns()
    if strangers := [name for name in (quantity, *others) if name not in usable]:
        raise InputError(
            f"{option} speaks of {strangers[0]!r}, but of this {model.kind} it can speak only of "
            f"{' or '.join(f'`{name}`' for name in usable)}; "
            f"put conditions on columns in `{'when' if option == 'then' else 'constraints'}`"
        )
    if others:
        raise InputError(f"{option} speaks of both `label` and `probability`; ask about each by itself")
    if target is not None and quantity != PROBABILITY:
        raise InputError(f"`target` says whose `probability` is meant, and `{option}` does not speak of one")
    if quantity == LABEL:
        return dict(_labels_against(model, formula, option))
    return dict(_scores_against(model, formula, target, option))


def _labels_against(model: Model, formula: Formula, option: str) -> Iterator[tuple[str, Avoids]]:
    assert model.classes is not None
    classes = model.classes.tolist()
    for term in formula.term.walk():
        if not any(
            operand.value == LABEL and not operand.operands and operand.operator != TEXT
            for operand in term.operands
        ):
            continue
        others = [operand for operand in term.operands if not operand.columns()]
        named = [_constant(other) for other in others] if term.operator == "equal" else []
        is_a_number = not any(other.operator == TEXT for other in others)
        if not set(named) <= set(classes) or (is_a_number and isinstance(classes[0], str)):
            raise InputError(
                f"{option}: {formula.text!r} does not name the model's classes, {listing(classes)}"
            )
    holds = formula.term.evaluate(lambda _: model.classes.astype(object)) > 0  # type: ignore[union-attr]
    for index in np.flatnonzero(~holds).tolist():
        yield f"the label is {classes[index]!r}", AvoidsClass(model, np.array([index]))


def _constant(term: Term) -> Any:
    return term.value if term.operator == TEXT else float(term.evaluate(np.asarray))


def _scores_against(model: Model, formula: Formula, target: Any, option: str) -> Iterator[tuple[str, Avoids]]:
    is_float32 = isinstance(model, TreeModel) and model.scoring.base.dtype == np.float32
    demand = as_pandas_compares(formula.term, lambda _: is_float32)
    if (intervals := intervals_where(negation(demand))) is None:
        (quantity,) = formula.term.columns()
        raise InputError(
            f"{option}: compare `{quantity}` itself with numbers, as in '0.1 <= {quantity} < 0.9'"
        )
    is_a_regressor = model.classes is None
    score = (
        prediction_of(model)
        if is_a_regressor
        else probability_of(model, class_of_a_probability(model, target))
    )
    for low, high in intervals.tolist():
        if is_a_regressor or (low <= 1 and high >= 0):
            ends = [f"{word} {end:.7g}" for word, end in (("from", low), ("up to", high)) if np.isfinite(end)]
            yield (
                f"the {score.name} is {' '.join(ends) or 'any number'}",
                AvoidsScores(model, low, high, score),
            )
