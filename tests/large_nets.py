"""ONNX networks shaped like two of VNN-COMP's, in any size."""

import numpy as np
from onnx import TensorProto, helper, numpy_helper


class _Graph:
    def __init__(self):
        self.nodes, self.weights = [], []

    def add(self, operator, *operands, **attributes):
        names = [operand if isinstance(operand, str) else self._stored(operand) for operand in operands]
        self.nodes.append(helper.make_node(operator, names, [f"v{len(self.nodes)}"], **attributes))
        return self.nodes[-1].output[0]

    def _stored(self, array):
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self.weights.append(numpy_helper.from_array(array, f"w{len(self.weights)}"))
        return self.weights[-1].name

    def model(self, shape):
        source = helper.make_tensor_value_info("x", TensorProto.FLOAT, [1, *shape])
        result = helper.make_tensor_value_info(self.nodes[-1].output[0], TensorProto.FLOAT, None)
        graph = helper.make_graph(self.nodes, "network", [source], [result], self.weights)
        return helper.make_model(graph, opset_imports=[helper.make_opsetid("", 13)], ir_version=8)


def lattice(size, seed=0):
    """As in tllverifybench: the largest of `size` minima of `size` planes, in matrices of mostly zeros."""
    random, graph, width = np.random.default_rng(seed), _Graph(), size * size

    def layer(value, matrix, bias=None):
        bias = np.zeros(matrix.shape[1]) if bias is None else bias
        return graph.add("Add", graph.add("MatMul", value, matrix), bias)

    value = layer("x", random.normal(size=(2, size)), random.normal(size=size))
    value = layer(value, np.eye(size)[:, random.integers(size, size=width)])
    while width > 1:
        sign, half = -1 if width > size else 1, (width + 1) // 2
        pairs = np.eye(half, dtype=np.float32)
        spread = np.kron(pairs, np.float32([[1, -1, 1, -1], [1, -1, -1, 1]]))[:width]
        value = graph.add("Relu", layer(value, spread))
        value, width = layer(value, np.kron(pairs, np.float32([[1], [-1], [sign], [sign]]) / 2)), half
    return graph.model([2])


def detector(channels, side=52, seed=0):
    """As TinyYOLO: residual convolutions, with padded average pools between them and a wide last layer."""
    random, graph = np.random.default_rng(seed), _Graph()

    def convolution(value, before, after, kernel=3, stride=1):
        weights = random.normal(size=(after, before, kernel, kernel)) / kernel / before**0.5
        bias = random.normal(size=after) / 10
        return graph.add("Conv", value, weights, bias, pads=[kernel // 2] * 4, strides=[stride] * 2)

    value, before = graph.add("Relu", convolution("x", 3, channels)), channels
    for after in (channels, 2 * channels):
        value = graph.add("Pad", value, np.array([0, 0, 0, 0, 0, 0, 1, 1]))
        value = graph.add("AveragePool", value, kernel_shape=[2, 2], strides=[2, 2])
        value, before = graph.add("Relu", convolution(value, before, after)), after
        for _ in range(2):
            inner = graph.add("Relu", convolution(value, after, after))
            value = graph.add("Relu", graph.add("Add", value, convolution(inner, after, after)))
    graph.add("Flatten", convolution(value, before, 125, kernel=1))
    return graph.model([3, side, side])
