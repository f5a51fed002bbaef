"""How much of a region fails, by uniform draws. It is no proof, and never changes a verdict."""

import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv

from boxwood.arrays import Bools, Floats
from boxwood.errors import InputError
from boxwood.region.region import Block
from boxwood.region.sampling import draws

CONFIDENCE = 0.99
MOST_DRAWS = 100_000_000


@dataclass(frozen=True, repr=False)
class Sample:
    """For a domain, `failures`, `share` and `upper` are numbers. For rows, they have one entry a row.

    `share` is the failing share of the draws. `upper` bounds that of all the inputs with 99% confidence,
    by Clopper and Pearson's exact method. That is no proof, and changes no verdict: a rare failure is
    often missed by every draw. Nor are uniform draws your customers; `rows_breaking` counts those. Each
    range must be finite. Categories are equally likely, and a gap or "any other" counts as one. A number
    that may be a gap is one in a tenth of the draws, and so are single values beside a range.
    A condition that is not one range of each column then drops the draws that miss it.
    """

    count: int
    """Of the draws from each box."""
    failures: Any
    are_pairs: bool = False
    """For an invariance, a draw is an input and second values, perhaps the same, of its named columns."""

    @property
    def share(self) -> Any:
        return self.failures / self.count

    @property
    def upper(self) -> Any:
        """The failing share of the whole box is at most this, with 99% confidence, by Clopper and Pearson."""
        passes = self.count - np.asarray(self.failures)
        return np.where(passes > 0, betaincinv(self.failures + 1, np.maximum(passes, 1), CONFIDENCE), 1.0)[()]

    def record(self) -> dict[str, Any]:
        """Return what JSON holds of a domain's sample."""
        return {"count": self.count, "failures": self.failures, "share": self.share, "upper": self.upper}

    def to_frame(self) -> pd.DataFrame:
        columns = {"failures": self.failures, "share": self.share, "upper": self.upper}
        return pd.DataFrame({name: np.atleast_1d(values) for name, values in columns.items()})

    def __repr__(self) -> str:
        if np.ndim(self.failures):
            heading = f"{self.count:,} uniform draws a row; `upper` holds with {CONFIDENCE:.0%} confidence."
            return f"{heading}\n{self.to_frame().to_string(max_rows=10)}"
        text = (
            f"{self.failures:,} of {self.count:,} uniform draws fail ({100 * self.share:.3g}%). "
            f"With {CONFIDENCE:.0%} confidence, at most {100 * self.upper:.3g}% of the "
        )
        if self.are_pairs:
            return text + "pairs of inputs do. The share of inputs that are in a failing pair can be larger."
        return text + "inputs do."


def read_count(count: Any) -> int:
    if isinstance(count, bool) or not (isinstance(count, numbers.Integral) and 1 <= int(count) <= MOST_DRAWS):
        raise InputError(
            f"the number of draws must be a whole number from 1 to {MOST_DRAWS:,}, not {count!r}"
        )
    return int(count)


def count_failures(
    block: Block, are_broken: Callable[[Floats], Bools], count: int, random: np.random.Generator
) -> int:
    return sum(int(are_broken(inputs).sum()) for inputs in draws(block, read_count(count), random))
