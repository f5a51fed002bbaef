"""A graph's trees and the operators before them, as a model that takes the graph's input columns."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np

from boxwood.arrays import Array
from boxwood.errors import ModelError
from boxwood.importers.onnx.front import Chain, Entry, Front
from boxwood.importers.onnx.inputs import Input, TableRuntime
from boxwood.importers.onnx.runtime import Session, constants_of, with_outputs
from boxwood.importers.sklearn.features import Feature
from boxwood.importers.sklearn.rewritten_trees import trees_on_columns
from boxwood.importers.sklearn.tabulate import tabulate
from boxwood.model.columns import Column
from boxwood.model.steps import Step, edges
from boxwood.model.tree_model import TreeModel


class Pipeline:
    """The part of a graph that gives the value `features`. Making one refuses what is not supported."""

    def __init__(self, proto: Any, inputs: Sequence[Input], features: str) -> None:
        self._inputs, self._proto = inputs, _leading_to(proto, features)
        self._front = Front(proto, inputs, constants_of(proto.graph))
        for node in self._proto.graph.node:
            self._front.follow(node)
        entries = self._front.values.get(features)
        if entries is None or entries.ndim != 2:
            raise ModelError("ONNX trees are supported on a table that is made from the graph's inputs")
        self.entries: list[Entry] = entries[0].tolist()
        for entry in self.entries:
            if not entry.is_tabulated:
                require_float(entry.dtype)
                self._front.measured.add(entry.column)

    def before(self, inner: TreeModel, names: Sequence[str | None]) -> TreeModel:
        """`inner` has a column for each feature."""
        front, columns = self._front, self._columns(names)
        edges_of = cache(edges)
        features = [_feature_of(entry, columns[entry.column], edges_of) for entry in self.entries]
        known_numbers = {
            index: float(Counter(keys).most_common(1)[0][0])
            for index, keys in front.keys.items()
            if columns[index].categories is None
        }
        transform = partial(_transform, TableRuntime(Session(self._proto), self._inputs, columns))
        described, lookups = tabulate(transform, columns, features, inner, known_numbers)
        model = trees_on_columns(inner, transform, described, features, lookups)
        return replace(model, habits=replace(model.habits, reads_gaps_as_text=True))

    def _columns(self, names: Sequence[str | None]) -> list[Column]:
        front, columns = self._front, list[Column]()
        read = {name for node in self._proto.graph.node for name in node.input}
        read.add(self._proto.graph.output[0].name)
        for source in self._inputs:
            for index in source.places:
                column, keys = replace(source.column, name=names[index]), front.keys.get(index, [])
                is_unread = source.name not in read and len(source.places) == 1
                if is_unread or (source.dtype.hasobject and not keys):
                    column = Column(names[index], ignored=True)
                elif source.dtype.hasobject:
                    categories = (*dict.fromkeys(keys), *([None] if "None" in keys else []))
                    column = replace(column, categories=categories, gap_is_category="nan" in keys)
                elif source.dtype.kind == "i" and (integers := front.categories_of(index)):
                    column = Column(names[index], integers, is_whole=True)
                elif keys:
                    column = replace(column, is_also_a_number=True)
                columns.append(column)
        return columns


def require_float(dtype: Any) -> None:
    if dtype != np.float32:
        raise ModelError(
            f"ONNX trees are supported on FLOAT values, not {dtype}; export with FloatTensorType inputs or "
            "float32 columns, or put skl2onnx's CastTransformer before the trees"
        )


def _leading_to(proto: Any, name: str) -> Any:
    """A copy of the model that computes only this value."""
    part, needed, nodes = with_outputs(proto, [name]), {name}, list[Any]()
    for node in reversed(proto.graph.node):
        if needed.intersection(node.output):
            needed.update(filter(None, node.input))
            nodes.append(copy.copy(node))
    del part.graph.node[:]
    part.graph.node.extend(reversed(nodes))
    return part


def _feature_of(entry: Entry, column: Column, edges_of: Any) -> Feature:
    if column.categories is not None:
        return Feature(entry.column, is_encoded=True)
    if entry.is_tabulated:
        breaks = np.unique(np.concatenate([edges_of(chain) for chain in entry.chains]))
        return Feature(entry.column, (Step(breaks=tuple(breaks.tolist())),), is_encoded=True)
    is_only_cast = len(entry.steps) == 1 and not column.is_whole  # the thresholds allow for that
    steps: Chain = () if is_only_cast else entry.steps
    return Feature(entry.column, steps)


def _transform(runtime: TableRuntime, table: Any) -> Array:
    try:
        features = runtime(table)
    except ModelError as error:  # this is how a strict encoder refuses a category
        raise ValueError(str(error)) from error
    require_float(features.dtype)
    return features
