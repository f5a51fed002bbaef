import itertools

import numpy as np
import pytest
from nets import chain, convnet, perceptron, residual, run
from solvers import is_feasible

import boxwood as bw
from boxwood.backends.relu.crown import alpha_crown
from boxwood.query.networks.query import BoundedNetwork, NetworkQuery
from boxwood.region.reading import region_around
from boxwood.tasks.export import row_files
from boxwood.tasks.question import Question

SOLVERS = ["highs", "cbc", "z3"]


def tiny(kind, seed):
    """A model, some rows, and the library's own labels for any rows."""
    if kind in ("MaxPool", "AveragePool", "residual"):
        proto = residual(seed) if kind == "residual" else convnet(seed, kind)
        return (
            proto,
            np.random.default_rng(seed).normal(size=(6, 16)),
            lambda rows: run(proto, rows).argmax(axis=1),
        )
    estimator, X = perceptron(seed, *{"binary": (2,), "three": (3,), "float32": (3, np.float32)}[kind])
    return estimator, X[:10], estimator.predict


def samples(lower, upper, count=600):
    shares = np.random.default_rng(0).random((count, len(lower)))
    shares[::2] = shares[::2].round()
    return lower + shares * (upper - lower)


KINDS = ["binary", "three", "float32", "MaxPool", "AveragePool", "residual"]


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("pool", KINDS[3:])
@pytest.mark.parametrize("radius", [1e-7, 0.1, 1.0])
def test_no_sampled_point_escapes_the_bounds(pool, seed, radius):
    proto, rows, _ = tiny(pool, seed)
    network, directions = bw.load_model(proto).network, np.random.default_rng(seed).normal(size=(6, 3))
    for row in rows[:3]:
        region = BoundedNetwork(network, row - radius, row + radius, row, np.zeros(16, dtype=bool))
        reached = (run(proto, samples(row - radius, row + radius)) @ directions.T).max(axis=0)
        assert (reached <= region.bounds.highest(directions)).all()
        for direction, highest in zip(directions, reached, strict=True):
            assert alpha_crown(NetworkQuery(region, direction[None], -highest[None]), bw.Deadline(60)) >= 0


@pytest.mark.many_cases
@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("kind", KINDS)
def test_the_solvers_agree_with_each_other_and_with_sampling(kind, seed):
    model, rows, predict = tiny(kind, seed)
    model, epsilon = bw.load_model(model), 0.5
    results = [bw.verify(model, rows, epsilon=epsilon, backend=b, presolve=False) for b in ("auto", *SOLVERS)]
    for result in results:
        assert result.verdicts.tolist() == results[0].verdicts.tolist()
        for row, verdict, label, example in zip(
            rows, result.verdicts, result.labels, result.counterexamples, strict=True
        ):
            assert verdict != "unproven"
            if verdict == "violated":
                assert predict(example[None])[0] != label
                assert ((row - epsilon <= example) & (example <= row + epsilon)).all()
    for row, label in zip(
        rows[proved := results[0].verdicts == "verified"], results[0].labels[proved], strict=True
    ):
        assert (predict(samples(row - epsilon, row + epsilon)) == label).all()
    cheap = bw.verify(model, rows, epsilon=epsilon, exact=False).verdicts
    assert ((cheap == results[0].verdicts) | (cheap == "unproven")).all()


@pytest.mark.parametrize("backend", ["auto", *SOLVERS])
def test_whole_numbers_agree_with_brute_force(backend):
    estimator, X = perceptron(1)
    rows, offsets = np.round(1.5 * X[:25]), np.array(list(itertools.product([-1, 0, 1], repeat=3)))
    expected = [len(set(estimator.predict(row + offsets))) == 1 for row in rows]
    result = bw.verify(estimator, rows, epsilon=1.7, integer=[0, 1, 2], backend=backend, presolve=False)
    assert result.verdicts.tolist() == np.where(expected, "verified", "violated").tolist()
    assert len(set(expected)) == 2 and not (result.counterexamples % 1 > 0).any()


@pytest.mark.parametrize("backend", ["auto", *SOLVERS])
def test_finds_a_narrow_spike_that_no_gradient_points_to(backend):
    spike = (
        ("Gemm", [[1.0] * 3], [-0.699, -0.7, -0.701]),
        ("Relu",),
        ("Gemm", [[0, 2e3], [0, -4e3], [0, 2e3]], [1.0, 0]),
    )
    result = bw.verify_boxes(chain([1, 1], *spike), [[0], [0]], [[1], [0.6994]], [0, 0], backend=backend)
    assert result.verdicts.tolist() == ["violated", "verified"]


@pytest.mark.parametrize("backend", ["auto", *SOLVERS])
def test_a_flip_that_only_rounding_causes_is_not_verified(backend):
    # Over the reals class 0 scores x + 0.4, and class 1 x + 0.2. In float32, class 0 loses its fraction.
    big = 2.0**23
    steps = ("Gemm", [[1.0, 1.0]], [big, 0]), ("Relu",), ("Add", [-big, 0]), ("Add", [0.4, 0.2])
    proto = chain([1, 1], *steps)
    assert run(proto, np.array([[1.0], [1.4]])).argmax(axis=1).tolist() == [0, 1]
    result = bw.verify_boxes(proto, [[0.5]], [[1.45]], [0], backend=backend)
    assert result.verdicts[0] == "violated" or "rounding" in result.reasons[0]


@pytest.mark.parametrize("backend", ["auto", *SOLVERS])
@pytest.mark.parametrize("target", [None, 2])
def test_distances_bracket_a_fine_grid(backend, target):
    estimator, X = perceptron(0, width=2)
    grid = np.stack(np.meshgrid(*[np.linspace(-2, 2, 401)] * 2), axis=-1).reshape(-1, 2)
    rows, labels = X[:5], estimator.predict(grid)
    result = bw.minimal_adversarial(estimator, rows, target=target, clip=(-2, 2), backend=backend)
    assert set(result.statuses) == {"minimal"}
    assert (result.lower >= 0.99 * result.upper).all()
    for row, label, low, high in zip(rows, result.labels, result.lower, result.upper, strict=True):
        nearest = (
            np.abs(grid[labels != label if target is None else labels == target] - row).max(axis=1).min()
        )
        assert low <= nearest and high <= (nearest + 1e-9) / 0.99
    assert np.abs(result.examples - rows).max(axis=1) == pytest.approx(result.upper)
    assert estimator.predict(result.examples).tolist() == result.example_labels.tolist()


def test_no_flip_within_the_clip_and_no_other_norm():
    proto = chain([1, 1], ("Gemm", [[0.0, 1.0]], [2.0, 0]))
    assert bw.minimal_adversarial(proto, [[0.5]], clip=(0, 1)).statuses[0] == "no flip"
    free = bw.minimal_adversarial(proto, [[0.5]], tolerance=1e-4)
    assert 1.4998 < free.lower[0] <= 1.5 < free.upper[0] < 1.5002
    with pytest.raises(bw.InputError, match="L-infinity"):
        bw.minimal_adversarial(proto, [[0.5]], norm=2)


@pytest.mark.parametrize("backend", ["auto", *SOLVERS])
def test_score_ranges_hold_every_sample_and_are_reached(backend):
    proto, rows, _ = tiny("MaxPool", 0)
    lower, upper = rows[:2] - 0.15, rows[:2] + 0.15
    ranges, outer = (
        bw.score_ranges(proto, lower, upper, **o) for o in ({"backend": backend}, {"exact": False})
    )
    assert ranges.exact.all() and ranges.score_name == "raw score"
    for row in range(2):
        scores = run(proto, samples(lower[row], upper[row]))
        assert ((ranges.lower[row] <= scores) & (scores <= ranges.upper[row])).all()
    assert run(proto, ranges.highest_inputs(1))[:, 1] == pytest.approx(ranges.upper[:, 1], abs=2e-3)
    assert run(proto, ranges.lowest_inputs(2))[:, 2] == pytest.approx(ranges.lower[:, 2], abs=2e-3)
    assert (outer.lower <= ranges.reached_lower).all() and (outer.upper >= ranges.reached_upper).all()


def test_images_keep_their_shape_and_limits_are_named():
    model, images = bw.load_model(convnet()), np.random.default_rng(0).random((3, 1, 4, 4))
    assert (
        bw.verify(model, images, epsilon=1, cross_check=True, n_jobs=2).counterexamples.shape == images.shape
    )
    assert set(bw.verify(model, images, epsilon=0.5, timeout=1e-9).reasons) == {"time limit"}
    assert len(bw.verify(model, images[:0], epsilon=1)) == 0
    constant = chain([1, 1], ("Gemm", [[1e3, 1e3]], [1e9, 0]))
    assert "clip" in bw.verify(constant, [[0.0]], epsilon=np.inf).reasons[0]
    with pytest.raises(bw.InputError, match="for trees"):
        bw.verify(model, images, epsilon=1, backend="box")
    with pytest.raises(bw.InputError, match="missing"):
        bw.verify(model, images * np.nan, epsilon=1)


def test_exported_files_have_the_verdicts_answer(tmp_path):
    estimator, X = perceptron(0, 2)
    verdicts = bw.verify(estimator, X[:10], epsilon=0.5).verdicts
    assert len(set(verdicts)) == 2
    for row, verdict in enumerate(verdicts):
        for name, text in row_files(
            Question.of_stability(region_around(estimator, X, None, 0.5, {})), row, ["lp", "smt2"]
        ):
            (tmp_path / name).write_text(text)
            assert is_feasible(str(tmp_path / name)) == (verdict == "violated")


@pytest.mark.parametrize("backend", ["auto", *SOLVERS])
def test_gates_that_only_rounding_leaves_open_do_not_upset_a_solver(backend):
    mlp, _ = perceptron(0, 2, width=1)
    middle = [[-1, -2, 2, -1, -1, 0, 0], [1, -1, 1, 0, 1, 0, 1], [0, -3, 0, 0, 0, -1, 0]]
    mlp.coefs_ = [
        np.array(weights, float) for weights in ([[1, 1, 0]], middle, [[0], [0], [1], [0], [1], [1], [1]])
    ]
    mlp.intercepts_ = [np.array(bias, float) for bias in ([1, 1, -1], [1, 0, -2, 1, 0, 1, 0], [-6.9996])]
    assert mlp.predict([[0.0], [1.0]]).tolist() == [0, 1]
    assert bw.verify(mlp, [[0.0]], epsilon=1, backend=backend).verdicts[0] == "violated"


def test_an_overflow_between_two_linear_steps_is_not_verified():
    proto = chain([1, 1], ("Mul", 1e30), ("Gemm", [[0, -1e-30]], [0, 1e10]))
    assert run(proto, np.array([[0.0], [1e9]])).argmax(axis=1).tolist() == [1, 0]
    assert bw.verify(proto, [[0.0]], epsilon=1e9).verdicts[0] != "verified"


def test_a_network_that_changed_after_loading_is_caught():
    mlp, X = perceptron()
    model = bw.load_model(mlp)
    mlp.intercepts_[-1][0] += 0.01
    with pytest.raises(bw.ModelError, match="load it again"):
        bw.verify(model, X, epsilon=0.1)


@pytest.mark.parametrize("backend", ["highs", "cbc"])
@pytest.mark.parametrize("seed", range(4))
def test_a_planted_flip_in_a_badly_conditioned_network_is_never_verified(backend, seed):
    """Neurons that barely cross zero, in boxes up to ten million wide."""
    random, (mlp, _) = np.random.default_rng(seed), perceptron(0, 2)
    for _ in range(20):
        width = 10.0 ** random.integers(0, 8)
        mlp.coefs_ = [random.normal(size=weights.shape) for weights in mlp.coefs_]
        edge = width * np.abs(mlp.coefs_[0]).sum(axis=0) * (1 - 10.0 ** random.integers(-12, 0, 6))
        mlp.intercepts_ = [random.choice([-1, 0, 1], 6) * edge, random.normal(size=5), np.zeros(1)]
        lower, upper = np.full(3, -width), np.full(3, width)
        scores = bw.load_model(mlp).sums(samples(lower, upper))
        mlp.intercepts_[-1] += (1 + np.ptp(scores)) * 10.0 ** random.integers(-6, 0) - scores.max()
        assert mlp.predict(samples(lower, upper)).max() == 1
        assert (
            bw.verify_boxes(mlp, [lower], [upper], [0], backend=backend, presolve=False).verdicts[0]
            != "verified"
        )


def test_an_exported_legend_gives_each_variables_real_unit():
    rows = region_around(perceptron(0, 2)[0], np.zeros((1, 3)), None, [2, 3, 4000], {"integer": [1, 2]})
    _, text = next(row_files(Question.of_stability(rows), 0, ["lp"]))
    for index, (low, unit, top) in enumerate([(-2.0, 4.0, 1), (-3.0, 1.0, 6), (-4000.0, 8000.0, 1)]):
        assert f"column {index} is {low} + {unit} * x{index}" in text
        assert f" 0 <= x{index} <= {top}\n" in text
