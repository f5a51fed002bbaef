import pickle
import warnings

import numpy as np
import onnx
import pandas as pd
import pytest
import skops.io
from nets import chain, convnet, perceptron, residual, run
from scipy import sparse
from skl2onnx import to_onnx
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler
from zoo import numeric_data

import boxwood as bw

RANDOM = np.random.default_rng(0)
IMAGE = ["batch", 4, 5, 6]


def w(*shape):
    return RANDOM.normal(size=shape)


CHAINS = {
    "gemm": chain([1, 4], ("Gemm", w(3, 4), w(3), {"transB": 1, "alpha": 0.5, "beta": 2.0})),
    "gemm, transposed input": chain([1, 4], ("Transpose",), ("Gemm", w(4, 3), {"transA": 1})),
    "matmul": chain([1, 2, 4], ("MatMul", w(4, 3)), ("Relu",), ("MatMul", w(5, 2), ...), ("Flatten",)),
    "no batch": chain([4], ("MatMul", w(4, 3)), ("Relu",), ("MatMul", w(2, 3), ...), ("Softmax",)),
    "arithmetic": chain(
        IMAGE, ("Sub", w(4, 1, 1)), ("Div", w(6)), ("Sub", w(1), ...), ("Mul", w(5, 1), ...), ("Add", 1.5)
    ),
    "broadcast": chain([1, 3], ("Add", w(2, 1)), ("Relu",), ("Relu",)),
    "conv": chain(IMAGE, ("Conv", w(3, 4, 2, 3), w(3), {"strides": [2, 1], "pads": [1, 0, 0, 2]})),
    "conv in groups": chain(IMAGE, ("Conv", w(6, 2, 2, 2), {"group": 2, "dilations": [2, 1]})),
    "conv, same upper": chain(IMAGE, ("Conv", w(2, 4, 2, 3), {"auto_pad": "SAME_UPPER", "strides": [2, 2]})),
    "conv, same lower": chain(IMAGE, ("Conv", w(2, 4, 2, 3), {"auto_pad": "SAME_LOWER", "strides": [2, 2]})),
    **{
        f"strided 1 by 1 conv, {mode}": chain(
            IMAGE, ("Conv", w(2, 4, 1, 1), {"auto_pad": mode, "strides": [2, 2]})
        )
        for mode in ("SAME_UPPER", "SAME_LOWER", "VALID")
    },
    "conv on a line": chain([1, 2, 7], ("Conv", w(3, 2, 3)), ("MaxPool", {"kernel_shape": [2]})),
    "batch norm": chain(IMAGE, ("Conv", w(2, 4, 1, 1)), ("BatchNormalization", w(2), w(2), w(2), w(2) ** 2)),
    "max pool": chain(IMAGE, ("MaxPool", {"kernel_shape": [3, 2], "pads": [1, 1, 1, 0], "strides": [2, 2]})),
    "zeros before a max pool": chain(
        IMAGE, ("Pad", [0, 0, 1, 1, 0, 0, 1, 0]), ("MaxPool", {"kernel_shape": [2, 2]})
    ),
    "two max pools": chain(
        IMAGE, *[("MaxPool", {"kernel_shape": [2, 2], "pads": [1, 0, 0, 0]}), ("Relu",)] * 2
    ),
    "average pool": chain(IMAGE, ("AveragePool", {"kernel_shape": [3, 3], "pads": [1] * 4})),
    "average of pads": chain(
        IMAGE, ("AveragePool", {"kernel_shape": [3, 3], "pads": [1] * 4, "count_include_pad": 1})
    ),
    "pad with a value": chain(IMAGE, ("Pad", [0, 0, 1, -1, 0, 0, 0, 2], 2.5)),
    "reflect": chain(IMAGE, ("Pad", [0, 0, 1, 1, 0, 0, 1, 1], {"mode": "reflect"}), ("Conv", w(1, 4, 3, 3))),
    "old pad": chain(IMAGE, ("Pad", {"pads": [0, 0, 1, 1, 0, 0, 1, 0], "value": 1.0}), opset=9),
    "shapes": chain(
        IMAGE,
        ("Transpose", {"perm": [0, 3, 1, 2]}),
        ("Reshape", [0, 6, -1]),
        ("Unsqueeze", [0, -1]),
        ("Squeeze", [1]),
    ),
    "old shapes": chain([1, 3], ("Unsqueeze", {"axes": [2]}), ("Softmax",), opset=9),
    "convnet": convnet(),
    "no change": chain(
        [1, 3], ("Identity",), ("Dropout", 0.5, False), ("Cast", {"to": 11}), ("Cast", {"to": 1})
    ),
    "view by its own size": chain(
        IMAGE,
        *(("Relu",), ("Shape",), ("Gather", 0), ("Unsqueeze", [0]), ("Concat", ..., [-1], {"axis": 0})),
        ("Reshape", "t0", ...),
    ),
    "global pools": chain(IMAGE, ("GlobalAveragePool",), ("GlobalMaxPool", "input"), ("Sub", "t0", "t1")),
    "reductions": chain(
        IMAGE,
        ("ReduceMax", {"axes": [-1]}),
        ("ReduceSum", [1], {"keepdims": 0}),
        ("ReduceMean", {"axes": [2]}),
    ),
    "leaky": chain(IMAGE, ("LeakyRelu",), ("LeakyRelu", {"alpha": -1.5}), ("PRelu", w(4, 1, 1)), ("Neg",)),
    "clips": chain(IMAGE, ("Clip", -1.0, 0.5), ("Clip", None, 0.25), ("Clip", -0.5), ("Clip", 0.0, 0.125)),
    "crossed clip": chain([1, 3], ("Clip", 1.0, -1.0)),
    "old clip": chain([1, 3], ("Clip", {"max": 0.25}), opset=9),
    "extremes": chain(
        [1, 4], ("Mul", w(4)), ("Max", ..., "input", np.zeros((2, 1))), ("Min", ..., "t0", w(4))
    ),
    "slices": chain(
        IMAGE,
        ("Slice", [-1, 1], [-99, 99], [3, 1], [-2, 1]),
        ("Split", {"axis": 1, "outputs": 2, "num_outputs": 2}),
        ("Gather", "t1.1", [[-1, 0]], {"axis": 2}),
        opset=18,
    ),
    "a value twice": chain([1, 3], ("Relu",), ("Add", ..., ...), ("Sum", ..., "input", w(3), w(1))),
    "padded parts": chain(
        [1, 3],
        ("Pad", [0, 1, 0, 0]),
        ("Relu", "input"),
        ("Concat", "t0", w(1, 2), ..., {"axis": -1}),
        ("Relu",),
    ),
    "repeats": chain([1, 1, 3], ("Expand", [2, 1]), ("Tile", [1, 2, 2]), ("Relu",)),
    "a sigmoid's one column": chain([1, 3], ("Gemm", w(3, 1)), ("Sigmoid",), ("Gather", 0, {"axis": 1})),
    "matmul by vectors": chain([1, 2, 4], ("MatMul", w(4)), ("Transpose",), ("MatMul", w(2), ...)),
    "matmul by stacks": chain([1, 3], ("MatMul", w(2, 3, 4)), ("MatMul", w(2, 5, 1), ...)),
    "gemm of weights first": chain([1, 3], ("Gemm", w(3, 2), ..., w(1), {"transA": 1, "transB": 1})),
    "gemm with a skip": chain([1, 3], ("Relu",), ("Gemm", ..., w(3, 3), "input", {"beta": -2.0})),
    "gemm of constants": chain([1, 3], ("Gemm", w(2, 4), w(4, 3), ..., {"alpha": 2.0, "beta": 0.5})),
    "minus infinity before a max pool": chain(
        [1, 1, 2, 2], ("Pad", [0, 0, 1, 1, 0, 0, 1, 0], -np.inf), ("MaxPool", {"kernel_shape": [2, 2]})
    ),
    "reversed to an open end": chain([1, 3], ("Slice", [-1], [2**63 - 1], [1], [-1])),
    "joined and cut again and again": chain(
        [1, 2], *[("Concat", ..., ..., {"axis": 1}), ("Slice", [1], [3], [1])] * 41
    ),
    "residual": residual(),
    "log softmax": chain([1, 3], ("Gemm", w(3, 3)), ("LogSoftmax",), ("Identity",)),
    "sigmoids": chain([1, 3], ("Gemm", w(3, 3)), ("Sigmoid",), ("Flatten",)),
}


@pytest.mark.parametrize("proto", CHAINS.values(), ids=CHAINS)
def test_each_operator_is_onnx_runtimes_to_within_the_stated_rounding(proto):
    model = pickle.loads(pickle.dumps(bw.load_model(proto)))
    rows = np.random.default_rng(1).normal(size=(4, len(model.columns)))
    theirs = run(proto, rows)
    theirs = np.exp(theirs) if any(node.op_type == "LogSoftmax" for node in proto.graph.node) else theirs
    assert model.link.probabilities(model.sums(rows)) == pytest.approx(theirs, rel=1e-4, abs=1e-4)
    if model.link.squash == "none":
        ranges = bw.score_ranges(model, rows, rows, exact=False)
        assert ((ranges.lower <= theirs) & (theirs <= ranges.upper)).all()
        assert (ranges.upper - ranges.lower < 1e-2).all()


def random_graph(random):
    """Each operator reads any of the values before it, all of which have four elements."""
    operators, names = [], ["input"]
    for _ in range(random.integers(2, 9)):
        a, b = map(str, random.choice(names, 2))
        choices = [
            [("Gemm", a, random.normal(size=(4, 4)) / 2, random.normal(size=4))],
            [("Relu", a)],
            [("LeakyRelu", a, {"alpha": 0.2})],
            [("Clip", a, -0.3, 0.6)],
            [(str(random.choice(["Add", "Sub", "Max", "Min"])), a, b)],
            [("Concat", a, b, {"axis": 1}), ("Gemm", random.normal(size=(8, 4)) / 3)],
        ]
        operators += choices[random.integers(len(choices))]
        names.append(f"t{len(operators) - 1}")
    return chain([1, 4], *operators, ("Sum", *names[-3:]), ("Gemm", random.normal(size=(4, 3))))


@pytest.mark.parametrize("seed", range(30))
def test_a_random_graphs_ranges_hold_every_sample(seed):
    proto, random = random_graph(np.random.default_rng(seed)), np.random.default_rng(seed)
    lower, shares = random.normal(size=4), random.random((400, 4))
    ranges = bw.score_ranges(proto, [lower], [lower + 0.7])
    scores = run(proto, lower + 0.7 * np.vstack([shares, shares.round()]))
    assert ((ranges.lower <= scores) & (scores <= ranges.upper)).all()
    assert run(proto, ranges.highest_inputs(0))[0, 0] == pytest.approx(ranges.upper[0, 0], abs=5e-3)


@pytest.mark.parametrize("zipmap", [True, False])
@pytest.mark.parametrize("names", [[7, 3], ["yes", "no"], ["c", "a", "b"]])
def test_skl2onnx_labels(names, zipmap):
    X, y = numeric_data(0, len(names))
    X, mlp = X[:, :3].astype(np.float32), MLPClassifier((5,), solver="lbfgs", max_iter=15, random_state=0)
    with warnings.catch_warnings(action="ignore"):
        pipeline = make_pipeline(StandardScaler(), mlp).fit(X, np.array(names)[y])
    proto = to_onnx(pipeline, X[:1], options={id(mlp): {"zipmap": zipmap}})
    result, source = (
        bw.verify(model, X[:20], np.array(names)[y[:20]], epsilon=0.3) for model in (proto, pipeline)
    )
    assert result.verdicts.tolist() == source.verdicts.tolist()
    assert result.predictions.tolist() == source.predictions.tolist()
    assert len(set(result.verdicts)) == 2


@pytest.mark.parametrize(
    ("end", "threshold", "cut"), [([("Sigmoid",)], None, 0), ([("Sigmoid",)], 0.2, -1.386), ([], 0.8, 1.386)]
)
def test_one_output_as_a_classifier(end, threshold, cut):
    model = bw.load_model(chain([1, 1], ("Gemm", [[1.0]]), ("Squeeze", [1]), *end), threshold=threshold)
    result = bw.verify(model, cut + np.array([[-0.2], [-0.05], [0.05], [0.2]]), [0, 0, 1, 1], epsilon=0.1)
    assert result.verdicts.tolist() == ["verified", "violated", "violated", "verified"]
    assert result.predictions.tolist() == [0, 0, 1, 1]


def test_a_logit_is_not_taken_for_one_unasked():
    with pytest.raises(bw.BoxwoodError, match="--threshold"):
        bw.verify(chain([1, 1], ("Gemm", [[1.0]])), [[0.0]], [0], epsilon=0.1)


@pytest.mark.parametrize("sign", [1, -1])
def test_sigmoids_that_saturate_are_not_verified(sign):
    # Class 1 always scores 1 more than class 0, but both round to the same probability.
    proto = chain([1, 1], ("Gemm", [[1.0, 1.0]], [0, 1.0]), ("Sigmoid",))
    assert run(proto, np.array([[0.0], [sign * 200.0]])).argmax(axis=1).tolist() == [1, 0]
    far = bw.verify_boxes(proto, [[min(0, sign * 200)]], [[max(0, sign * 200)]], [1], unperturbed=[[0]])
    assert far.verdicts[0] != "verified"
    assert bw.verify(proto, [[0.0]], epsilon=5).verdicts[0] == "verified"


def test_convolutions_stay_sparse():
    model = bw.load_model(
        chain([1, 1, 28, 28], ("Conv", w(8, 1, 3, 3)), ("Relu",), ("Conv", w(4, 8, 3, 3)), ("Relu",))
    )
    assert all(sparse.issparse(layer.weights) for layer in model.network.layers)


@pytest.mark.parametrize(
    "scaler", [StandardScaler(), RobustScaler(), MaxAbsScaler(), MinMaxScaler(), "passthrough"]
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_perceptron_after_a_scaler_from_a_file(scaler, n_classes, tmp_path):
    estimator, X = perceptron(0, n_classes, before=lambda mlp: make_pipeline(scaler, mlp))
    skops.io.dump(estimator, tmp_path / "model.skops")
    model = bw.load_model(tmp_path / "model.skops")
    assert model.link.probabilities(model.sums(X))[:, -1] == pytest.approx(estimator.predict_proba(X)[:, -1])
    assert model.mirror(X).tolist() == estimator.predict(X).tolist()


def fitted(model, y=(0, 1, 0, 1)):
    return model.fit(np.eye(4), y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: chain([1, 3], ("Tanh",)), "Tanh"),
        (lambda: chain([1, 3], ("Sigmoid",), ("Gemm", w(3, 2))), "Gemm.* Sigmoid .* end"),
        (lambda: chain([1, 3], ("Dropout", 0.5, True)), "training"),
        (lambda: chain([1, 3], ("RandomNormalLike", w(1, 3)), ("Add", "input", ...)), "RandomNormalLike"),
        (lambda: chain([1, 3], ("Cast", {"to": 10}), ("Cast", {"to": 1})), "FLOAT or DOUBLE"),
        (lambda: chain([1, 3], ("ArgMax", {"axis": 1, "select_last_index": 1})), "ArgMax"),
        (lambda: chain([1, 3], ("ArgMax", {"axis": 1}), ("Gather", [5, 6, 5], ...)), "same label"),
        (lambda: chain([1, 3], ("Softmax",), ("Relu",)), "Softmax .* end"),
        (lambda: chain([1, 2, 3], ("Softmax",)), "all of the scores"),
        (lambda: chain([1, 3], ("Div", w(3), ...)), "Div"),
        (lambda: chain([2, 3], ("Relu",)), "batch size"),
        (lambda: chain([1, 3], ("Gemm", w(4, 4))), "cannot run"),
        (lambda: chain([1, 3], ("Add", np.inf)), "not finite"),
        (
            lambda: chain(IMAGE, ("MaxPool", {"kernel_shape": [2, 2], "strides": [2, 2], "ceil_mode": 1})),
            "ceil_mode",
        ),
        (
            lambda: chain([1, 1, 8], ("Conv", w(1, 1, 1), {"strides": [4], "auto_pad": "SAME_UPPER"})),
            "stride",
        ),
        (
            lambda: chain(
                [1, 1, 7], ("MaxPool", {"kernel_shape": [2], "dilations": [2], "auto_pad": "SAME_LOWER"})
            ),
            "dilations",
        ),
        (lambda: chain([1, 1, 2], ("MaxPool", {"kernel_shape": [3], "strides": [4]})), "larger than"),
        (lambda: chain([1, 3], ("Relu",), ("Mul", ..., "input")), "not linear"),
        (lambda: fitted(MLPClassifier(2, "tanh", max_iter=2)), "tanh"),
        (lambda: fitted(MLPClassifier(2, max_iter=2), np.tri(4)), "several outputs"),
        (lambda: fitted(make_pipeline(PCA(2), MLPClassifier(2, max_iter=2))), "PCA"),
    ],
)
def test_what_is_not_mirrored_is_refused_by_name(make, named):
    with pytest.raises(bw.ModelError, match=named):
        bw.load_model(make())


def test_onnx_files(boxwood, tmp_path):
    onnx.save(convnet(), "net.onnx", save_as_external_data=True, size_threshold=0)
    images = np.random.default_rng(0).random((6, 1, 4, 4))
    np.save("images.npy", images)
    pd.DataFrame(images.reshape(6, -1)).to_csv("images.csv", index=False, header=False)
    for command in ("verify --epsilon 0.3", "attack", "compare --epsilon 0.1", "report --epsilon 0.1"):
        finished = boxwood(*command.split(), "net.onnx", "images.npy", "--clip", 0, 1)
        assert finished.returncode in (0, 1) and finished.stdout, finished.stderr
    assert "6 rows" in boxwood("verify", "net.onnx", "images.csv", "--epsilon", 0).stdout
    (tmp_path / "cut.onnx").write_bytes(convnet().SerializeToString()[:200])
    assert "truncated" in boxwood("verify", "cut.onnx", "images.npy", "--epsilon", 0).stderr
