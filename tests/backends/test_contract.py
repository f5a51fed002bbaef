"""What every built-in backend must do, beyond the contract suite that ships with Boxwood."""

import signal
import sys
import tempfile
import threading
from functools import partial

import numpy as np
import psutil
import pulp
import pytest
from hypothesis import given, settings, strategies as st
from oracle import assert_matches_brute_force
from zoo import forest, hand_made, hard_case, numeric_data

import boxwood as bw
from boxwood.backends import get_backend

BACKENDS = {name: get_backend(name) for name in ("auto", "box", "highs", "cbc", "z3")}
BACKENDS["pulp"] = bw.PulpBackend(pulp.HiGHS(msg=False))

pytestmark = pytest.mark.parametrize("backend", BACKENDS.values(), ids=BACKENDS)


def test_the_contract_suite(backend):
    counts = bw.check_backend(backend, count=40)
    assert {"one margin", "several margins", "a budget", "margins and a budget"} < set(counts.index)
    assert (counts.decided == counts.accepted).all(), counts
    assert ("a network" in counts.index) == (backend.name not in ("auto", "box"))


THRESHOLDS = [0.25, 0.5, float(np.nextafter(np.float32(0.5), np.float32(1))), 0.75]
LEAVES = st.sampled_from([-1.0, -0.5, 0.0, 0.5, 1.0, 0.1, -0.1, 0.3, -0.3, 1e-8, -2e-7])
TREES = st.recursive(
    LEAVES,
    lambda child: st.tuples(st.integers(0, 1), st.sampled_from(THRESHOLDS), child, child),
    max_leaves=5,
)
EDGES = st.sampled_from(
    sorted({0.0, 1.0, *(t + nudge for t in THRESHOLDS for nudge in (0, -1e-8, -2e-8, -4e-8, -1e-7))})
)


@settings(max_examples=40)
@given(
    trees=st.lists(TREES, min_size=6, max_size=6),
    bounds=st.lists(EDGES, min_size=12, max_size=12),
    objective=st.sampled_from(["binary:logistic", "multi:softprob", "multi:softmax"]),
    presolve=st.booleans(),
)
def test_ties_and_near_ties_agree_with_brute_force(backend, trees, bounds, objective, presolve):
    model = hand_made(trees, n_features=2, objective=objective, n_classes=3 * objective.startswith("multi"))
    lower, upper = np.sort(np.reshape(bounds, (2, 3, 2)), axis=0)
    assert_matches_brute_force(model, lower, upper, [backend], presolve=presolve)


def test_finds_a_bad_cell_one_float32_wide(backend):
    inside = np.float32(0.3)
    spike = (
        0,
        float(inside),
        -1.0,
        (0, float(np.nextafter(inside, np.float32(1))), (1, 0.9, -1.0, 1.0), -1.0),
    )
    result = bw.verify_boxes(
        hand_made([spike, (1, 0.1, 0.1, 0.2)], n_features=2), [[0, 0]], [[1, 1]], [0], backend=backend
    )
    assert np.float32(result.counterexamples[0, 0]) == inside


def test_verdicts_survive_reordering_a_zero_tree_and_a_smaller_box(backend):
    random = np.random.default_rng(0)
    trees = [
        (
            i % 3,
            random.random(),
            (2, random.random(), *random.integers(-8, 9, 2) / 8),
            random.integers(-8, 9) / 8,
        )
        for i in range(12)
    ]
    rows = random.random((20, 3))

    def verified(trees, epsilon):
        return (
            bw.verify(hand_made(trees, n_features=3), rows, epsilon=epsilon, backend=backend).verdicts
            == "verified"
        )

    expected = verified(trees, 0.2)
    assert 0 < expected.sum() < len(rows)
    assert (verified([(1, 0.5, 0.0, 0.0), *trees[::-1]], 0.2) == expected).all()
    assert verified(trees, 0.1)[expected].all()


class Counting:
    def __init__(self, backend):
        self.name, self.accepts, self.calls, self._backend = backend.name, backend.accepts, 0, backend

    def solve(self, query, deadline):
        self.calls += 1
        return self._backend.solve(query, deadline)


@pytest.mark.parametrize(("label", "expected"), [(0, "verified"), (1, "violated")])
def test_a_million_tied_cells_take_one_question(backend, label, expected):
    votes = [(column, 0.5, *leaves) for column in range(20) for leaves in ((1.0, -1.0), (-1.0, 1.0))]
    counting = Counting(backend)
    result = bw.verify_boxes(
        hand_made(votes, n_features=20),
        np.zeros((1, 20)),
        np.ones((1, 20)),
        [label],
        backend=counting,
        presolve=False,
    )
    assert (result.verdicts[0], counting.calls) == (expected, 1)


def test_a_tree_5000_levels_deep(backend):
    chain = 1.0
    for level in range(5000, 0, -1):
        chain = (0, float(level), -1.0 - level / 8192, chain)
    result = bw.verify_boxes(
        hand_made([chain]), [[0], [0]], [[4999.5], [5000]], [0, 0], backend=backend, presolve=False
    )
    assert result.verdicts.tolist() == ["verified", "violated"]


@pytest.mark.parametrize("presolve", [True, False])
def test_a_one_leaf_tree(backend, presolve):
    result = bw.verify(
        hand_made([1.0]), [[0], [0]], [1, 0], epsilon=np.inf, backend=backend, presolve=presolve
    )
    assert result.verdicts.tolist() == ["verified", "violated"]


@pytest.mark.parametrize("timeout", [1e-9, 0.005, 0.3])
def test_running_out_of_time_is_unproven(backend, timeout):
    model, lower, upper = hard_case(n_trees=100)
    result = bw.verify_boxes(model, lower, upper, [0], backend=backend, timeout=timeout)
    assert (result.verdicts[0], result.reasons[0]) == ("unproven", "time limit")


def test_threads_give_the_same_verdicts_in_the_same_order(backend):
    X, y = numeric_data(0, 3)
    model = bw.load_model(forest().fit(X, y))
    alone, together = (bw.verify(model, X, y, epsilon=0.4, backend=backend, n_jobs=n) for n in (1, 2))
    assert alone.verdicts.tolist() == together.verdicts.tolist()


def test_a_space_in_the_temporary_folder(backend, tmp_path, monkeypatch):
    (folder := tmp_path / "two words").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder))
    result = bw.verify_boxes(
        hand_made([(0, 0.5, -1.0, 1.0)]), [[0]], [[1]], [0], backend=backend, presolve=False
    )
    assert (result.verdicts[0], list(folder.iterdir())) == ("violated", [])


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
@pytest.mark.parametrize("n_jobs", [1, 2])
def test_ctrl_c_keeps_finished_rows_and_leaves_nothing_behind(
    backend, n_jobs, tmp_path, monkeypatch, request
):
    model, lower, upper = hard_case(n_trees=100)
    model = bw.load_model(model)
    bw.verify_boxes(model, lower, upper, [0], backend=backend, timeout=0.01)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    earlier = set(psutil.Process().children(recursive=True))
    # A test run that was started in the background ignores Ctrl-C.
    request.addfinalizer(partial(signal.signal, signal.SIGINT, signal.getsignal(signal.SIGINT)))
    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(1.5, signal.pthread_kill, [threading.main_thread().ident, signal.SIGINT]).start()
    with pytest.raises(KeyboardInterrupt) as stop:
        bw.verify_boxes(
            model,
            np.vstack([lower, lower]),
            np.vstack([lower, upper]),
            [0, 0],
            backend=backend,
            timeout=30,
            n_jobs=n_jobs,
        )
    assert stop.value.result.verdicts.tolist() == ["verified", "unproven"]
    assert stop.value.result.reasons[1] == "interrupted"
    assert set(psutil.Process().children(recursive=True)) <= earlier
    assert list(tmp_path.iterdir()) == []
