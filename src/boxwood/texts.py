"""Numbers and lists, for people."""

from typing import Any

import numpy as np
import pandas as pd

BLANK = "(blank)"


def number(value: float, digits: int = 3) -> str:
    """Round to this many digits, or to the unit if that is more."""
    if not np.isfinite(value):
        return "minus infinity" if value < 0 else "infinity"
    if value and not 1e-6 <= abs(value) < 1e15:
        return f"{value:.{digits}g}"
    if abs(value) >= 10 ** (digits - 1):
        return f"{value:,.0f}"
    whole, point, decimals = exact(float(f"{value:.{digits}g}")).partition(".")
    return f"{float(whole):,.0f}{point}{decimals}"


def exact(value: Any) -> str:
    """Write a cell's value so that it reads back as the same value."""
    if value is None or (not isinstance(value, str) and pd.api.types.is_scalar(value) and pd.isna(value)):
        return BLANK
    if isinstance(value, float) and 1e-6 <= abs(value) < 1e15:
        return np.format_float_positional(value, trim="-")
    return "0" if isinstance(value, float) and value == 0 else str(value)


def share(part: int, whole: int) -> str:
    """A share is never rounded to all or none."""
    return f"{np.clip(part / whole, 0.001, 0.999) if 0 < part < whole else part / whole:.1%}"


def shortened(items: list[str], most: int = 12) -> str:
    shown = ", ".join(items[:most])
    return f"{shown} and {len(items) - most:,} more" if len(items) > most else shown


def counted(count: int, thing: str, plural: str = "") -> str:
    """Such as "1 row" or "2,000 rows"."""
    return f"{count:,} {thing if count == 1 else plural or thing + 's'}"


def column_name(name: Any) -> str:
    return f"column {name}" if isinstance(name, int) else str(name)
