"""Pictures of properties of a whole domain."""

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes

from boxwood.plot.style import BLUE, VERMILION, axes, plain
from boxwood.tasks.properties.monotonicity import Monotonicity


def score_along(result: Monotonicity, column: Hashable | None = None, *, ax: Axes | None = None) -> Axes:
    """The score along a column through its witness; by default, the column with the largest fall."""
    line = result.profile(column)
    ax, scores, is_marked = axes(ax, (6, 3.6)), line.iloc[:, 1].to_numpy(), line.in_witness.to_numpy()
    if line.attrs["is_number"]:
        places = line.value.to_numpy()
        ax.step(places, scores, where="pre", color=BLUE, linewidth=1.6)
    else:
        places = np.arange(len(line))
        ax.plot(places, scores, "o-", color=BLUE, linewidth=1.2, markersize=4)
        ax.set_xticks(places, [plain(value, 16) for value in line.value], rotation=30, ha="right")
    label = f"the witness: a {'rise' if line.attrs['is_down'] else 'fall'} of {np.ptp(scores[is_marked]):.3g}"
    ax.scatter(places[is_marked], scores[is_marked], 50, VERMILION, marker="D", zorder=3, label=label)
    ax.set(xlabel=plain(line.attrs["column"]), ylabel=str(line.columns[1]).capitalize())
    ax.grid(alpha=0.25)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), frameon=False, fontsize=9)
    return ax
