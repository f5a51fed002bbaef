"""The decision regions of a model with two features."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap
from matplotlib.lines import Line2D
from matplotlib.patches import Patch

from boxwood.arrays import Floats
from boxwood.errors import InputError
from boxwood.model.model import Model
from boxwood.model.tree_model import TreeModel
from boxwood.plot.style import BLUE, INK, MARKERS, VERMILION, axes, class_fill, plain
from boxwood.region.reading import require_classifier
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED
from boxwood.tasks.verify import Verification

_VERDICT_STYLES = {VERIFIED: (BLUE, "-", 0.8), VIOLATED: (VERMILION, "-", 1.5), UNPROVEN: (INK, ":", 1.2)}
_ARROW = {"arrowstyle": "-|>", "color": INK, "shrinkA": 0, "shrinkB": 0, "mutation_scale": 7, "lw": 0.8}
_MOST_STRIPS = 800
"""Thresholds that are closer together than this resolution are drawn as one."""


def decision_regions(result: Verification, *, legend: bool = True, ax: Axes | None = None) -> Axes:
    """The model's regions, with each row's box coloured by its verdict and an arrow to its counterexample.

    The model must have two features. Trees are drawn from their thresholds, up to 800 an axis, and a network
    is sampled.
    """
    model, boxes = result.model, result.question.region
    require_classifier(model)
    if len(model.columns) != 2 or boxes.table.categorical.any() or not len(result):
        raise InputError("decision regions need a model with two numeric features, and at least one row")
    assert model.classes is not None
    ax, block = axes(ax, (6.4, 4.8)), boxes.block(np.arange(len(result)))
    examples = np.array(
        [block.anchor[row] if (e := result.example(row)) is None else e for row in block.rows]
    )
    limits = [_limits(np.concatenate([block.lower, block.upper, examples])[:, axis]) for axis in (0, 1)]
    fills = [class_fill(index) for index in range(len(model.classes))]
    x, y = (_edges(model, axis, *limits[axis]) for axis in (0, 1))
    across, up = ((edges[:-1] + edges[1:]) / 2 for edges in (x, y))
    labels = [model.mirror(np.column_stack([across, np.full(len(across), height)])) for height in up]
    ax.pcolormesh(x, y, labels, cmap=ListedColormap(fills), vmin=-0.5, vmax=len(fills) - 0.5, rasterized=True)

    handles: list[Any] = []
    for index, name in enumerate(model.classes):
        marker = MARKERS[index % len(MARKERS)]
        points = (block.anchor if boxes.has_rows else examples)[result.labels == name]
        ax.scatter(points[:, 0], points[:, 1], marker=marker, s=11, color=INK, linewidths=0, zorder=4)
        word = plain(name)
        handles.append(Patch(facecolor=fills[index], label=f"predicts {word}"))
        handles.append(Line2D([], [], color=INK, marker=marker, markersize=4, ls="", label=f"label {word}"))
    low, high = (np.clip(bound, *np.transpose(limits)) for bound in (block.lower, block.upper))
    others = np.column_stack([high[:, 0], low[:, 1]]), np.column_stack([low[:, 0], high[:, 1]])
    corners = np.stack([low, others[0], high, others[1]], 1)
    for verdict, (colour, dashes, width) in _VERDICT_STYLES.items():
        if (chosen := result.verdicts == verdict).any():
            style: dict[str, Any] = {"edgecolor": colour, "facecolor": "none", "ls": dashes, "lw": width}
            ax.add_collection(PolyCollection(list(corners[chosen]), **style), autolim=False)
            handles.append(Patch(**style, label=f"{verdict} ({chosen.sum()})"))
    for start, end in zip(block.anchor, examples, strict=True):
        if boxes.has_rows and (np.abs(start - end) > 0).any():
            ax.annotate("", tuple(end), tuple(start), arrowprops=_ARROW, zorder=5)
    names = [f"Feature {name}" if isinstance(name, int) else plain(name) for name in boxes.table.names]
    ax.set(xlim=limits[0], ylim=limits[1], xlabel=names[0], ylabel=names[1])
    if legend:
        ax.legend(handles=handles, loc="upper left", bbox_to_anchor=(1, 1), frameon=False, fontsize=9)
    return ax


def _limits(values: Floats) -> tuple[float, float]:
    finite = values[np.abs(values) < 1e30]
    low, high = (finite.min(), finite.max()) if len(finite) else (0.0, 0.0)
    margin = 0.04 * (high - low) or 1.0
    return low - margin, high + margin


def _edges(model: Model, column: int, low: float, high: float) -> Floats:
    even = np.linspace(low, high, _MOST_STRIPS // (1 if isinstance(model, TreeModel) else 2))
    if not isinstance(model, TreeModel):
        return even
    ensemble = model.ensemble()
    cuts = ensemble.cell_top[ensemble.first_cell[column] : ensemble.first_cell[column + 1]]
    cuts = cuts[(low < cuts) & (cuts < high)]
    if len(cuts) > _MOST_STRIPS:
        cuts = cuts[np.unique(np.searchsorted(even, cuts), return_index=True)[1]]
    return np.concatenate([[low], cuts, [high]])
