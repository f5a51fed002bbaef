"""Pictures of precision curves and of a surrogate tree."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from sklearn.utils.validation import check_is_fitted

from boxwood.errors import InputError
from boxwood.explain.trepan import TrepanClassifier
from boxwood.model.rules import Node
from boxwood.plot.style import GREY, INK, axes, class_fill, line_style, plain

# In multiples of the font's size.
_LINE_HEIGHT, _LETTER_WIDTH, _GAP_BELOW, _GAP_BESIDE = 1.25, 0.58, 3.0, 2.0
_POINTS = 9


def precision_curves(curves: pd.DataFrame, finding: str = "correct", *, ax: Axes | None = None) -> Axes:
    """What `boxwood.precision_curves` returned, with a band of one standard error."""
    if finding not in ("correct", "wrong"):
        raise InputError(f"finding must be 'correct' or 'wrong', not {finding!r}")
    ax = axes(ax)
    for index, (name, curve) in enumerate(curves[curves.finding == finding].groupby("signal", sort=False)):
        style = line_style(index)
        ax.plot(curve.percentile, curve.precision, label=plain(name), **style)
        band = (np.clip(curve.precision + sign * curve.standard_error, 0, 1) for sign in (-1, 1))
        ax.fill_between(curve.percentile, *band, color=style["color"], alpha=0.15, linewidth=0)
    order = "most" if finding == "correct" else "least"
    ax.set_xlabel(f"Percentile, towards the {order} trusted")
    ax.set_ylabel(f"Share of {finding} predictions above it")
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.25)
    ax.legend()
    return ax


def surrogate_tree(surrogate: TrepanClassifier, *, ax: Axes | None = None) -> Axes:
    """The tree, root first. Without `ax`, the figure is as large as the tree needs."""
    check_is_fitted(surrogate)
    depths = dict(surrogate.tree_.walk())
    texts = {node: _lines(surrogate, node) for node in depths}
    heights = [
        _LINE_HEIGHT * max(len(texts[node]) for node in depths if depths[node] == depth) + _GAP_BELOW
        for depth in range(max(depths.values()) + 1)
    ]
    x, width = _places(depths, {node: _LETTER_WIDTH * max(map(len, texts[node])) for node in depths})
    y, height = np.cumsum(heights) - np.divide(heights, 2), sum(heights)

    ax = axes(ax, (width * _POINTS / 72 + 0.2, height * _POINTS / 72 + 0.2))
    ax.set_axis_off()
    ax.set(xlim=(0, width), ylim=(height, 0))
    points = min(_POINTS, min(ax.bbox.width / width, ax.bbox.height / height) * 72 / ax.figure.dpi)
    words: dict[str, Any] = {"ha": "center", "va": "center", "fontsize": points, "color": INK}
    for node, depth in depths.items():
        fill = "white" if node.children else class_fill(int(node.shares.argmax()))
        box = {"boxstyle": "round,pad=0.4", "facecolor": fill, "edgecolor": GREY, "linewidth": 0.8}
        ax.text(x[node], y[depth], "\n".join(texts[node]), bbox=box, zorder=3, **words)
        level = y[depth] + heights[depth] / 2
        for child, answer in zip(node.children, ("yes", "no"), strict=False):
            route = [x[node], x[node], x[child], x[child]], [y[depth], level, level, y[depth + 1]]
            ax.plot(*route, color=GREY, linewidth=0.8)
            ax.text(x[child], level, answer, bbox={"facecolor": "white", "linewidth": 0, "pad": 1}, **words)
    return ax


def _lines(surrogate: TrepanClassifier, node: Node) -> list[str]:
    if node.test is None:
        label = plain(surrogate.classes_[node.shares.argmax()])
        return [label, f"{node.reach:.1%} of rows", f"{node.shares.max():.0%} agree"]
    heading, conditions = surrogate.describe(node.test)
    lines = [plain(condition, longest=100) for condition in conditions]
    return [heading, *lines] if heading else lines


def _places(depths: dict[Node, int], widths: dict[Node, float]) -> tuple[dict[Node, float], float]:
    """Each parent midway between its children, and the children as close as their outlines allow."""
    offset: dict[Node, float] = {}
    outline: dict[Node, list[tuple[float, float]]] = {}
    for node in reversed(depths):
        half, below = (widths[node] + _GAP_BESIDE) / 2, []
        if node.children:
            left, right = (outline[child] for child in node.children)
            shift = max(one[1] - other[0] for one, other in zip(left, right, strict=False)) / 2
            offset.update(zip(node.children, (-shift, shift), strict=True))
            for level in range(max(len(left), len(right))):
                ends = [end - shift for span in left[level : level + 1] for end in span]
                ends += [end + shift for span in right[level : level + 1] for end in span]
                below.append((min(ends), max(ends)))
        outline[node] = [(-half, half), *below]
    root = next(iter(depths))
    leftmost, rightmost = min(low for low, _ in outline[root]), max(high for _, high in outline[root])
    x = {root: -leftmost}
    for node in depths:
        x.update({child: x[node] + offset[child] for child in node.children})
    return x, rightmost - leftmost
