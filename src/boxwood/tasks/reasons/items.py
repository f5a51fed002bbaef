"""A reason's items, in the order of how far each can move the score."""

from collections.abc import Callable, Collection, Mapping
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.model.decision import Decision
from boxwood.model.derivation import with_derived_values
from boxwood.model.network_model import NetworkModel
from boxwood.model.responses import Response, Scores
from boxwood.model.score import prediction_of, score_of
from boxwood.model.scoring import Scoring
from boxwood.model.tree_model import TreeModel
from boxwood.region.extents import Extent
from boxwood.search.properties import Property
from boxwood.tasks.reasons.fields import Field, Fields, are_in

_SAMPLES_OF_A_NETWORK, _SAMPLES = 33, 513
_VALUES_AT_A_TIME = 1 << 20
_ROUNDING = 1e-12


class Item(NamedTuple):
    field: Field
    dummies: list[int]
    """Empty unless it is a group."""
    extent: Extent
    effect: float
    """The furthest that the score moves from the row's, when this field alone moves over its domain."""
    counts_against: bool
    """Whether it is needed, although values outside it would raise the label's score and none lower it."""


def items_of(
    fields: Fields,
    row: int,
    kept: Bools,
    extents: Mapping[int, Extent],
    needed: Collection[int],
    asked: Property,
    prediction: float,
) -> list[Item]:
    """`kept` marks the model's columns. A field without one of the `extents` holds the row's value alone."""
    groups = {first: group for first, group in fields.groups.items() if kept[group].all()}
    grouped = {index for group in groups.values() for index in group[1:]}
    columns = [index for index in np.flatnonzero(kept).tolist() if index not in grouped]
    domains = [fields.of(row, index, is_a_group=index in groups) for index in columns]
    score, way = _score_of(asked, prediction)
    count = _SAMPLES_OF_A_NETWORK if isinstance(fields.model, NetworkModel) else _SAMPLES
    tried = [np.append(each.samples(count), [np.nan] * each.has_gap) for each in domains]
    items = []
    for domain, values, moves in zip(
        domains, tried, _moves(fields, row, columns, groups, tried, score), strict=True
    ):
        extent = extents.get(domain.column, domain.as_in_the_row)
        outside = way * moves[~are_in(extent, values)]
        is_against = domain.column in needed and (outside > _ROUNDING).any() and (outside >= -_ROUNDING).all()
        effect = float(np.abs(moves).max(initial=0))
        items.append(Item(domain, groups.get(domain.column, []), extent, effect, bool(is_against)))
    return items


def _moves(
    fields: Fields,
    row: int,
    columns: list[int],
    groups: Mapping[int, list[int]],
    tried: list[Floats],
    score: Callable[[Floats], Floats],
) -> list[Floats]:
    """Return for each column how far each of its values moves the score; 0 where a constraint bars it."""
    if not columns:
        return []
    block, model, anchor = fields.block, fields.model, fields.block.anchor[row]
    counts = [len(values) for values in tried]
    owners, values = np.repeat(columns, counts), np.concatenate(tried)
    moves, step = np.zeros(len(values)), 1 + _VALUES_AT_A_TIME // len(anchor)
    for part in (slice(start, start + step) for start in range(0, len(values), step)):
        inputs = np.tile(anchor, (1 + len(values[part]), 1))
        moved = inputs[1:]
        moved[np.arange(len(moved)), owners[part]] = values[part]
        for first, group in groups.items():
            lines = np.flatnonzero(owners[part] == first)
            moved[lines[:, None], group] = values[part][lines, None] == np.arange(len(group))
        is_real = np.ones(len(inputs), dtype=bool)
        with np.errstate(all="ignore"):
            if model.has_formulas or block.choices.constraints:
                inputs = with_derived_values(block.columns, inputs)
                is_real[1:] = block.admits(inputs[1:])
            scores = score(model.sums(inputs[is_real]))
            changes = scores[1:] - scores[0]
        moves[part][is_real[1:]] = np.where(np.isnan(changes), 0.0, changes)
    return np.split(moves, np.cumsum(counts)[:-1])


def _score_of(asked: Property, prediction: float) -> tuple[Callable[[Floats], Floats], int]:
    """Return the score of some sums, and the way in which it speaks for the label; 0 if neither does."""
    model = asked.model
    if asked.score is not None or model.classes is None:
        return (asked.score or prediction_of(model)).values, 0
    label, way = (0 if np.isnan(prediction) else int(prediction)), 1
    if model.has_grades:  # they share one probability, and a middle one is lost either way
        label, way = 1, {0: -1, len(model.classes) - 1: 1}.get(label, 0)
    response: Response
    if not isinstance(model, TreeModel):
        scoring = Scoring(np.zeros(model.n_outputs), model.link, None)
        response = Scores(scoring, as_probabilities=model.link.squash != "none")
    elif isinstance(rule := model.scoring.rule, Decision):  # a hard vote has only its counts
        response = rule.probabilities or rule.response
    else:
        return score_of(model, label, as_probability=True).values, way
    return lambda sums: response.values(sums)[:, label].astype(np.float64), way
