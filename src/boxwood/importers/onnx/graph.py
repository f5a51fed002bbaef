"""Tells an ONNX tree ensemble from a network."""

from pathlib import Path
from typing import Any

from boxwood.destinations import also_read
from boxwood.importers.hints import Hints
from boxwood.importers.onnx.network import import_network
from boxwood.importers.onnx.runtime import onnx
from boxwood.importers.onnx.trees import import_trees
from boxwood.model.model import Model


def read_onnx(path: Path, hints: Hints) -> Model:
    proto = onnx.load(path, format="protobuf", load_external_data=False)
    entries = (entry for tensor in proto.graph.initializer for entry in tensor.external_data)
    also_read({path.parent / entry.value for entry in entries if entry.key == "location"})
    onnx.load_external_data_for_model(proto, str(path.absolute().parent))
    return import_onnx(proto, hints)


def import_onnx(proto: Any, hints: Hints) -> Model:
    has_trees = any(node.op_type.startswith("TreeEnsemble") for node in proto.graph.node)
    return import_trees(proto) if has_trees else import_network(proto, hints)
