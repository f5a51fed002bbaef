"""What every job needs for a block of rows. Rows here are positions in the block."""

import threading
from dataclasses import dataclass

import numpy as np

from boxwood.analysis.networks.searcher import NetworkSearcher
from boxwood.analysis.options import Options
from boxwood.analysis.question import Question, require_classifier
from boxwood.analysis.searcher import Attempt, Searcher
from boxwood.analysis.trees.searcher import TreeSearcher
from boxwood.arrays import Array, Floats, Ints
from boxwood.backends.base import Backend, Deadline
from boxwood.model.columns import Unseen
from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.tree_model import TreeModel
from boxwood.query.boxes import Block


@dataclass(frozen=True, eq=False)
class Setting:
    """A question without its rows: all that a worker needs besides a block."""

    model: Model
    integer: frozenset[int]
    unseen: Unseen
    labels: Ints | None
    options: Options

    @classmethod
    def of(cls, question: Question, options: Options) -> "Setting":
        model, boxes = question.model, question.boxes
        options = options.for_networks() if isinstance(model, NetworkModel) else options
        return cls(model, boxes.integer, boxes.table.unseen, question.labels, options)


def searcher_for(model: Model, integer: frozenset[int], block: Block) -> Searcher:
    if isinstance(model, NetworkModel):
        return NetworkSearcher(model, integer, block)
    assert isinstance(model, TreeModel)
    return TreeSearcher(model.ensemble(integer), block)


class BlockWork:
    def __init__(self, setting: Setting, block: Block, cancelled: threading.Event) -> None:
        self.setting, self.block, self.cancelled = setting, block, cancelled
        self.model, self.options = setting.model, setting.options
        self.searcher = searcher_for(setting.model, setting.integer, block)

    def prepare(self) -> None:
        self.options.prepare()
        self.searcher.prepare()

    def inputs(self, points: Array, rows: Ints) -> Floats:
        return self.searcher.inputs(points, rows)


class LabelledWork(BlockWork):
    def __init__(self, setting: Setting, block: Block, cancelled: threading.Event) -> None:
        super().__init__(setting, block, cancelled)
        self.predictions = self.searcher.predictions()
        self.labels = self.predictions if setting.labels is None else setting.labels[block.rows]
        self.rivals = _rivals(self.searcher.sums, self.labels, len(require_classifier(self.model)))

    def attempt(
        self, row: int, backend: Backend, seconds: float, *, trust_mirror: bool, target: int | None = None
    ) -> Attempt:
        def label_at(point: Array) -> int:
            # A success is replayed later, with the others. Only the model itself may rule a point out.
            mirrored = int(self.searcher.labels(point[None])[0])
            if trust_mirror and (mirrored != self.labels[row] if target is None else mirrored == target):
                return mirrored
            return int(self.model.replay(self.inputs(point[None], np.array([row])), self.setting.unseen)[0])

        return Attempt(backend, Deadline(seconds, self.cancelled), label_at, self.options.presolve, target)


def _rivals(sums: Floats, labels: Ints, n_classes: int) -> Ints:
    """Each row's other classes, the most promising first."""
    if n_classes == 2:
        return 1 - labels[:, None]
    behind = -sums.astype(np.float64)
    behind[np.arange(len(labels)), labels] = np.inf
    return np.argsort(behind, axis=1, kind="stable")[:, :-1]
