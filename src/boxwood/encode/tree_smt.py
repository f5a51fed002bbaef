"""SMT-LIB formulas for a query about trees. encodings/smt.md has the mathematics."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from boxwood.arrays import Array, Ints
from boxwood.encode.paths import Paths, Thresholds
from boxwood.encode.smt import Formula, Values, declare, joined, real, total
from boxwood.query.trees.query import TreeQuery

_LOSS_BITS = 16
_SUM_BITS = 30  # Z3 wraps pseudo-Boolean coefficients at 32 bits, silently


def encode_exact(query: TreeQuery) -> Formula:
    """One real a tree, at least the loss of the leaf that it reaches. Standard SMT-LIB."""
    return _encode(query, "QF_LRA", _exact_margin, _exact_budget)


def encode_order(query: TreeQuery) -> Formula:
    """Booleans only, with losses rounded down, in one pseudo-Boolean constraint. Z3's dialect."""
    return _encode(query, "QF_FD", _rounded_margin, _rounded_budget)


def _encode(
    query: TreeQuery,
    logic: str,
    margin: Callable[[Paths, str], list[str]],
    budget: Callable[[float, Thresholds], list[str]],
) -> Formula:
    thresholds = Thresholds(query)
    commands = [declare(f"p{index}", "Bool") for index in range(len(thresholds))]
    commands += [f"(assert (=> p{index} p{index + 1}))" for index in thresholds.implying.tolist()]
    for index, part in enumerate(query.parts):
        commands += margin(Paths(part, thresholds), f"m{index}_" if index else "")
    if query.cost is not None:
        commands += budget(query.budget, thresholds)

    def decode(values: Values) -> Array:
        truth = [values.boolean(f"p{index}") for index in range(len(thresholds))]
        return thresholds.point(np.array(truth, dtype=bool))

    return Formula(logic, commands, decode)


def _non_negative(names: list[str]) -> list[str]:
    return [line for name in names for line in (declare(name, "Real"), f"(assert (>= {name} 0.0))")]


def _exact_margin(paths: Paths, prefix: str) -> list[str]:
    loss, allowed = paths.losses()
    trees = [f"{prefix}loss{tree}" for tree in range(paths.is_root.sum())]
    commands = _non_negative(trees)
    leaves = zip(paths.tree.tolist(), loss.tolist(), strict=True)
    at_least = [f"(>= {trees[tree]} {amount}.0)" for tree, amount in leaves]
    commands += _path_clauses(paths, loss, allowed, at_least, prefix)
    return [*commands, f"(assert (<= {total(trees)} {real(allowed)}))"]


def _rounded_margin(paths: Paths, prefix: str) -> list[str]:
    loss, allowed = paths.losses(min(_LOSS_BITS, _SUM_BITS - int(paths.is_root.sum()).bit_length()))
    counted = (loss > 0) & (loss <= allowed)
    levels, level_of = np.unique(np.stack([paths.tree, loss], axis=1)[counted], axis=0, return_inverse=True)
    follows = np.append(False, levels[1:, 0] == levels[:-1, 0])[: len(levels)]
    names = [f"{prefix}g{level}" for level in range(len(levels))]
    commands = [declare(name, "Bool") for name in names]
    commands += [f"(assert (=> {names[level]} {names[level - 1]}))" for level in np.flatnonzero(follows)]
    level = np.zeros(len(loss), dtype=np.int64)
    level[counted] = level_of
    commands += _path_clauses(paths, loss, allowed, [f"{prefix}g{index}" for index in level.tolist()], prefix)
    steps = levels[:, 1] - np.where(follows, np.roll(levels[:, 1], 1), 0)
    return [*commands, _at_most(names, steps, allowed)]


def _path_clauses(
    paths: Paths, loss: Ints, allowed: int, consequence: Sequence[str], prefix: str
) -> list[str]:
    """For each leaf: its path implies its consequence."""
    commands = [declare(f"{prefix}in{part}", "Bool") for part in np.flatnonzero(~paths.is_root)]
    negated = [text for j in range(paths.conditions.shape[1] // 2) for text in (f"(not p{j})", f"p{j}")]
    starts, literals = paths.conditions.indptr.tolist(), paths.conditions.indices.tolist()
    for end in np.flatnonzero((loss > 0) | ~paths.is_leaf).tolist():
        clause = [negated[literal] for literal in literals[starts[end] : starts[end + 1]]]
        if not paths.is_root[paths.part[end]]:
            clause.append(f"(not {prefix}in{paths.part[end]})")
        if not paths.is_leaf[end]:
            clause.append(f"{prefix}in{paths.next_part[end]}")
        elif loss[end] <= allowed:
            clause.append(consequence[end])
        commands.append(f"(assert {joined('or', clause, 'false')})")
    return commands


def _at_most(literals: Iterable[str], weights: Ints, bound: int) -> str:
    if bound < 0 or weights.sum() <= bound:
        return "(assert false)" if bound < 0 else "(assert true)"
    assert weights.sum() < 2**31
    return f"(assert ((_ pble {bound} {' '.join(map(str, weights.tolist()))}) {' '.join(literals)}))"


def _moves(thresholds: Thresholds) -> list[str]:
    """For each threshold, the literal that says it was crossed on the way from the anchor."""
    return [f"p{j}" if true else f"(not p{j})" for j, true in enumerate(thresholds.moves_if_true())]


def _rounded_budget(budget: float, thresholds: Thresholds) -> list[str]:
    whole = 1 << (_SUM_BITS - 2 - len(np.unique(thresholds.column)).bit_length())
    scaled = (cost / budget * whole * (1 - 1e-12) for cost in thresholds.costs())
    below, above = (np.minimum(cost, whole + 1).astype(np.int64) for cost in scaled)
    steps = np.abs(below - above)
    unit = int(np.gcd.reduce(steps)) or 1
    paid = [move for move, step in zip(_moves(thresholds), steps, strict=True) if step]
    return [_at_most(paid, steps[steps > 0] // unit, whole // unit)]


def _exact_budget(budget: float, thresholds: Thresholds) -> list[str]:
    far_side = np.where(thresholds.moves_if_true(), *thresholds.costs())
    names = [f"cost{column}" for column in np.unique(thresholds.column)]
    commands = _non_negative(names)
    for move, column, cost in zip(_moves(thresholds), thresholds.column, far_side.tolist(), strict=True):
        commands.append(f"(assert (=> {move} (>= cost{column} {real(cost)})))")
    return [*commands, f"(assert (<= {total(names)} {real(budget)}))"]
