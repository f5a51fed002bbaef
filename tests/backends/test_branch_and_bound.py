"""The two searches, held to sampling, to grids and to the MILP."""

import itertools

import numpy as np
import pytest
from nets import chain, convnet, residual, residual_classifier, run

import boxwood as bw
from boxwood.backends import get_backend
from boxwood.backends.relu import branch_and_bound
from boxwood.backends.relu.refinement import refined
from boxwood.query.networks.query import BoundedNetwork, Disjunction, NetworkQuery

NO_LIMIT = 600


@pytest.fixture(params=["inputs", "phases"])
def backend(request, monkeypatch):
    """Without PGD, which would find most solutions before a wrong bound could hide them."""
    monkeypatch.setattr(branch_and_bound, "_FEW_INPUTS", 100 * (request.param == "inputs"))
    monkeypatch.setattr(branch_and_bound, "_FIRST_NODES", 2)
    monkeypatch.setattr(branch_and_bound, "pgd", lambda queries, starts, _: (queries[0].lower, -np.inf))
    return get_backend("branch")


def dense(random, *sizes):
    layers = [
        ("Gemm", random.normal(size=(m, n)) / m**0.5, random.normal(size=n) / 3)
        for m, n in itertools.pairwise(sizes)
    ]
    return chain([1, sizes[0]], *[step for layer in layers for step in (layer, ("Relu",))][:-1])


def region_of(proto, lower, upper, whole=False, groups=()):
    return BoundedNetwork(
        bw.load_model(proto).network, lower, upper, lower, np.full(len(lower), whole), groups=groups
    )


def status(backend, query, seconds=NO_LIMIT):
    return backend.solve(query, bw.Deadline(seconds)).status


@pytest.mark.parametrize("seed", range(12))
def test_a_grids_best_margin_is_never_denied_and_a_little_more_is(backend, seed):
    random = np.random.default_rng(seed)
    proto, axis = dense(random, 2, 7, 7, 6, 3), np.linspace(-2, 2, 301)
    region = region_of(proto, np.full(2, -2.0), np.full(2, 2.0))
    scores = region.network.forward(np.stack(np.meshgrid(axis, axis), axis=-1).reshape(-1, 2))[0]
    directions = random.normal(size=(2, 1 + seed % 3, 3))
    best = np.tensordot(scores, directions, (1, 2)).min(axis=2).max()

    def asking(value):
        return Disjunction([NetworkQuery(region, own, np.full(len(own), -value)) for own in directions])

    assert status(backend, asking(best), 0.1) is not bw.Status.NONE
    assert status(backend, asking(best + 0.3)) is bw.Status.NONE


@pytest.mark.parametrize(
    "make", [convnet, residual, lambda seed: dense(np.random.default_rng(seed), 16, 8, 8, 8, 3)]
)
@pytest.mark.parametrize("seed", range(3))
def test_the_bound_is_never_below_the_milps_optimum(backend, make, seed):
    proto, lower = make(seed), np.random.default_rng(seed).normal(size=16)
    upper = lower + 1.5 * (np.arange(16) < 6)
    optimum = bw.score_ranges(proto, [lower], [upper], backend="highs").reached_upper[0, 0]
    query = NetworkQuery(region_of(proto, lower, upper), np.eye(3)[:1], np.array([-optimum]))
    answer = backend.solve(query, bw.Deadline(0.2))
    assert answer.status is bw.Status.UNKNOWN
    assert answer.bound >= 0
    assert status(backend, query.needing(0.25)) is bw.Status.NONE


@pytest.mark.parametrize("seed", range(8))
def test_whole_numbers_and_categories_against_brute_force(backend, seed):
    proto = dense(np.random.default_rng(seed), 6, 8, 8, 2)
    points = np.array([(a, b, *own) for a in range(-3, 4) for b in range(4) for own in np.eye(4)])
    region = region_of(proto, points.min(axis=0), points.max(axis=0), whole=True, groups=[np.arange(2, 6)])
    query = NetworkQuery(region, np.eye(2)[:1], -run(proto, points)[:, :1].max(axis=0).astype(float))
    assert status(backend, query, 0.2) is not bw.Status.NONE
    if branch_and_bound._FEW_INPUTS:  # phases alone cannot make a value whole
        assert status(backend, query.needing(1e-3)) is bw.Status.NONE


@pytest.mark.parametrize("seed", range(4))
def test_refined_bounds_hold_each_neurons_samples_and_are_narrower(seed):
    random = np.random.default_rng(seed)
    first = region_of(dense(random, 3, 12, 12, 12, 2), np.full(3, -1.0), np.full(3, 1.0)).chain(lambda: False)
    tight, axis = refined(first, 64, bw.Deadline(NO_LIMIT)), np.linspace(-1, 1, 31)
    points = np.array(list(itertools.product(axis, repeat=3)))
    for depth, layer in enumerate(tight.layers):
        values = tight.values(points, depth)
        assert ((layer.low <= values) & (values <= layer.high)).all()
    assert tight.values(points, 3) == pytest.approx(first.values(points, 3))
    assert np.sum(tight.layers[2].high - tight.layers[2].low) < 0.8 * np.sum(
        first.layers[2].high - first.layers[2].low
    )


def test_a_long_disjunction_is_searched_to_its_end(backend):
    region = region_of(chain([1, 1], ("Gemm", [[1.0]]), ("Relu",)), -np.ones(1), np.ones(1))
    queries = [NetworkQuery(region, np.ones((1, 1)), np.array([-2.0]))] * 150
    assert status(backend, Disjunction(queries)) is bw.Status.NONE
    assert status(backend, Disjunction([*queries, queries[0].needing(-1.5)]), 0.5) is not bw.Status.NONE


def test_the_contract():
    assert bw.check_backend("branch", count=20).loc["a network", "decided"] >= 18


def test_a_residual_network_on_colour_images_at_one_grey_level():
    proto, images, labels = residual_classifier(n_images=250, channels=2)
    images, random = images[:6], np.random.default_rng(0)
    result = bw.verify(proto, images, labels[:6], epsilon=1 / 255, clip=(0, 1), timeout=5)
    assert "verified" in result.verdicts
    for image, verdict, label in zip(images, result.verdicts, labels, strict=False):
        noisy = np.clip(image + random.choice([-1, 1], (20, *image.shape)) / 255, 0, 1)
        assert verdict != "verified" or (run(proto, noisy).argmax(axis=1) == label).all()


@pytest.mark.parametrize("name", ["highs", "z3"])
def test_a_late_solver_encodes_nothing(name):
    region = region_of(residual(), np.zeros(16), np.ones(16))
    answer = get_backend(name).solve(NetworkQuery(region, np.eye(3)[:1], np.zeros(1)), bw.Deadline(0))
    assert (answer.status, answer.size) == (bw.Status.UNKNOWN, {})
