"""Tiny networks: fitted perceptrons, and ONNX chains made by hand."""

import warnings

import numpy as np
from onnx import TensorProto, helper, numpy_helper
from sklearn.exceptions import ConvergenceWarning
from sklearn.neural_network import MLPClassifier
from zoo import numeric_data


def perceptron(seed=0, n_classes=3, dtype=np.float64, before=lambda mlp: mlp, width=3):
    X, y = numeric_data(seed, n_classes)
    mlp = MLPClassifier((6, 5), max_iter=60, learning_rate_init=0.03, random_state=seed)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return before(mlp).fit(X[:, :width].astype(dtype), y), X[:, :width]


def chain(shape, *operators, opset=17):
    """Each operator is (name, operands..., attributes). The previous result goes first, or at `...`."""
    nodes, constants, current = [], [], "input"
    for index, (name, *operands) in enumerate(operators):
        attributes = operands.pop() if operands and isinstance(operands[-1], dict) else {}
        inputs = []
        for operand in operands if any(operand is ... for operand in operands) else [..., *operands]:
            if operand is not ...:
                array = np.asarray(operand)
                array = array.astype(np.float32) if array.dtype.kind == "f" else array
                constants.append(numpy_helper.from_array(array, f"c{len(constants)}"))
            inputs.append(current if operand is ... else constants[-1].name)
        nodes.append(helper.make_node(name, inputs, [current := f"t{index}"], **attributes))
    ends = [
        [helper.make_tensor_value_info(n, TensorProto.FLOAT, s)]
        for n, s in (("input", shape), (current, None))
    ]
    graph = helper.make_graph(nodes, "chain", *ends, constants)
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
