"""The box search against brute force, on queries that are large enough to need its bounds and branches."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

import boxwood as bw
from boxwood.backends.box import incremental
from boxwood.backends.box.state import Search

CELLS, COLUMNS = 4, 7
POINTS = np.array(list(itertools.product(range(CELLS), repeat=COLUMNS)), np.int32) + CELLS * np.arange(
    COLUMNS, dtype=np.int32
)
FOREVER = bw.Deadline(np.inf)


def random_trees(random, anchor):
    """Paths test a column several times, and some of those tests are already settled."""
    splits = [(0, 0, [bw.END, bw.END], [0, 0])]

    def grow(depth):
        if depth == 0 or (depth < 4 and random.random() < 0.2):
            return bw.END
        column, children = random.integers(COLUMNS), [grow(depth - 1), grow(depth - 1)]
        splits.append((column, CELLS * column + random.integers(CELLS - 1), children, [0, 0]))
        return len(splits) - 1

    roots = np.array([grow(5) for _ in range(12)], np.uint32)
    return with_new_leaves(
        random, bw.TreeQuery(np.array(splits, bw.SPLIT), roots, 0, POINTS[0], POINTS[-1], anchor)
    )


def with_new_leaves(random, query):
    splits, most = query.splits.copy(), random.choice([2, 1000])
    splits["gain"][1:] = (random.integers(most, size=(len(splits) - 1, 2)) << 20) * (
        splits["child"][1:] == bw.END
    )
    return replace(query, splits=splits)


def margins(query):
    total = np.full(len(POINTS), query.constant)
    for root in query.roots:
        at = np.full(len(POINTS), root)
        while at.any():
            side = 1 * (POINTS[np.arange(len(at)), query.splits["column"][at]] > query.splits["cut"][at])
            total, at = total + query.splits["gain"][at, side], query.splits["child"][at, side]
    return total


def tight_query(seed, n_margins, norm):
    """A query with a few solutions, and those."""
    random = np.random.default_rng(seed)
    anchor = random.choice(POINTS)
    parts = [random_trees(random, anchor)]
    parts += [
        random_trees(random, anchor) if seed % 2 else with_new_leaves(random, parts[0])
        for _ in range(n_margins - 1)
    ]
    distance = np.abs(np.arange(CELLS * COLUMNS) - np.repeat(anchor, CELLS))
    cost = (
        None
        if norm is None
        else distance**norm * (distance > 0) * np.repeat(random.choice([1, 0.7], COLUMNS), CELLS)
    )
    spent = np.zeros(len(POINTS)) if cost is None else cost[POINTS].sum(axis=1)
    budget = np.quantile(spent, 0.15, method="lower") + 1e-6
    values = np.array([margins(part) for part in parts])
    ranks = values.argsort(axis=1).argsort(axis=1).min(axis=0) * (spent <= budget)
    levels = values[:, ranks.argsort()[-3:]].min(axis=1)
    parts = [replace(part, constant=-int(level)) for part, level in zip(parts, levels, strict=True)]
    query = replace(parts[0], also=tuple(parts[1:]), cost=cost, budget=np.inf if cost is None else budget)
    return query, (values >= levels[:, None]).all(axis=0) & (spent <= budget), spent


@pytest.mark.parametrize("norm", [None, 0, 1, 2])
@pytest.mark.parametrize("n_margins", [1, 3])
def test_it_finds_every_solution_and_nothing_else(n_margins, norm, monkeypatch):
    monkeypatch.setattr(incremental, "_SLICE_WORK", 3000)  # so that it is stopped and resumed everywhere
    for seed in range(12):
        query, is_left, _ = tight_query(seed, n_margins, norm)
        while (point := bw.BoxBackend().solve(query, FOREVER).point) is not None:
            assert query.is_solved_by(point)
            regions = np.array([part.region_of(point) for part in replace(query, splits=query.splits).parts])
            lower, upper = regions[:, 0].max(axis=0), regions[:, 1].min(axis=0)
            is_left &= ~((lower <= POINTS) & (upper >= POINTS)).all(axis=1)
            query = query.excluding(lower, upper)
        assert not is_left.any(), seed


@pytest.mark.parametrize("n_margins", [1, 3])
@pytest.mark.parametrize("unit", [1, 1e-300])
def test_a_falling_budget_ends_at_the_cheapest_solution(n_margins, unit):
    for seed in range(20):
        query, is_solution, spent = tight_query(seed, n_margins, seed % 3)
        solver, least = (
            bw.BoxBackend().incremental(replace(query, cost=query.cost * unit, budget=100 * unit)),
            np.inf,
        )
        while (point := solver.solve(FOREVER).point) is not None:
            least = query.cost_of(point)
            solver.tighten(query.lower, query.upper, (least - 1e-6) * unit)
        assert least == pytest.approx(spent[is_solution].min()), seed


def test_a_rising_margin_ends_at_the_highest():
    for seed in range(30):
        query = random_trees(np.random.default_rng(seed), POINTS[seed])
        solver, needed = bw.BoxBackend().incremental(query), 0
        while (point := solver.solve(FOREVER).point) is not None:
            solver.raise_margin(query.margin(point) + 1 - needed)
            needed = query.margin(point) + 1
        assert needed - 1 == margins(query).max(), seed


@pytest.fixture(scope="module")
def digits():
    X, y = load_digits(return_X_y=True)
    return bw.load_model(RandomForestClassifier(10, max_depth=5, random_state=0).fit(X, y)), X[:30]


@pytest.mark.parametrize(
    "moves", [{}, {"scale": "50%"}, {"step": 2, "clip": (0, 16)}, {"fixed": range(8, 64)}]
)
def test_the_loop_over_rows_gives_the_distances_that_single_rows_get(digits, moves):
    class OneAtATime(bw.BoxBackend):
        find_radii = None

    together, alone = (bw.minimal_adversarial(*digits, backend=own, **moves) for own in ("box", OneAtATime()))
    assert (together.lower == alone.lower).all() and (together.upper == alone.upper).all()


@pytest.mark.parametrize("step", ["allocate", "grown"])
def test_a_search_that_memory_cannot_hold_is_bounded(digits, step, monkeypatch):
    def refuse(*_):
        raise MemoryError

    monkeypatch.setattr(incremental, "_USUAL_SIZES", (0, 0, 0, 0))
    monkeypatch.setattr("boxwood.backends.box.state._FRAMES", 2)
    monkeypatch.setattr(Search, step, refuse)
    found = bw.minimal_adversarial(*digits, norm=1)
    assert set(found.reasons[found.statuses == "bounded"]) == {"memory limit"}
    assert set(bw.verify(*digits, epsilon=3).reasons) <= {"", "memory limit"}
