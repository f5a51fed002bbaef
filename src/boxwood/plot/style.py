"""Colours and conventions. The colours are Okabe and Ito's, and no meaning rests on colour alone."""

from typing import Any

from matplotlib.axes import Axes

BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442"
)  # fmt: skip
INK, GREY = "#222222", "#777777"
SERIES = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK)
DASHES = ("-", "--", "-.", ":")
MARKERS = "os^DvP*X"

_LONGEST_TEXT = 40


def axes(ax: Axes | None, size: tuple[float, float] = (6, 4)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def line_style(index: int) -> dict[str, Any]:
    return {"color": SERIES[index % len(SERIES)], "linestyle": DASHES[index % len(DASHES)], "linewidth": 1.8}


def plain(text: object) -> str:
    """A user's name or label. Matplotlib would read `$...$` as mathematics, and hide a leading underscore."""
    words = " ".join(str(text).split())
    words = words if len(words) <= _LONGEST_TEXT else words[: _LONGEST_TEXT - 1] + "\N{HORIZONTAL ELLIPSIS}"
    return " " * words.startswith("_") + words.replace("$", r"\$")
