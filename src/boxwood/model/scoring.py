"""From the leaves that a row reaches to its label, in the library's own arithmetic.

Leaves are added in tree order to one *sum* an output. A `Link` turns sums into the library's raw
*scores* and its *probabilities*. A rule picks the label, and also says what a class needs in order
to beat another, in terms of the sums alone: that is the part that backends reason about.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Protocol

import numpy as np
from scipy.special import expit

from boxwood.arrays import Array, Bools, Floats, Ints
from boxwood.model.floats import FLOAT64_MAX, TINY, last_true

NO_OUTPUT = -1
SIDES = (-1, 1)
_INVERSE_ULPS = 4


@dataclass(frozen=True, eq=False)
class Link:
    """`score = scale * (sum / divisor) + bias`; `probability = squash(steepness * score)`."""

    divisor: float = 1.0
    scale: float = 1.0
    """Positive: importers move a sign into the leaves."""
    bias: Floats | float = 0.0
    squash: Literal["none", "sigmoid", "softmax"] = "none"
    steepness: float = 1.0
    inverse: Callable[[Floats], Floats] | None = None
    """For a regressor with a link: the rising function that makes a prediction of its score."""
    has_probabilities: bool = True
    """False if scores without a squash are no probabilities either, as those of an SVM are not."""
    may_be_float32: bool = False
    """The library may work out the probabilities in float32, although the sums here are float64."""

    def scores(self, sums: Floats) -> Floats:
        return np.asarray(self.scale * (sums / self.divisor) + self.bias)

    def predictions(self, sums: Floats) -> Floats:
        """The scores, or for a regressor with a link, what it makes of them."""
        with np.errstate(all="ignore"):
            return self.scores(sums) if self.inverse is None else self.inverse(self.scores(sums))

    def enclose(self, low: Floats, high: Floats, precision: Any) -> tuple[Floats, Floats]:
        """Bounds on the predictions for scores between these, wide enough for the library's own `exp`."""
        assert self.inverse is not None
        with np.errstate(all="ignore"):
            least, most = (self.inverse(end.astype(precision)).astype(np.float64) for end in (low, high))
        doubt = _INVERSE_ULPS * float(np.finfo(precision).eps)
        return least * (1 - doubt * np.sign(least)), most * (1 + doubt * np.sign(most))

    def possible_predictions(self, sums: Floats) -> list[Floats]:
        """The same under each platform's `exp`."""
        functions = [function for function in (exp, sigmoid) if function is self.inverse]
        ends = [function(self.scores(sums), side) for function in functions for side in SIDES]
        return [self.predictions(sums), *ends]

    def probabilities(self, sums: Floats, side: int = 0) -> Floats:
        """One column an output, in the sums' precision. `side` is for a sigmoid, as in `exp`."""
        scores = self.steepness * self.scores(sums)
        if self.squash == "sigmoid":
            return sigmoid(scores, side)
        if self.squash == "softmax":
            powers = exp(scores - scores.max(axis=1, keepdims=True))
            total = np.cumsum(powers, axis=1, dtype=np.float64)[:, -1:]
            return np.asarray(powers / total.astype(powers.dtype))
        return scores


def sigmoid(values: Floats, side: int = 0) -> Floats:
    return np.asarray(1 / (1 + exp(-values, -side)) if side or values.dtype == np.float32 else expit(values))


def exp(values: Floats, side: int = 0) -> Floats:
    """With a `side` of -1 or 1, the lowest or the highest result of an `exp` that is within an ulp."""
    # NumPy's float32 exp is a few ulps off. C's expf, which the libraries call, mostly rounds like this.
    with np.errstate(over="ignore"):
        wide = np.exp(values.astype(np.float64))
        nearest = wide.astype(values.dtype)
        if not side:
            return nearest
        beside = np.nextafter(nearest, values.dtype.type(side * np.inf))
    if values.dtype == np.float32:
        return np.where(side * wide > side * nearest, beside, nearest)
    return np.where((nearest != 1) | (side * values > 0), beside, nearest)


class Contest(NamedTuple):
    """`rival` can displace `label` only if `sum[output[rival]] - sum[output[label]] >= lead[label, rival]`.

    The sum of `NO_OUTPUT` is zero. `pairwise` says that those two sums alone settle which of the two
    classes is ahead.
    """

    output: Ints
    lead: Floats
    pairwise: bool
    is_ordered: bool = False
    """For grades of one sum. The first two entries of `output` then say which way it ranks them."""

    def sides(self, label: Any, rival: Any) -> tuple[Any, Any]:
        """Return the sum that counts for the rival, and the one that counts against it."""
        if not self.is_ordered:
            return self.output[rival], self.output[label]
        rises = self.output[1] != NO_OUTPUT
        own, is_plus = self.output.max(), np.greater(rival, label) == rises
        return np.where(is_plus, own, NO_OUTPUT)[()], np.where(is_plus, NO_OUTPUT, own)[()]


@dataclass(frozen=True)
class Argmax:
    """The first class with the highest score or probability."""

    on: Literal["score", "probability"] = "score"
    band: float = 0.0
    """Scores this close may have equal probabilities."""

    def labels(self, link: Link, sums: Floats) -> Ints:
        values = link.scores(sums) if self.on == "score" else link.probabilities(sums)
        return np.asarray(values.argmax(axis=1))

    def possible_labels(self, link: Link, sums: Floats) -> list[Ints]:
        if not self.band:
            return [self.labels(link, sums)]
        scores = link.scores(sums).astype(np.float64)
        may_tie = scores >= scores.max(axis=1, keepdims=True) - self.band
        return [scores.argmax(axis=1), may_tie.argmax(axis=1)]

    def contest(self, link: Link, scoring: "Scoring", largest_sum: float) -> Contest:
        classes = np.arange(len(scoring.base))
        per_score = link.divisor / link.scale
        bias = np.broadcast_to(link.bias, classes.shape) * per_score
        head_start = bias[:, None] - bias[None, :]
        band = self.band * per_score
        if (link.divisor, link.scale) != (1, 1) or bias.any():  # rounding in the link can merge two sums
            band += 8 * float(np.finfo(scoring.base.dtype).eps) * (largest_sum + np.abs(bias).max())
        # The same rising function of two sums never reverses them, and a tie goes to the first.
        must_exceed = (classes[None, :] > classes[:, None]) & (head_start == 0)
        pairwise = self.on == "score" or link.squash != "softmax"
        return Contest(classes, np.where(must_exceed, TINY, head_start - band), pairwise)


@dataclass(frozen=True)
class Cut:
    """Two classes: `positive` if one output's score or probability passes `threshold`."""

    threshold: float = 0.0
    inclusive: bool = False
    on: Literal["score", "probability"] = "score"
    output: int = 0
    positive: int = 1
    complement: bool = False
    """Test `-score` or `1 - probability` instead."""

    def labels(self, link: Link, sums: Floats, side: int = 0) -> Ints:
        return np.where(self._passes(link, sums, side=side), self.positive, 1 - self.positive)

    def possible_labels(self, link: Link, sums: Floats) -> list[Ints]:
        return [self.labels(link, sums, side) for side in SIDES]

    def contest(self, link: Link, scoring: "Scoring", largest_sum: float) -> Contest:
        high = 1 - self.positive if self.complement else self.positive
        dtype = scoring.base.dtype

        def is_low(sums: Floats, shift: float = 0.0) -> Bools:
            spread = np.repeat(sums.astype(dtype)[:, None], len(scoring.base), axis=1)
            return np.equal(self._passes(link, spread, -shift if self.complement else shift), self.complement)

        # Another platform's exp may move a probability by a few ulps, but never the one at zero.
        uses_exp = self.on == "probability" and link.squash != "none"
        doubt = max(4 * float(np.finfo(dtype).eps), 1e-13) if uses_exp else 0.0
        surely_low = float(last_true(lambda sums: is_low(sums, doubt), 1)[0])
        possibly_low = float(last_true(lambda sums: is_low(sums, -doubt), 1)[0])
        if not np.any(link.bias):
            if is_low(np.zeros(1))[0]:
                surely_low = max(surely_low, 0.0)
            else:
                possibly_low = min(possibly_low, -TINY)
        output, lead = np.full(2, NO_OUTPUT), np.zeros((2, 2))
        output[high] = self.output
        lead[1 - high, high] = np.nextafter(surely_low, FLOAT64_MAX)
        lead[high, 1 - high] = -possibly_low
        return Contest(output, lead, pairwise=True)

    def _passes(self, link: Link, sums: Floats, shift: float = 0.0, side: int = 0) -> Bools:
        if self.on == "score":
            value = link.scores(sums)[:, self.output] * (-1 if self.complement else 1)
        else:
            value = link.probabilities(sums, side)[:, self.output]
            value = 1 - value if self.complement else value
        value = value.astype(np.float64) + shift
        return np.asarray(value >= self.threshold if self.inclusive else value > self.threshold)


class CutAtLogit(Cut):
    """The library takes a `log` to find the threshold, whose last bit so depends on the platform."""

    def possible_labels(self, link: Link, sums: Floats) -> list[Ints]:
        ends = np.nextafter(self.threshold, (-np.inf, np.inf)).tolist()
        return [replace(self, threshold=end).labels(link, sums) for end in ends]


class Rule(Protocol):
    def labels(self, link: Link, sums: Floats) -> Ints: ...

    def possible_labels(self, link: Link, sums: Floats) -> list[Ints]:
        """The extremes of what another platform's `exp` or `log` could make of the same sums."""

    def contest(self, link: Link, scoring: "Scoring", largest_sum: float) -> Contest: ...


class Variant(NamedTuple):
    """A file's numbers on a platform whose `logf` rounds the base the other way."""

    base: Floats
    values: Floats | None = None
    """The leaves, if the base is worked into them."""


@dataclass(frozen=True, eq=False)
class Scoring:
    base: Floats
    """Where each sum starts. Its dtype is the one in which the library adds."""
    link: Link
    rule: Rule | None
    """None for a regressor."""
    fixed_order: bool = True
    """False if the library may add the trees in another order, as a forest does on several threads."""
    narrow: Bools | None = None
    """In a committee: the sums that are added in float32, although `base` is wider."""
    variant: Variant | None = None
    doubt: Floats | float = 0.0
    """How far a platform's last bits, or a product of matrices, can move each sum against its rule."""

    @property
    def in_float32(self) -> Bools:
        return np.full(len(self.base), self.base.dtype == np.float32) if self.narrow is None else self.narrow

    @property
    def adds_up(self) -> bool:
        """False for a committee, whose `Decision` needs more than one sum."""
        return getattr(self.rule, "adds_up", True)

    def labels(self, sums: Floats) -> Ints:
        assert self.rule is not None
        return self.rule.labels(self.link, sums)

    def possible_outcomes(self, sums: Floats) -> list[Array]:
        """Labels or predictions. Where they are all the same, every platform gives that."""
        if self.rule is None:
            return [column[:, 0].astype(np.float64) for column in self.link.possible_predictions(sums)]
        return self.rule.possible_labels(self.link, sums)
