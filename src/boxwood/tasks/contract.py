"""The contract suite: holds any backend to brute force on small generated questions."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from sklearn.ensemble import RandomForestClassifier

from boxwood.arrays import Array
from boxwood.backends import get_backend
from boxwood.backends.base import Backend, Deadline, Status
from boxwood.errors import DisagreementError
from boxwood.model.network import Activations, Affine, Network
from boxwood.query.networks.query import BoundedNetwork, NetworkQuery
from boxwood.query.trees.query import END, FORBIDDEN, SPLIT, TreeQuery
from boxwood.search.attempt import Attempt
from boxwood.tasks.minimal import minimal_adversarial
from boxwood.tasks.verify import verify

_CELLS, _COLUMNS, _SECONDS = 4, 3, 10
_GRID = np.array(list(itertools.product(range(_CELLS), repeat=_COLUMNS)), dtype=np.int32)
_POINTS = _GRID + _CELLS * np.arange(_COLUMNS, dtype=np.int32)
_GAINS = ([-1, 0, 1], [-(2**33), 3, 2**33 + 1, -70001, 2**20], [FORBIDDEN, 5, -9, 40])


def check_backend(backend: str | Backend, *, count: int = 40, seed: int = 0) -> pd.DataFrame:
    """Test a backend on `count` queries of each kind, and on a small forest through any capabilities it has.

    Returns how many of each kind it `accepted` and `decided`. Raises `DisagreementError`, with the `query`,
    if it denies a solution, and `BackendError` if it breaks the contract in another way.
    """
    backend, random = get_backend(backend), np.random.default_rng(seed)
    decided: dict[str, list[bool]] = {}
    for _ in range(count):
        for kind, query, points in _queries(random):
            if backend.accepts(query):
                decided.setdefault(kind, []).append(_decides(backend, query, points))
    if "one margin" in decided:
        decided["rows of a forest"] = _check_on_a_forest(backend, random)
    counts = {kind: (len(answers), sum(answers)) for kind, answers in decided.items()}
    return pd.DataFrame.from_dict(counts, orient="index", columns=["accepted", "decided"])


def _decides(backend: Backend, query: Any, points: Array) -> bool:
    """`points` are the whole box, or for a network a sample of it."""
    has_solution = any(map(query.is_solved_by, points))
    attempt = Attempt(backend, Deadline(_SECONDS), presolve=False)
    statuses = [backend.solve(query, Deadline(0)).status]
    answer = attempt.ask(query)
    for _ in points if isinstance(query, TreeQuery) else ():
        if answer.point is None or query.is_solved_by(answer.point):
            break
        answer = attempt.ask(query := query.excluding(answer.point, answer.point))  # a near miss is allowed
    if has_solution and Status.NONE in (*statuses, answer.status):
        raise DisagreementError(
            f"the backend {backend.name!r} said NONE to a query that has a solution", query
        )
    if isinstance(query, TreeQuery) and answer.point is not None and not query.is_solved_by(answer.point):
        raise DisagreementError(
            f"the backend {backend.name!r} keeps returning points that are ruled out", query
        )
    return answer.status is not Status.UNKNOWN


def _queries(random: np.random.Generator) -> Iterator[tuple[str, Any, Array]]:
    """Each is only just feasible or infeasible, often."""
    anchor = random.choice(_POINTS)
    yield "one margin", _tree_query(random, anchor, _POINTS), _POINTS
    some = random.choice(_POINTS, 3)
    several = replace(_tree_query(random, anchor, some), also=(_tree_query(random, anchor, some),))
    yield "several margins", several, _POINTS
    distance = np.abs(np.arange(_CELLS * _COLUMNS) - np.repeat(anchor, _CELLS))
    cost = (distance ** random.integers(3) * (distance > 0)) * np.repeat(
        random.choice([0, 0.3, 1], _COLUMNS), _CELLS
    )
    for kind, query in (("a budget", _tree_query(random, anchor, some)), ("margins and a budget", several)):
        budget = replace(query, cost=cost).cost_of(random.choice(some)) * random.choice([0.5, 1]) + 1e-9
        yield kind, replace(query, cost=cost, budget=budget), _POINTS

    sizes, inputs = (_COLUMNS, 5, 4, 3), _GRID / (_CELLS - 1)
    layers = [
        Affine.of(random.normal(size=(m, n)), random.normal(size=m)) for n, m in itertools.pairwise(sizes)
    ]
    steps = [step for layer in layers for step in (layer, Activations.relu(np.arange(len(layer.bias))))]
    network = Network.chain(_COLUMNS, steps[:-1], np.float32)
    directions = random.normal(size=(random.integers(1, 3), 3))
    entries = network.forward(inputs)[0] @ directions.T
    constants = random.choice([-1, 1e-9, 0.1]) - entries[entries.min(axis=1).argmax()]
    region = BoundedNetwork(network, inputs[0], inputs[-1], inputs[0], np.zeros(_COLUMNS, dtype=bool))
    yield "a network", NetworkQuery(region, directions, constants), inputs


def _tree_query(random: np.random.Generator, anchor: Array, points: Array) -> TreeQuery:
    """Tiny trees, with shared children and repeated tests, whose best margin at these points is near zero."""
    gains, splits, roots = _GAINS[random.integers(3)], [(0, 0, [END, END], [0, 0])], []
    for _ in range(random.integers(6)):
        nodes = [END]
        for _ in range(random.integers(1, 7)):
            column = int(random.integers(_COLUMNS))
            children = random.permutation([nodes[-1], random.choice(nodes)]).tolist()
            leaves = [0 if child else random.choice(gains) for child in children]
            splits.append((column, column * _CELLS + int(random.integers(_CELLS - 1)), children, leaves))
            nodes.append(len(splits) - 1)
        roots.append(nodes[-1])
    query = TreeQuery(
        np.array(splits, dtype=SPLIT), np.array(roots, np.uint32), 0, _POINTS[0], _POINTS[-1], anchor
    )
    constant = int(random.choice([-(2**30), -1, 0, 1])) - max(map(query.margin, points))
    return replace(query, constant=min(constant, 2**38))


def _check_on_a_forest(backend: Backend, random: np.random.Generator) -> list[bool]:
    """Verdicts go through `solve_batch`, and distances through `incomplete` and `incremental`."""
    labels = (_GRID.sum(axis=1) + random.integers(2, size=len(_GRID))) // 4
    forest = RandomForestClassifier(5, random_state=0).fit(_GRID, labels)
    rows, options = _GRID[::4], dict[str, Any](integer=range(_COLUMNS), clip=(0, _CELLS - 1), backend=backend)
    differs = forest.predict(_GRID) != forest.predict(rows)[:, None]
    truth = np.where(differs, np.abs(_GRID - rows[:, None]).max(axis=2), np.inf).min(axis=1)
    verdicts = verify(forest, rows, epsilon=1, timeout=_SECONDS, **options).verdicts
    nearest = minimal_adversarial(forest, rows, timeout=_SECONDS, **options)
    if ((verdicts == "verified") & (truth <= 1)).any() or (nearest.lower > truth).any():
        raise DisagreementError(f"the backend {backend.name!r} proved something about a forest that is false")
    return list((verdicts != "unproven") & (nearest.statuses != "bounded"))
