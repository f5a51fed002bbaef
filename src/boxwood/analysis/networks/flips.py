"""Looks for another label in one box of a network: by gradient steps, by linear bounds, then by a solver."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from boxwood.analysis.asking import ask
from boxwood.analysis.networks.climb import climb, plain_starts, random_starts
from boxwood.analysis.searcher import Attempt, Finding
from boxwood.arrays import Floats
from boxwood.backends.auto import StagedBackend
from boxwood.backends.base import NEEDS_SEARCH, TIME_LIMIT, Answer, Deadline, Status
from boxwood.model.network_model import NetworkModel
from boxwood.query.network_query import NetworkQuery, Region

GRADIENT, BOUNDS = "gradient", "bounds"
NEAR_TIE = "the margin is so near zero that rounding could decide it"
TOO_WIDE = "the box is so wide that the network may overflow; give it limits with `clip`"

_RANDOM_STARTS = 12
_MOST_NEAR_MISSES = 8


def duel(model: NetworkModel, region: Region, behind: Sequence[int], ahead: Sequence[int]) -> NetworkQuery:
    """One line for each pair of classes, after broadcasting: can `ahead` draw level with `behind`?"""
    of_class = np.eye(model.n_outputs) if model.n_outputs > 1 else np.array([[0.0], [1.0]])
    directions = of_class[list(ahead)] - of_class[list(behind)]
    return NetworkQuery(region, directions, np.full(len(directions), model.tie_band))


class NetworkFlips:
    """For one row. Without a target there is a query for each rival; a target has to beat every class."""

    def __init__(self, model: NetworkModel, label: int, rivals: Sequence[int], attempt: Attempt) -> None:
        self._model, self._label, self._rivals, self._attempt = model, label, rivals, attempt

    def find(self, region: Region, deadline: Deadline) -> Finding:
        attempt, queries = replace(self._attempt, deadline=deadline), self._queries(region)
        if isinstance(attempt.backend, StagedBackend):
            if (finding := self.falsify(region, deadline)).point is not None:
                return finding
            queries = self._left_open(queries, deadline)
            for query in queries:
                if (
                    finding := self._climb(query, random_starts(region, _RANDOM_STARTS), deadline)
                ).point is not None:
                    return finding
            if queries and attempt.backend.solver is None:
                attempt.effort.backend = BOUNDS
                return Finding(Status.UNKNOWN, reason=TIME_LIMIT if deadline.expired() else NEEDS_SEARCH)
        if region.bounds.may_overflow:
            return Finding(Status.UNKNOWN, reason=TOO_WIDE)
        finding = Finding(Status.NONE)
        for query in queries:
            settled = self._settle(query, attempt)
            if settled.status is Status.FOUND:
                return settled
            if settled.status is Status.UNKNOWN:
                finding = settled
        return finding

    def falsify(self, region: Region, deadline: Deadline, start: Floats | None = None) -> Finding:
        """One climb against all the rivals. It can only find."""
        starts = plain_starts(region) if start is None else np.array([start, region.anchor])
        if self._attempt.target is None:
            return self._climb(
                duel(self._model, region, [self._label], self._rivals), starts, deadline, any_line=True
            )
        return self._climb(self._queries(region)[0], starts, deadline)

    def bound(self, region: Region, deadline: Deadline) -> Finding:
        """The tuned bounds alone. They can only prove, and only for `auto`, of which they are a stage."""
        is_staged = isinstance(self._attempt.backend, StagedBackend)
        is_proved = is_staged and not any(
            self._left_open([query], deadline) for query in self._queries(region)
        )
        return Finding(Status.NONE) if is_proved else Finding(Status.UNKNOWN, reason=NEEDS_SEARCH)

    def _queries(self, region: Region) -> list[NetworkQuery]:
        if (target := self._attempt.target) is None:
            return [duel(self._model, region, [self._label], [rival]) for rival in self._rivals]
        others = [other for other in range(max(2, self._model.n_outputs)) if other != target]
        return [duel(self._model, region, others, [target])]

    def _climb(
        self, query: NetworkQuery, starts: Floats, deadline: Deadline, *, any_line: bool = False
    ) -> Finding:
        def solve(deadline: Deadline) -> Answer:
            point, margin = climb(query, starts, deadline, any_line=any_line)
            flips = margin >= 0 and self._attempt.is_goal(point, self._label)
            return Answer(Status.FOUND, point) if flips else Answer(Status.UNKNOWN)

        answer = self._attempt.effort.timed(GRADIENT, solve, deadline)
        return Finding(answer.status, answer.point, query, answer.reason)

    def _left_open(self, queries: list[NetworkQuery], deadline: Deadline) -> list[NetworkQuery]:
        def solve(query: NetworkQuery, deadline: Deadline) -> Answer:
            lines = zip(query.directions, query.constants, strict=True)
            bounds = (query.region.bounds.tuned_highest(d, -c, deadline.expired) + c for d, c in lines)
            return Answer(Status.NONE if any(bound < 0 for bound in bounds) else Status.UNKNOWN)

        effort = self._attempt.effort
        return [
            q for q in queries if effort.timed(BOUNDS, partial(solve, q), deadline).status is not Status.NONE
        ]

    def _settle(self, query: NetworkQuery, attempt: Attempt) -> Finding:
        """A solver's point may owe its margin to the allowance for rounding. If so, ask for more."""
        more = 0.0
        for _ in range(_MOST_NEAR_MISSES):
            answer = ask(
                attempt.backend,
                query.needing(more),
                attempt.deadline,
                attempt.effort,
                presolve=attempt.presolve,
            )
            if answer.point is None:
                if more and answer.status is Status.NONE:
                    break
                return Finding(answer.status, reason=answer.reason)
            point, _ = climb(query, answer.point[None], attempt.deadline)
            if attempt.is_goal(point, self._label):
                return Finding(Status.FOUND, point, query)
            more += 1.5 * max(more - query.margin(answer.point), self._model.tie_band, 1e-300)
        return Finding(Status.UNKNOWN, reason=NEAR_TIE)
