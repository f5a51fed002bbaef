"""Colours and conventions. The colours are Okabe and Ito's, and no meaning rests on colour alone."""

import io
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import to_hex, to_rgb
from matplotlib.figure import Figure

BLUE, ORANGE, GREEN, VERMILION, PURPLE, SKY, YELLOW = (
    "#0072B2", "#E69F00", "#009E73", "#D55E00", "#CC79A7", "#56B4E9", "#F0E442"
)  # fmt: skip
INK, GREY = "#222222", "#777777"
SERIES = (BLUE, VERMILION, GREEN, PURPLE, ORANGE, SKY, INK)
DASHES = ("-", "--", "-.", ":")
MARKERS = "os^DvP*X"
_FILLS = (SKY, YELLOW, PURPLE, GREEN, ORANGE, GREY, BLUE, VERMILION)


def axes(ax: Axes | None, size: tuple[float, float] = (6, 4)) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.subplots(figsize=size, layout="constrained")[1]
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def new_figure(width: float, height: float) -> Figure:
    """One that pyplot does not know of, so that it opens no window and needs no closing."""
    return Figure((width, height), layout="constrained")


def picture_bytes(figure: Figure, file_format: str) -> bytes:
    buffer = io.BytesIO()
    figure.savefig(buffer, format=file_format, dpi=130)
    return buffer.getvalue()


def class_fill(index: int) -> str:
    """A pale colour, to go behind marks and text."""
    return to_hex(tuple(0.65 + 0.35 * np.array(to_rgb(_FILLS[index % len(_FILLS)]))))


def line_style(index: int) -> dict[str, Any]:
    return {"color": SERIES[index % len(SERIES)], "linestyle": DASHES[index % len(DASHES)], "linewidth": 1.8}


def plain(text: object, longest: int = 40) -> str:
    """A user's name or label. Matplotlib would read `$...$` as mathematics, and hide a leading underscore."""
    words = " ".join(str(text).split())
    words = words if len(words) <= longest else words[: longest - 1] + "\N{HORIZONTAL ELLIPSIS}"
    escaped = words.replace("$", r"\$")
    return f" {escaped}" if words.startswith("_") else escaped
