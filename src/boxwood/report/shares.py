"""The share of the rows that is proved, beside the share that is required."""

from collections.abc import Mapping
from fractions import Fraction

from boxwood.run.records import VERIFIED
from boxwood.texts import share


def checked_rows(counts: Mapping[str, int]) -> tuple[int, int]:
    """Return how many rows are verified, and of how many, without those in which nothing could move."""
    unmoved = counts.get("unmoved", 0)
    return counts[VERIFIED] - unmoved, counts["rows"] - unmoved


def share_beside(verified: int, rows: int, at_least: float) -> str:
    """Write a share with as many digits as it takes to show on which side of the required one it lies."""
    required, text, decimals = Fraction(repr(at_least)), share(verified, rows), 1
    while (Fraction(text[:-1]) >= 100 * required) != (verified >= required * rows) and decimals < 15:
        decimals += 1
        text = f"{verified / rows:.{decimals}%}"
    return text
