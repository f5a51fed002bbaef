"""Large ONNX networks keep only the connections that add something, or are refused before they are built."""

import numpy as np
import onnxruntime
import pytest
from large_nets import detector, lattice

import boxwood as bw


@pytest.mark.parametrize(("proto", "shape"), [(lattice(8), (1, 2)), (detector(2, side=8), (1, 3, 8, 8))])
def test_they_give_what_onnx_runtime_does(proto, shape):
    row = np.random.default_rng(0).normal(size=shape).astype(np.float32)
    (theirs,) = onnxruntime.InferenceSession(proto.SerializeToString()).run(None, {"x": row})
    np.testing.assert_allclose(bw.load_model(proto).sums(row.reshape(1, -1).astype(float)), theirs, atol=1e-4)


def test_stored_zeros_are_not_kept():
    layers = bw.load_model(lattice(16)).network.layers
    assert sum(layer.weights.size for layer in layers) < 25 * 16**2


def test_too_many_repeated_weights_are_refused():
    with pytest.raises(bw.ModelError, match="100,000,000 connections more than it stores"):
        bw.load_model(detector(40))
