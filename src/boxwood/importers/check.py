"""Checks an import against the library's own object. For trees, the probe rows sit on thresholds."""

from typing import Any

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.errors import ModelError
from boxwood.model.columns import FIRST_CATEGORY_CODE, MISSING_CODE, Column, Unseen
from boxwood.model.decision import Decision
from boxwood.model.derivation import are_admitted
from boxwood.model.ensemble import MISSING
from boxwood.model.floats import FLOAT32_MAX
from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF
from boxwood.quiet import quietly

_PROBES = 256
_NETWORK_PROBES = 32
_PROBE_CELLS = 2_000_000
_GAP_SHARE = 0.1
_UNSEEN_SHARE = 0.2
_UNSEEN_CODES = 16


def check_import(model: Model) -> None:
    if isinstance(model, TreeModel):
        check_against_library(model)
    if isinstance(model, NetworkModel) or (isinstance(model, TreeModel) and model.terms):
        check_on_random_rows(model)


def check_against_library(model: TreeModel) -> None:
    """Refuse a model whose scores or labels differ from the library's in any bit."""
    if model.library is None or _waits_for_a_table(model):
        return
    unseen = {i: values for i, column in enumerate(model.columns) if (values := _unseen_values(column))}
    rows = probe_rows(model, unseen)
    if model.has_formulas and not len(rows := _with_usual_inputs(model, rows)):
        return
    sums = model.sums(rows)
    ours = model.scoring.link.scores(sums)
    has_labels = model.scoring.fixed_order and model.classes is not None
    with quietly():  # encoders warn of the unseen values
        theirs = model.replay_scores(rows, unseen)
        labels = model.replay(rows, unseen) if has_labels else None
        _check_link(model, rows, unseen, sums)
    is_decision = isinstance(model.scoring.rule, Decision)
    if theirs.shape != ours.shape and not is_decision:
        raise ModelError(
            f"this {model.kind} has {theirs.shape[1]} scores, but its trees have {ours.shape[1]}"
        )
    differs: Any
    if is_decision or (np.any(model.scoring.doubt) and not model.scoring.fixed_order) or model.terms:
        differs = model.scores_differ(rows, theirs, sums)
    elif model.scoring.fixed_order:
        differs = (ours != theirs).any(axis=1)
    else:
        differs = ~np.isclose(ours, theirs, rtol=1e-12, atol=1e-12 * np.abs(ours).max()).all(axis=1)
    if labels is not None:
        differs |= model.scoring.labels(sums) != labels
    _refuse_if_any(model.beyond_doubt(rows, np.asarray(differs)), model)


def _with_usual_inputs(model: Model, rows: Floats) -> Floats:
    """A step may treat zeros and gaps in its own way, which matters only to a question that allows them."""
    inputs = {i for column in model.columns if column.formula for i in column.formula.term.columns()}
    for index in (index for index in sorted(inputs) if model.columns[index].categories is None):
        usual = np.random.default_rng(index).uniform(1, 2, len(rows))
        rows[:, index] = np.where(rows[:, index] > 1e-6, rows[:, index], model.columns[index].accepted(usual))
    return rows[are_admitted(model.columns, (), rows)]


def check_on_random_rows(model: Model) -> None:
    """Rows of many sizes, because a softmax hides all else where one score runs away."""
    sizes = np.geomspace(0.01, 1000, _NETWORK_PROBES)[:, None]
    rows = sizes * np.random.default_rng(0).uniform(-0.5, 1, (len(sizes), len(model.columns)))
    if _waits_for_a_table(model):
        return
    for index, column in enumerate(model.columns):
        values = rows[:, index]
        if column.categories is None:
            values[:] = np.where(column.accepted(values) == values, values, column.accepted(np.abs(values)))
            if column.accepts_missing:
                values[index % 4 :: 4] = np.nan
        elif not column.categories:
            values[:] = MISSING_CODE
        else:
            count = 1 if column.passed_as == "given" else len(column.categories)
            values[:] = FIRST_CATEGORY_CODE + np.arange(len(rows)) % count
    if model.has_formulas and not len(rows := _with_usual_inputs(model, rows)):
        return
    with quietly():
        _refuse_if_any(model.contradicts(rows), model)
        if model.link.inverse is not None:  # the sums of a large network take seconds
            _check_link(model, rows, {}, model.sums(rows))


def _waits_for_a_table(model: Model) -> bool:
    return any(c.dtype is None if c.passed_as == "given" else c.categories == () for c in model.columns)


def _check_link(model: Model, rows: Floats, unseen: Unseen, sums: Floats) -> None:
    if model.link.inverse is not None:
        ours = model.link.predictions(sums)[:, 0]
        usual = np.abs(ours) < FLOAT32_MAX
        if usual.any():
            theirs = model.replay(rows[usual], unseen)
            _refuse_if_any(~np.isclose(ours[usual], theirs, rtol=1e-4, atol=1e-6), model)


def _refuse_if_any(differs: Bools, model: Model) -> None:
    if differs.any():
        raise ModelError(
            f"Boxwood cannot mirror this {model.kind}: its reading differs from the library's on "
            f"{differs.sum()} of {len(differs)} test rows, so nothing could be proved about it"
        )


def _unseen_values(column: Column) -> list[Any]:
    """Values that the model does not list. For codes, the lowest ones and the next after the highest."""
    # Where a category is known only by its hash, a made-up value might be that one.
    if not (column.categories and column.accepts_unseen and column.names_all_categories):
        return []
    known = {value for value in column.categories if value is not None}
    if column.passed_as == "codes" and all(isinstance(code, int) for code in known):
        lowest = [code for code in range(len(known) + _UNSEEN_CODES) if code not in known][:_UNSEEN_CODES]
        return sorted({*lowest, max(known) + 1})  # type: ignore[operator,type-var]
    is_plain = any(all(isinstance(value, kind) for value in known) for kind in (str, int | float))
    return list({column.unseen_value()} - known) if is_plain else []


def probe_rows(model: TreeModel, unseen: Unseen | None = None) -> Floats:
    """Pairs of encoded rows, one float apart, on either side of a split that they reach."""
    random = np.random.default_rng(0)
    count = max(8, min(_PROBES, _PROBE_CELLS // len(model.columns)))
    rows = _random_rows(model, count, unseen or {}, random)
    ensemble = model.ensemble()
    packed, points = ensemble.packed, ensemble.cells(model.with_derived(rows))
    numeric = np.zeros(model.width, dtype=bool)
    numeric[: len(model.columns)] = [column.categories is None for column in model.columns]

    # Each row walks down one tree and keeps one of the splits that it meets, all equally likely.
    walking, at = np.arange(count), random.choice(packed.roots, count)
    column, threshold = np.full(count, LEAF), np.zeros(count)
    depth = 0
    while (going := packed.nodes["column"][at] != LEAF).any():
        walking, at, depth = walking[going], at[going], depth + 1
        node = packed.nodes[at]
        top = ensemble.cell_top[node["cut"]]
        keep = (random.random(len(at)) * depth < 1) & numeric[node["column"]] & (abs(top) < FLOAT32_MAX)
        column[walking[keep]], threshold[walking[keep]] = node["column"][keep], top[keep]
        cell = points[walking, node["column"]]
        goes_left = np.where(cell == MISSING, packed.missing_left[at], cell <= node["cut"])
        at = np.where(goes_left, node["left"], node["right"])

    moved = np.flatnonzero(column != LEAF)
    below, above = rows, rows.copy()
    below[moved, column[moved]] = threshold[moved]
    above[moved, column[moved]] = np.nextafter(threshold[moved], np.inf)
    for index, described in enumerate(model.columns):  # the library may settle a doubt either way
        below[:, index] = described.around_doubt(below[:, index])[0]
        above[:, index] = described.around_doubt(above[:, index])[1]
    return _accepted(model, np.concatenate([below, above]))


def _accepted(model: Model, rows: Floats) -> Floats:
    rows = np.asarray(np.clip(rows, *np.array([column.limits for column in model.columns]).T))
    for index, column in enumerate(model.columns):
        if column.undefined:
            rows[:, index] = column.accepted(rows[:, index])
    return rows


def _random_rows(model: TreeModel, count: int, unseen: Unseen, random: np.random.Generator) -> Floats:
    ensemble = model.ensemble()
    first = ensemble.first_cell[: len(model.columns) + 1]
    cells = random.integers(first[:-1], first[1:], (count, len(model.columns)))
    rows = np.where(random.random(cells.shape) < 0.5, ensemble.cell_top[cells], ensemble.cell_bottom[cells])
    rows[np.abs(rows) >= FLOAT32_MAX] = 0.0
    gaps = random.random(cells.shape) < _GAP_SHARE
    gaps[: count // 2] = False
    for index, column in enumerate(model.columns):
        if column.passed_as == "given":  # a step may refuse a mixture of the table's rows
            rows[:, index] = FIRST_CATEGORY_CODE if column.categories else MISSING_CODE
            continue
        if column.categories is not None:
            rows[:, index] = FIRST_CATEGORY_CODE + random.integers(len(column.categories), size=count)
        if index in unseen:
            others = len(column.categories or ()) + random.integers(len(unseen[index]), size=count)
            chosen = random.random(count) < _UNSEEN_SHARE
            rows[chosen, index] = FIRST_CATEGORY_CODE + others[chosen]
        if column.accepts_missing:
            rows[gaps[:, index], index] = np.nan if column.categories is None else MISSING_CODE
    return _accepted(model, rows)
