import pickle

import numpy as np
import onnx
import pandas as pd
import pytest
import skops.io
from nets import chain, convnet, perceptron, run
from scipy import sparse
from sklearn.decomposition import PCA
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, MinMaxScaler, RobustScaler, StandardScaler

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
}


@pytest.mark.parametrize("proto", CHAINS.values(), ids=CHAINS)
def test_each_operator_is_onnx_runtimes_to_within_the_stated_rounding(proto):
    model = pickle.loads(pickle.dumps(bw.load_model(proto)))
    rows = np.random.default_rng(1).normal(size=(4, len(model.columns)))
    theirs = run(proto, rows)
    assert model.link.probabilities(model.sums(rows)) == pytest.approx(theirs, rel=1e-4, abs=1e-4)
    if model.link.squash == "none":
        ranges = bw.score_ranges(model, rows, rows, exact=False)
        assert ((ranges.lower <= theirs) & (theirs <= ranges.upper)).all()
        assert (ranges.upper - ranges.lower < 1e-2).all()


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


def branching():
    proto = chain([1, 3], ("Relu",), ("Add", w(3)))
    proto.graph.node[1].input[1] = "input"
    return proto


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("make", "named"),
    [
        (lambda: chain([1, 3], ("Sigmoid",)), "Sigmoid"),
        (lambda: chain([1, 3], ("Softmax",), ("Relu",)), "Softmax .* last"),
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
        (branching, "plain chain"),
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
