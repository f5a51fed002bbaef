"""Tells an ONNX tree ensemble from a network."""

from pathlib import Path
from typing import Any

from boxwood.importers.hints import Hints
from boxwood.importers.onnx.network import import_network
from boxwood.importers.onnx.runtime import onnx
from boxwood.importers.onnx.trees import import_trees
from boxwood.model.model import Model


def read_onnx(path: Path, hints: Hints) -> Model:
    return import_onnx(onnx.load(path, format="protobuf"), hints)


def import_onnx(proto: Any, hints: Hints) -> Model:
    has_trees = any(node.op_type.startswith("TreeEnsemble") for node in proto.graph.node)
    return import_trees(proto) if has_trees else import_network(proto, hints)
