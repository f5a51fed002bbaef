"""The extremes of a probability that is no line in the sums, as a committee's is not."""

import numpy as np

from boxwood.arrays import Array
from boxwood.backends.base import Answer
from boxwood.model.score import Score
from boxwood.query.box import Box
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket
from boxwood.search.goals import ScoreBetween
from boxwood.search.searcher import Searcher
from boxwood.search.terms.extremes import Peak

_ROUNDING = 1e-6
"""Of a mean of probabilities in float32."""


def lowest_probability(
    searcher: Searcher, score: Score, n_outputs: int, box: Box, sign: int, attempt: Attempt
) -> Bracket:
    """Return the least value of `sign * score`, which is the searcher's outcome."""

    def outcome_at(point: Array) -> float:
        return float(searcher.outcomes(point[None])[0])

    def find(height: float, attempt: Attempt) -> Answer:
        low, high = (-np.inf, -height) if sign > 0 else (height, np.inf)
        goal = ScoreBetween(score, low, high, n_outputs, np.zeros(1)).of_row(0, outcome_at)
        return searcher.find(box, goal, attempt)

    return Peak(
        float(sign < 0), box.anchor, lambda point: -sign * outcome_at(point), find, _ROUNDING
    ).minimise(attempt)
