"""Minimises anything by decision queries: is there a solution whose value is at most this?"""

import enum
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from boxwood.arrays import Array
from boxwood.backends.base import TIME_LIMIT, Status, capability
from boxwood.search.attempt import Attempt

ROUGH, FINE = 0.05, 1 / 256
"""Precisions: for a first estimate, and for a lower bound once the proof has failed."""
_FINDS_BEFORE_HALVING = 3
_MOST_UNDECIDED = 64
_SHARE_FOR_A_FRESH_PROOF = 0.3


@dataclass
class Bracket:
    """No solution's value is below `lower`, and `point` is one at `upper`."""

    lower: float = 0.0
    upper: float = np.inf
    point: Array | None = None
    reason: str = ""
    """Why it was left open."""

    def joined(self, earlier: "Bracket") -> "Bracket":
        """With the better of each end."""
        best = earlier if earlier.upper < self.upper else self
        return Bracket(max(self.lower, earlier.lower), best.upper, best.point, self.reason)


class Aim(enum.Enum):
    """What to do about a value that stays undecided."""

    EXAMPLE = "look above it"
    OPTIMUM = "stop"
    BOUND = "look below it"


class Minimiser(Bracket, ABC):
    is_incremental = False
    """Whether a lower value only shrinks the query's box or budget."""
    share_for_the_proof, share_for_a_bound = 0.9, 1.0
    """Of the time that is left."""

    @abstractmethod
    def probe(self, value: float, attempt: Attempt) -> Status:
        """Ask for a solution at this value or below, and narrow the bracket by the answer."""

    def just_below(self) -> float:
        """The highest value that counts as better than `upper`."""
        return float(np.nextafter(self.upper, -np.inf)) if self.upper < np.inf else np.inf

    def just_above(self, value: float) -> float:
        """The next value at which the question is another."""
        return float(np.nextafter(value, np.inf))

    def between(self, low: float, high: float, aim: Aim) -> float:
        return low + (high - low) / 2

    def are_close(self, low: float, high: float, precision: float) -> bool:
        return low >= high * (1 - precision)

    def is_solved(self) -> bool:
        return self.lower >= self.upper or self.lower > self.just_below()

    def minimise(self, attempt: Attempt) -> Bracket:
        """Prove that nothing beats the best solution. Failing that, raise `lower` in the time left."""
        # A backend that starts afresh is a general solver, whose time goes further on the easier bounds.
        goes_on = not self.is_incremental or capability(attempt.backend, "incremental")
        proof = attempt.share(self.share_for_the_proof if goes_on else _SHARE_FOR_A_FRESH_PROOF)
        self.narrow(replace(proof, incremental=self.is_incremental), Aim.OPTIMUM)
        if self.point is None:
            self.narrow(proof, Aim.EXAMPLE, ROUGH)
        self.narrow(attempt, Aim.BOUND, FINE)
        if not goes_on:
            self.narrow(attempt, Aim.OPTIMUM)
        reason = "" if self.is_solved() else self.reason
        return Bracket(min(self.lower, self.upper), self.upper, self.point, reason)

    def narrow(
        self,
        attempt: Attempt,
        aim: Aim,
        precision: float = 0.0,
        probe: Callable[[float, Attempt], Status] | None = None,
    ) -> None:
        floor, ceiling, undecided = -np.inf, np.inf, 0
        for step in itertools.count():
            low, high = max(self.lower, floor), min(self.upper, ceiling)
            if self.is_solved() or undecided > _MOST_UNDECIDED or self.are_close(low, high, precision):
                return
            if attempt.deadline.expired():
                self.reason = TIME_LIMIT
                return
            # The best solution is often the optimum, which one proof confirms. But a backend that starts
            # afresh and finds only what is asked for would creep down, so it gets a halving now and then.
            descends = attempt.solver is not None or step < _FINDS_BEFORE_HALVING or step % 2
            value = self.just_below()
            if not (aim is Aim.OPTIMUM and self.point is not None and descends):
                value = min(value, self.between(low, high, aim))
            share = attempt.share(self.share_for_a_bound) if aim is Aim.BOUND else attempt
            if (probe or self.probe)(value, share) is Status.UNKNOWN:
                if aim is Aim.OPTIMUM:
                    return
                floor, ceiling = (self.just_above(value), ceiling) if aim is Aim.EXAMPLE else (floor, value)
                undecided += 1


class ScoreMinimiser(Minimiser):
    """A score has no natural zero, so precision is a share of the first bracket's width."""

    share_for_the_proof, share_for_a_bound = 0.8, 0.5

    def __init__(self, lower: float, upper: float, point: Array) -> None:
        super().__init__(lower, upper, point)
        self.width = upper - lower

    def are_close(self, low: float, high: float, precision: float) -> bool:
        return high - low <= precision * self.width
