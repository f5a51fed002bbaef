"""What every job on a tree model needs for a block of rows. Rows here are positions in the block."""

import threading
from dataclasses import dataclass

import numpy as np

from boxwood.analysis.flips import Attempt, FlipSearch
from boxwood.analysis.options import Options
from boxwood.analysis.question import Question
from boxwood.arrays import Floats, Ints
from boxwood.backends.base import Backend, Deadline
from boxwood.errors import ModelError
from boxwood.model.columns import Unseen
from boxwood.model.model import Model
from boxwood.model.tree_model import TreeModel
from boxwood.query.boxes import Block
from boxwood.query.cells import CellBox, plain_inputs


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
        return cls(
            question.model, question.boxes.integer, question.boxes.table.unseen, question.labels, options
        )


class TreeBlock:
    def __init__(self, setting: Setting, block: Block, cancelled: threading.Event) -> None:
        self.setting, self.block, self.cancelled = setting, block, cancelled
        self.model, self.options = setting.model, setting.options
        assert isinstance(setting.model, TreeModel)
        self.ensemble = setting.model.ensemble(setting.integer)
        self.boxes = CellBox.of(self.ensemble, block)
        self.sums = self.ensemble.sums(self.boxes.anchor)

    def inputs(self, points: Ints, rows: Ints) -> Floats:
        return plain_inputs(self.ensemble, points, self.block, rows, self.boxes.anchor)

    def contradiction(self, row: int) -> ModelError:
        return ModelError(
            f"row {self.block.rows[row]}: the {self.model.kind} contradicts Boxwood's reading of it; "
            "if the model has changed, load it again"
        )


class LabelledBlock(TreeBlock):
    def __init__(self, setting: Setting, block: Block, cancelled: threading.Event) -> None:
        super().__init__(setting, block, cancelled)
        self.search = FlipSearch(self.ensemble)
        self.predictions = self.ensemble.scoring.labels(self.sums)
        self.labels = self.predictions if setting.labels is None else setting.labels[block.rows]
        self.rivals = self.search.rivals(self.sums, self.labels)

    def prepare(self) -> None:
        self.options.prepare()
        self.search.pruner.prepare()

    def attempt(
        self, row: int, backend: Backend, seconds: float, *, trust_mirror: bool, target: int | None = None
    ) -> Attempt:
        def label_at(point: Ints) -> int:
            # A success is replayed later, with the others. Only the model itself may rule a point out.
            mirrored = int(self.ensemble.labels(point[None])[0])
            if trust_mirror and (mirrored != self.labels[row] if target is None else mirrored == target):
                return mirrored
            return int(self.model.replay(self.inputs(point[None], np.array([row])), self.setting.unseen)[0])

        return Attempt(backend, Deadline(seconds, self.cancelled), label_at, self.options.presolve, target)
