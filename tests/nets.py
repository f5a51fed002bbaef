"""Tiny networks: fitted perceptrons, and ONNX chains made by hand."""

import warnings

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from sklearn.datasets import load_sample_images
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from zoo import numeric_data


def perceptron(seed=0, n_classes=3, dtype=np.float64, before=lambda mlp: mlp, width=3):
    X, y = numeric_data(seed, n_classes)
    mlp = MLPClassifier((6, 5), max_iter=60, learning_rate_init=0.03, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return before(mlp).fit(X[:, :width].astype(dtype), y), X[:, :width]


def chain(shape, *operators, opset=17):
    """Each operator is (name, operands..., attributes). The previous result goes first, or at `...`.

    An operand such as "t2" is the result of that earlier operator, and "input" is the input.
    """
    nodes, constants, current = [], [], "input"
    for index, (name, *operands) in enumerate(operators):
        attributes = operands.pop() if operands and isinstance(operands[-1], dict) else {}
        is_placed = any(operand is ... or isinstance(operand, str) for operand in operands)
        inputs = []
        for operand in operands if is_placed else [..., *operands]:
            if operand is ... or operand is None or isinstance(operand, str):
                inputs.append(current if operand is ... else operand or "")
                continue
            array = np.asarray(operand)
            array = array.astype(np.float32) if array.dtype.kind == "f" else array
            constants.append(numpy_helper.from_array(array, f"c{len(constants)}"))
            inputs.append(constants[-1].name)
        others = [f"t{index}.{place}" for place in range(1, attributes.pop("outputs", 1))]
        nodes.append(helper.make_node(name, inputs, [current := f"t{index}", *others], **attributes))
    source = helper.make_tensor_value_info("input", TensorProto.FLOAT, shape)
    graph = helper.make_graph(
        nodes, "chain", [source], [helper.make_empty_tensor_value_info(current)], constants
    )
    return helper.make_model(graph, opset_imports=[helper.make_opsetid("", opset)], ir_version=8)


def run(proto, rows):
    """ONNX Runtime's outputs, without Boxwood."""
    import onnxruntime

    session = onnxruntime.InferenceSession(proto.SerializeToString())
    shape = [size if isinstance(size, int) else 1 for size in session.get_inputs()[0].shape]
    return np.array(
        [session.run(None, {"input": row.reshape(shape)})[0].ravel() for row in rows.astype(np.float32)]
    )


def convnet(seed=0, pool="MaxPool"):
    normal = np.random.default_rng(seed).normal
    return chain(
        ["batch", 1, 4, 4],
        ("Conv", normal(size=(2, 1, 2, 2)), normal(size=2) / 4),
        ("Relu",),
        (pool, {"kernel_shape": [2, 2]}),
        ("Flatten",),
        ("Gemm", normal(size=(8, 4)) / 2, normal(size=4)),
        ("Relu",),
        ("Gemm", normal(size=(4, 3)), normal(size=3) / 4),
    )


def residual(seed=0):
    normal = np.random.default_rng(seed).normal
    return chain(
        [1, 16],
        *(("Gemm", normal(size=(16, 4)) / 3, normal(size=4)), ("LeakyRelu", {"alpha": 0.1})),
        *(("Gemm", normal(size=(4, 4))), ("Clip", 0.0, 1.5), ("Add", ..., "t1"), ("Relu",)),
        *(("Concat", ..., "t0", {"axis": 1}), ("Gemm", normal(size=(8, 3)) / 2)),
    )


def resnet_body(channels=8, seed=0):
    """The operators of two residual blocks on 32 x 32 colour images, with random filters."""
    random = np.random.default_rng(seed)

    def conv(source, n_out, n_in, size=3, stride=1):
        filters = random.normal(size=(n_out, n_in, size, size)) / np.sqrt(n_in * size**2)
        attributes = {"pads": [size // 2] * 4, "strides": [stride] * 2}
        return "Conv", source, filters, random.normal(size=n_out) / 4, attributes

    wide = 2 * channels
    return [
        *(("Sub", 0.5), ("Div", 0.25), conv(..., channels, 3, stride=2), ("Relu",)),
        *(conv(..., wide, channels, stride=2), ("Relu",), conv(..., wide, wide)),
        *(conv("t3", wide, channels, size=1, stride=2), ("Add", "t6", "t7"), ("Relu",)),
        *(
            conv(..., wide, wide),
            ("Relu",),
            conv(..., wide, wide),
            ("Add", ..., "t9"),
            ("Relu",),
            ("Flatten",),
        ),
    ]


def residual_classifier(n_images=600, channels=8):
    """Tells the halves of scikit-learn's two photographs apart. Also gives 100 images that it never saw."""
    photos, random = load_sample_images().images, np.random.default_rng(0)
    labels, corners = random.integers(4, size=n_images), random.integers(0, (181, 608), (n_images, 2))
    patches = [
        photos[k // 2][213 * (k % 2) + y :, x:][:32, :32] for k, (y, x) in zip(labels, corners, strict=True)
    ]
    images, body = np.array(patches).transpose(0, 3, 1, 2) / 255, resnet_body(channels)
    features = run(chain([1, 3, 32, 32], *body), images[100:])
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        head = MLPClassifier((32,), alpha=1.0, max_iter=60, random_state=0).fit(features, labels[100:])
    (first, last), (first_bias, last_bias) = head.coefs_, head.intercepts_
    proto = chain([1, 3, 32, 32], *body, ("Gemm", first, first_bias), ("Relu",), ("Gemm", last, last_bias))
    return proto, images[:100], labels[:100]
