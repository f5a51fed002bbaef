"""One output of a model that has several, as `target` picks it."""

import numbers
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

import numpy as np

from boxwood.arrays import Array
from boxwood.errors import InputError, ModelError
from boxwood.importers.hints import Hints
from boxwood.model.model import Library, Model
from boxwood.model.network import Network
from boxwood.model.trees import SourceTree

Imported = TypeVar("Imported", bound=Model)


class SeveralOutputsError(ModelError):
    """A regressor has several outputs, and none was picked."""


@dataclass(frozen=True)
class Output:
    """Cuts each part of a model down to one output. With no `index`, it leaves them as they are."""

    index: int | None = None

    def of(self, values: Array) -> Array:
        """Return its line of an array that has a line for each output."""
        return values if self.index is None else values[[self.index]]

    def trees(self, members: Iterable[SourceTree]) -> list[SourceTree]:
        """Return the trees that add to it, with only its values in their leaves."""
        if self.index is None:
            return list(members)
        return [
            replace(tree, value=tree.value[:, [self.index - tree.output]], output=0)
            for tree in members
            if 0 <= self.index - tree.output < tree.value.shape[1]
        ]

    def network(self, network: Network) -> Network:
        if self.index is None:
            return network
        *hidden, last = network.layers
        return replace(network, layers=(*hidden, last.giving(np.array([self.index]))))

    def library(self, library: Library) -> Library:
        if self.index is None:
            return library
        predict, scores = (
            partial(_call_for_output, call, self.index) for call in (library.predict, library.scores)
        )
        return Library(predict, scores)

    @property
    def stated(self) -> tuple[str, ...]:
        return () if self.index is None else (f"target={self.index}",)

    def finish(self, model: Imported) -> Imported:
        """Make the model's library answer for this output alone, and its results say which that is."""
        library = model.library and self.library(model.library)
        return replace(model, library=library, stated=(*model.stated, *self.stated))


def read_target(target: Any) -> int | None:
    if target is None:
        return None
    if isinstance(target, bool) or not isinstance(target, numbers.Integral) or int(target) < 0:
        raise InputError(
            f"target (--output-index) must be an output's number, counted from 0, not {target!r}"
        )
    return int(target)


def pick_output(count: int, kind: str, hints: Hints, *, classifies: bool = False) -> Output:
    """Pick one of `count` outputs. The scores of one set of classes count as one output."""
    if count == 1:
        return Output()
    if hints.target is None:
        raise (ModelError if classifies else SeveralOutputsError)(
            f"this {kind} has several outputs; pick one, from 0 to {count - 1}, with load_model's target= "
            "(--output-index, or output_index in an audit)"
        )
    if hints.target >= count:
        raise InputError(
            f"target={hints.target} (--output-index) must be from 0 to {count - 1} for this {kind}"
        )
    return Output(hints.target)


def _call_for_output(function: Callable[[Any], Any], index: int, rows: Any) -> Any:
    """A classifier's probabilities come as a list of tables, and all else as a table's columns."""
    found = function(rows)
    return found[index] if isinstance(found, list) else np.asarray(found)[:, index]
