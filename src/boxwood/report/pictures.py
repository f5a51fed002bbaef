"""The page's pictures, as SVG for an `img` element. Matplotlib is imported only when one is drawn."""

import base64
import textwrap
from collections.abc import Callable
from typing import Any

import numpy as np

from boxwood.report.flips import Flips
from boxwood.tasks.properties.monotonicity import Monotonicity
from boxwood.texts import number

_COLUMNS_DRAWN = 10
_WIDEST_AXIS = 4
"""The axis spans at most this many radii, so that the one that was checked can always be seen."""


def curve(flips: Flips) -> str:
    from boxwood import plot
    from boxwood.plot.style import GREY

    sample, radius = flips.nearest.take(flips.sample), flips.radius
    finite = sample.upper[np.isfinite(sample.upper)]
    up_to = 1.05 * np.quantile(finite, 0.95) if len(finite) else 0.0
    has_edge = 0 < radius < np.inf

    def draw(ax: Any) -> None:
        plot.accuracy_curve(
            sample, up_to=np.clip(up_to, 1.5 * radius, _WIDEST_AXIS * radius) if has_edge else up_to, ax=ax
        )
        ax.set(xlabel="Distance allowed", ylabel="Rows that are proved to hold")
        for band in ax.collections:
            band.set_label("not known")
        if has_edge:
            ax.axvline(radius, color=GREY, linestyle="--", linewidth=1, label=f"checked: {number(radius, 6)}")
            ax.legend(loc="best", fontsize=9)

    return _svg(draw)


def column_use(flips: Flips) -> str | None:
    """Draw the columns of the flips that lie within the allowed change."""
    from boxwood import plot

    def draw(ax: Any) -> None:
        plot.column_use(flips.nearest.take(rows), top=_COLUMNS_DRAWN, ax=ax)
        ax.set_xlabel("Rows")  # Long names leave the axis too short for more.
        ax.set_yticks(
            ax.get_yticks(), [_wrapped(text.get_text(), 20) for text in ax.get_yticklabels()], fontsize=8
        )

    rows = flips.sample[flips.is_flipped[flips.sample]]
    return _svg(draw) if len(rows) else None


def score_along(result: Monotonicity, column: Any) -> str:
    from boxwood import plot

    def draw(ax: Any) -> None:
        plot.score_along(result, column, ax=ax)
        ax.set_xlabel(_wrapped(ax.get_xlabel(), 30))
        for text in ax.get_legend().get_texts():
            text.set_text(text.get_text().replace("the witness", "the two inputs"))

    return _svg(draw)


def _wrapped(name: str, width: int) -> str:
    """A break inside an escaped dollar sign would start a formula."""
    return name if "$" in name else textwrap.fill(name, width)


def _svg(draw: Callable[[Any], None]) -> str:
    import matplotlib

    from boxwood.plot.style import new_figure, picture_bytes

    figure = new_figure(4.8, 3.3)
    draw(figure.subplots())
    with matplotlib.rc_context({"svg.fonttype": "none"}):  # the browser has fonts for every script
        return base64.b64encode(picture_bytes(figure, "svg")).decode()
