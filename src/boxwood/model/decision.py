"""The rule for the label of a calibrated model or of a committee of models."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from boxwood.arrays import Bools, Floats, Ints
from boxwood.errors import ModelError
from boxwood.model.floats import last_true
from boxwood.model.responses import Response, Scores
from boxwood.model.scoring import NO_OUTPUT, Contest, Link, Scoring

_FAR = 1e30
"""Linear terms may take a sum far beyond the leaves' reach."""


@dataclass(frozen=True, eq=False)
class Decision:
    """The class whose value is highest or, with a `threshold`, `positive` if its value passes that."""

    response: Response
    n_classes: int
    probabilities: Response | None = None
    scores: Response | None = None
    """Its `predict_proba` and `decision_function`, for a wrapper around it."""
    threshold: Any = None
    positive: int = 1
    inclusive: bool = True
    last_wins_ties: bool = False
    resolution: float = 0.0
    """Values that differ at all do so by this much, as counts of votes do."""
    is_exact: bool = True
    """False if the library may round the values otherwise, as in a product of matrices."""

    @property
    def adds_up(self) -> bool:
        """Whether the label follows from one sum, so that the ordinary searches apply."""
        return self.response.only_output is not None

    def labels(self, link: Link, sums: Floats) -> Ints:
        return self.pick(self.response.values(sums))

    def possible_labels(self, link: Link, sums: Floats) -> list[Ints]:
        """Such a model is always an object, which answers for its own platform."""
        return [self.labels(link, sums)]

    def pick(self, values: Floats) -> Ints:
        if self.threshold is not None:
            compare = np.greater_equal if self.inclusive else np.greater
            passes = compare(values[:, self.positive], self.threshold)
            return np.where(passes, self.positive, 1 - self.positive)
        if self.last_wins_ties:
            return np.asarray(self.n_classes - 1 - values[:, ::-1].argmax(axis=1))
        return np.asarray(values.argmax(axis=1))

    def may_displace(self, label: int, rival: int, low: Floats, high: Floats) -> Bools:
        """While the sums are between these. A class against itself needs nothing."""
        if label == rival:
            return np.ones(len(low), dtype=bool)
        least, most = self.response.enclose(low, high)
        best = np.full_like(most, -np.inf)
        best[:, rival], best[:, label] = most[:, rival], least[:, label]
        return np.asarray(self.pick(best) == rival)

    def condition(self, label: int, rival: int) -> tuple[Floats, float]:
        """Weights and a lead: the rival displaces the label only if `values @ weights >= lead`."""
        classes = np.arange(self.n_classes)
        if self.threshold is not None:
            sign = 1.0 if rival == self.positive else -1.0
            return sign * (classes == self.positive), sign * float(self.threshold)
        loses_ties = rival != label and (rival > label) != self.last_wins_ties
        return 1.0 * (classes == rival) - (classes == label), self.resolution * loses_ties

    def contest(self, link: Link, scoring: Scoring, largest_sum: float) -> Contest:
        """If the values do not add up, its outputs are the classes themselves."""
        if (output := self.response.only_output) is None:
            return Contest(np.arange(self.n_classes), np.zeros((self.n_classes,) * 2), pairwise=False)
        reach = np.full((1, len(scoring.base)), max(2 * largest_sum, _FAR))
        rises = np.diff(self.response.values(np.vstack([-reach, reach]))[:, 1])[0] >= 0
        high = int(rises)

        def is_safe(label: int, sign: int, ends: Floats) -> Bools:
            """Whether the label holds for every sum up to the end, with the sums' sign changed for `high`."""
            interval = np.sort([-sign * reach, sign * np.clip(ends, -reach, reach)], axis=0)
            return ~self.may_displace(label, 1 - label, *interval)

        outputs, lead = np.full(2, NO_OUTPUT), np.zeros((2, 2))
        outputs[high] = output
        for label, sign in ((1 - high, 1), (high, -1)):
            last_safe = last_true(lambda ends: is_safe(label, sign, ends), 1)[0]  # noqa: B023
            lead[label, 1 - label] = np.nextafter(last_safe, np.inf)
        return Contest(outputs, lead, pairwise=True)


@dataclass(frozen=True, eq=False)
class Grades(Decision):
    """The label is the number of `cuts` that the value of the class `positive` reaches."""

    cuts: tuple[Any, ...] = ()
    """In order. NumPy rounds a Python float to the values' precision."""
    n_values: int = 2

    def possible_labels(self, link: Link, sums: Floats) -> list[Ints]:
        return [self.pick(values) for values in self.response.enclose(sums, sums)]

    def pick(self, values: Floats) -> Ints:
        return np.array([values[:, self.positive] >= cut for cut in self.cuts]).sum(axis=0)  # type: ignore[no-any-return]

    def may_displace(self, label: int, rival: int, low: Floats, high: Floats) -> Bools:
        least, most = self.response.enclose(low, high)
        return np.asarray(self.pick(most) >= rival if rival > label else self.pick(least) <= rival)

    def condition(self, label: int, rival: int) -> tuple[Floats, float]:
        is_positive = np.arange(self.n_values) == self.positive
        if rival == label:
            return 0.0 * is_positive, 0.0
        sign, cut = (1.0, self.cuts[rival - 1]) if rival > label else (-1.0, self.cuts[rival])
        return sign * is_positive, sign * float(cut)

    def contest(self, link: Link, scoring: Scoring, largest_sum: float) -> Contest:
        if not self.adds_up:
            return super().contest(link, scoring, largest_sum)
        each = [Decision.contest(replace(self, cuts=(cut,)), link, scoring, largest_sum) for cut in self.cuts]
        up, down = np.array([[contest.lead[0, 1], contest.lead[1, 0]] for contest in each]).T
        label, rival = np.indices((self.n_classes,) * 2)
        lead = np.where(rival > label, np.append(0, up)[rival], np.append(down, 0)[rival])
        outputs = np.pad(each[0].output, (0, self.n_classes - 2), constant_values=NO_OUTPUT)
        return Contest(outputs, np.where(rival == label, -np.inf, lead), pairwise=True, is_ordered=True)


def response_of(scoring: Scoring, kind: str, as_probabilities: bool) -> Response:
    """A member's `predict_proba`, or else its `decision_function`."""
    if not isinstance(rule := scoring.rule, Decision):
        if as_probabilities and not scoring.link.has_probabilities:
            raise ModelError(f"the probabilities of this {kind} are not supported")
        return Scores(scoring, as_probabilities)
    if (response := rule.probabilities if as_probabilities else rule.scores) is None:
        raise ModelError(f"a {kind} has no {'probabilities' if as_probabilities else 'scores'} to pass on")
    return response
