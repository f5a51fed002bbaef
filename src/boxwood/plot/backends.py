"""Pictures of a comparison of backends."""

import numpy as np
from matplotlib.axes import Axes

from boxwood.errors import InputError
from boxwood.plot.style import BLUE, GREY, VERMILION, axes, line_style, plain
from boxwood.tasks.compare import Comparison

_SHORTEST_SECONDS = 1e-5


def cactus(comparison: Comparison, *, ax: Axes | None = None) -> Axes:
    """How many rows each backend decides within a given time a row."""
    ax, frame = axes(ax), comparison.to_frame()
    longest = max(frame.seconds.max(), 10 * _SHORTEST_SECONDS)
    for index, (name, rows) in enumerate(frame.groupby("backend", sort=False)):
        seconds = np.sort(np.maximum(rows.seconds[rows.decided_by != ""], _SHORTEST_SECONDS))
        counts = [*range(1, len(seconds) + 1), len(seconds)]
        label = f"{plain(name)}: {len(seconds)} of {len(rows)}"
        ax.step([*seconds, longest], counts, where="post", label=label, **line_style(index))
    ax.set(xscale="log", xlabel="Seconds a row", ylabel="Rows decided", ylim=(0, None))
    ax.grid(alpha=0.25)
    ax.legend(loc="lower right")
    return ax


def scatter(comparison: Comparison, first: str, second: str, *, ax: Axes | None = None) -> Axes:
    """Each row's time on one backend against another. Rows above the diagonal were faster on the first."""
    if not {first, second} <= set(comparison.results):
        raise InputError(f"choose two of the compared backends: {', '.join(comparison.results)}")
    ax, frame = axes(ax, (4.6, 4.4)), comparison.to_frame()
    across, up = (frame[frame.backend == name].set_index("row") for name in (first, second))
    x, y = (np.maximum(side.seconds, _SHORTEST_SECONDS) for side in (across, up))
    decided = (across.decided_by != "") & (up.decided_by != "")
    ax.scatter(x[decided], y[decided], s=16, color=BLUE, alpha=0.6, linewidths=0, label="both decided")
    if not decided.all():
        ax.scatter(x[~decided], y[~decided], s=26, color=VERMILION, marker="x", label="one did not")
    limits = (min([*x, *y, 1.0]) / 2, max([*x, *y, _SHORTEST_SECONDS]) * 2)
    ax.plot(limits, limits, color=GREY, linewidth=1, zorder=0)
    ax.set(xscale="log", yscale="log", xlim=limits, ylim=limits, aspect="equal")
    ax.set(xlabel=f"Seconds on {plain(first)}", ylabel=f"Seconds on {plain(second)}")
    ax.legend(loc="lower right")
    return ax
