"""Finds inputs of a domain that break one property, be it of one model or of a pair."""

import numpy as np

from boxwood.arrays import Array, Bools, Floats
from boxwood.backends.base import Answer
from boxwood.model.pair import Pair
from boxwood.query.box import Box
from boxwood.region.region import Block
from boxwood.search.attempt import Attempt
from boxwood.search.pairs.properties import PairProperty
from boxwood.search.pairs.searcher import PairSearcher
from boxwood.search.properties import Property
from boxwood.search.searcher import Searcher
from boxwood.search.terms.pairs import TermPairSearcher
from boxwood.tasks.example_job import outcomes_and_goals

FIRST_ROW = np.zeros(1, np.intp)


class Breaches:
    """The block has one row, whose box is the domain."""

    def __init__(self, searcher: Searcher, asked: Property, block: Block) -> None:
        self.searcher, self.asked, self.block = searcher, asked, block
        self._unconfirmed: list[Floats] | None = None
        if not isinstance(asked, PairProperty):
            self._goals = outcomes_and_goals(asked, block, searcher)[1]
            self.goal = searcher.with_doubt(self._goals.of_row(0, self._outcome_at), 0)

    def find(self, box: Box, attempt: Attempt) -> Answer:
        if isinstance(self.asked, PairProperty):
            assert isinstance(self.searcher, PairSearcher | TermPairSearcher)
            return self.searcher.breaking(box, self.asked, attempt)
        return self.searcher.find(box, self.goal, attempt)

    def input_at(self, point: Array) -> Floats:
        return np.asarray(self.searcher.inputs(point[None], FIRST_ROW, nearest=False)[0])

    def are_at(self, inputs: Floats) -> Bools:
        """Say, by Boxwood's own evaluator, which encoded inputs lie in the domain and break the property."""
        asked, model = self.asked, self.asked.model
        is_broken = self.block.contains(np.zeros(len(inputs), np.intp), inputs)
        if not len(inputs := inputs[is_broken]):
            return is_broken
        if isinstance(asked, PairProperty):
            is_broken[is_broken] = are_broken_on_every_platform(asked.model, asked, inputs)
        else:
            sums = model.sums(inputs)
            is_broken[is_broken] = self._goals.are_met(
                0, asked.score.values(sums) if asked.score else model.labels_of(sums)
            )
        return is_broken

    def are_confirmed(self, inputs: Floats) -> Bools:
        """Say which of them break it on the user's own models."""
        outcomes = self.asked.judge(inputs, self.block.unseen)
        return outcomes == 1 if isinstance(self.asked, PairProperty) else self._goals.are_met(0, outcomes)

    def replay_later(self) -> None:
        """Take the mirror's word for a breach until `replay_now`. Only the model may rule a point out."""
        self._unconfirmed = []

    def replay_now(self) -> bool:
        """Say whether the user's own model confirms every breach that was found meanwhile."""
        inputs, self._unconfirmed = self._unconfirmed, None
        return not inputs or bool(self.are_confirmed(np.array(inputs)).all())

    def _outcome_at(self, point: Array) -> object:
        if self._unconfirmed is not None:
            mirrored = self.searcher.outcomes(point[None])[0].item()
            if self.goal.is_met_by(mirrored) and not self.goal.is_unsure_at(point):
                self._unconfirmed.append(self.input_at(point))
                return mirrored
        return self.asked.judge(self.input_at(point)[None], self.block.unseen).item()


def are_broken_on_every_platform(pair: Pair, asked: PairProperty, rows: Floats) -> Bools:
    sums = pair.possible_sums(rows)
    if any(side.model.library is None for side in pair.sides):
        return np.asarray(asked.possible_verdicts(sums).all(axis=0))
    return asked.is_broken(*(side.sums(sums[0]) for side in pair.sides))
