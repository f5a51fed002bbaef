"""Pictures of a comparison of backends."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from boxwood.errors import InputError
from boxwood.plot.style import BLUE, GREY, ORANGE, VERMILION, axes, line_style, plain
from boxwood.search.attempt import PRESOLVE
from boxwood.tasks.compare import Comparison

_SHORTEST_SECONDS = 1e-5
_SHORT_LABEL = 36
"""Two labels of this many characters fit side by side."""


def cactus(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """How many rows each backend decides within a given time a row."""
    ax, frame = axes(ax), comparison.to_frame()
    longest = max(frame.seconds.max(), 10 * _SHORTEST_SECONDS)
    for index, (name, rows) in enumerate(frame.groupby("backend", sort=False)):
        seconds = np.sort(np.maximum(rows.seconds[rows.decided_by != ""], _SHORTEST_SECONDS))
        counts = [*range(1, len(seconds) + 1), len(seconds)]
        label = f"{plain(name)}: {len(seconds):,} of {len(rows):,}"
        if n_presolved := int((rows.decided_by == PRESOLVE).sum()):
            label += f", {'all' if n_presolved == len(seconds) else format(n_presolved, ',')} by presolve"
        ax.step([*seconds, longest], counts, where="post", label=label, **line_style(index))
    ax.set(xscale="log", xlabel="Seconds a row", ylabel="Rows decided", ylim=(0, None))
    ax.grid(alpha=0.25)
    _legend_below(ax, 2 if max(map(len, ax.get_legend_handles_labels()[1])) <= _SHORT_LABEL else 1)
    return ax


def scatter(comparison: Comparison, first: str, second: str, *, ax: Axes | None = None) -> Axes:
    """Each row's time on one backend against another. Rows above the diagonal were faster on the first."""
    if not {first, second} <= set(comparison.results):
        raise InputError(f"choose two of the compared backends: {', '.join(comparison.results)}")
    ax, frame = axes(ax, (4.6, 4.4)), comparison.to_frame()
    across, up = (frame[frame.backend == name].set_index("row") for name in (first, second))
    x, y = (np.maximum(side.seconds, _SHORTEST_SECONDS) for side in (across, up))
    decided = (across.decided_by != "") & (up.decided_by != "")
    presolved = decided & ((across.decided_by == PRESOLVE) | (up.decided_by == PRESOLVE))
    by_one = presolved & (across.decided_by != up.decided_by)
    kinds: list[tuple[str, Any, dict[str, Any]]] = [
        ("both decided", decided & ~presolved, {"color": BLUE, "linewidths": 0, "alpha": 0.6}),
        ("presolve decided for both", presolved & ~by_one, {"edgecolors": GREY, "facecolors": "none"}),
        ("presolve decided for one", by_one, {"color": ORANGE, "marker": "^", "linewidths": 0}),
        ("one or both did not decide", ~decided, {"color": VERMILION, "marker": "x"}),
    ]
    for words, rows, style in kinds:
        if rows.any():
            ax.scatter(x[rows], y[rows], s=20, label=f"{words} ({rows.sum():,})", **style)
    limits = (min([*x, *y, 1.0]) / 2, max([*x, *y, _SHORTEST_SECONDS]) * 2)
    ax.plot(limits, limits, color=GREY, linewidth=1, zorder=0)
    ax.set(xscale="log", yscale="log", xlim=limits, ylim=limits, aspect="equal")
    ax.set(xlabel=f"Seconds on {plain(first)}", ylabel=f"Seconds on {plain(second)}")
    _legend_below(ax, 1)
    return ax


def _legend_below(ax: Axes, n_columns: int) -> None:
    """Any corner of the axes may hold data, so the legend goes under the label of the horizontal axis."""
    ax.legend(
        loc="upper center",
        bbox_to_anchor=(0.5, 0),
        borderaxespad=4.5,
        ncols=n_columns,
        frameon=False,
        fontsize="small",
    )
