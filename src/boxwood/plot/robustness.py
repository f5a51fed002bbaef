"""Pictures of distances, examples and score ranges."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Rectangle
from matplotlib.ticker import MaxNLocator, PercentFormatter

from boxwood.arrays import Floats
from boxwood.errors import InputError
from boxwood.plot.style import BLUE, INK, SKY, VERMILION, axes, line_style, plain
from boxwood.tasks.label_results import LabelResults
from boxwood.tasks.minimal import Adversarials
from boxwood.tasks.ranges import ScoreRanges
from boxwood.tasks.reasons.call import SufficientReasons


def accuracy_curve(
    results: Adversarials | Mapping[str, Adversarials], *, up_to: float | None = None, ax: Axes | None = None
) -> Axes:
    """Adversarial accuracy against radius, for one result or several by name.

    The line is what was proved. A band above it covers the rows that are undecided at that radius.
    """
    named = results if isinstance(results, Mapping) else {"": results}
    if not named or not all(isinstance(result, Adversarials) for result in named.values()):
        raise InputError("the curve is drawn from the results of minimal_adversarial")
    ax = axes(ax)
    distances = np.concatenate([bound for result in named.values() for bound in (result.lower, result.upper)])
    up_to = up_to or 1.05 * distances[np.isfinite(distances)].max(initial=0) or 1.0
    for index, (name, result) in enumerate(named.items()):
        radii = np.unique(np.clip([0, up_to, *result.lower, *result.upper], 0, up_to))
        proved, possible = result.accuracy_at(radii)
        style = line_style(index)
        ax.step(radii, proved, where="post", label=plain(name) or None, **style)
        if (possible - proved) @ np.diff(radii, append=up_to) > 1e-3 * up_to:
            label = f"{plain(name)}, unproven".removeprefix(", ")
            band = {"color": style["color"], "alpha": 0.2, "linewidth": 0, "label": label}
            ax.fill_between(radii, proved, possible, step="post", **band)
    within = (first := next(iter(named.values()))).question.asked.within
    share = "Adversarial accuracy" if within is None else f"Rows that stay within {within}"
    ax.set(xlim=(0, up_to), ylim=(0, 1.02), xlabel=f"Radius ({first.norm_name})", ylabel=share)
    ax.yaxis.set_major_formatter(PercentFormatter(1))
    ax.grid(alpha=0.25)
    if ax.get_legend_handles_labels()[1]:
        ax.legend(loc="upper right")
    return ax


def image_example(
    result: LabelResults[Any],
    row: int,
    *,
    shape: Sequence[int] | None = None,
    ax: Axes | Sequence[Axes] | None = None,
) -> list[Axes]:
    """A row as an image, its example, and the difference. `ax` is three axes, or one to divide."""
    before, after = result.original(row), result.example(row)
    if after is None:
        raise InputError(f"row {row} has no example to draw")
    shape = shape or result.question.region.table.container.shape[1:]
    before, after = _as_image(before, shape), _as_image(after, shape)
    if ax is None or isinstance(ax, Axes):
        frame = axes(ax, (7.2, 2.7))
        frame.set_axis_off()
        panels = [frame.inset_axes((0.3 * index, 0, 0.28, 0.86)) for index in range(3)]
    else:
        panels = list(ax)
    low, high = min(np.nanmin(before), np.nanmin(after)), max(np.nanmax(before), np.nanmax(after))
    line = result.to_frame().iloc[row]
    titles = (f"Original: {plain(line['prediction'])}", f"Adversarial: {plain(result.example_labels[row])}")
    for panel, image, title in zip(panels, (before, after), titles, strict=False):
        panel.imshow((image - low) / ((high - low) or 1), cmap="gray_r", vmin=0, vmax=1)
        panel.set_title(title, fontsize=10)
    change = after - before
    if change.ndim == 3:  # each pixel's largest change
        change = np.take_along_axis(change, np.abs(change).argmax(axis=2)[..., None], axis=2)[..., 0]
    largest = float(np.nanmax(np.abs(change)))
    drawn = panels[2].imshow(change, cmap="RdBu_r", vmin=-largest or -1, vmax=largest or 1)
    norm, distance = "L-infinity", largest
    if isinstance(result, Adversarials):
        norm, distance = result.norm_name, result.upper[row]
    panels[2].set_title(f"Difference\n{norm} distance {distance:.3g}", fontsize=10)
    panels[2].figure.colorbar(drawn, cax=panels[2].inset_axes((1.05, 0, 0.05, 1))).ax.tick_params(labelsize=8)
    for panel in panels:
        panel.set(xticks=[], yticks=[])
    return panels


def reason_mask(
    reasons: SufficientReasons, row: int, *, shape: Sequence[int] | None = None, ax: Axes | None = None
) -> Axes:
    """A row as an image, with a mark on each pixel that its reason keeps."""
    (row,) = reasons.positions(row)
    table = reasons.region.table
    shape = shape or table.container.shape[1:]
    image = _as_image(table.rows(row)[np.argsort([place or 0 for place in table.places])], shape)
    kept = _as_image(reasons.kept[row].astype(np.float64), shape)
    ax = axes(ax, (3.4, 3.7))
    low, high = np.nanmin(image), np.nanmax(image)
    ax.imshow((image - low) / ((high - low) or 1), cmap="gray_r", vmin=0, vmax=1, alpha=0.6)
    for y, x in np.argwhere(kept.any(axis=2) if kept.ndim == 3 else kept):
        ax.add_patch(Rectangle((x - 0.3, y - 0.3), 0.6, 0.6, color=VERMILION, linewidth=0))
    doubt = "" if reasons.minimal[row] else " (not proved minimal)"
    ax.set_title(f"{reasons.sizes[row]} values force {plain(reasons.predictions[row])}{doubt}", fontsize=10)
    ax.set(xticks=[], yticks=[])
    ax.spines[:].set_visible(True)
    return ax


def _as_image(values: Floats, shape: Sequence[int]) -> Floats:
    if len(shape) == 1 and math.isqrt(len(values)) ** 2 == len(values):
        shape = (math.isqrt(len(values)),) * 2
    image = values.reshape(shape).squeeze() if math.prod(shape) == len(values) else values
    if image.ndim == 3 and image.shape[0] == 3 != image.shape[2]:
        image = np.moveaxis(image, 0, -1)
    if image.ndim != 2 and image.shape[2:] != (3,):
        raise InputError(f"cannot show {len(values)} features as an image; pass shape=(height, width)")
    return image


def score_ranges(ranges: ScoreRanges, row: int = 0, *, ax: Axes | None = None) -> Axes:
    """Each class's range over one box. Where a range is not exact, a pale bar shows its outer bounds."""
    (row,) = ranges.positions(row)
    places = np.arange(len(ranges.classes))
    ax = axes(ax, (6, 1.5 + 0.3 * len(places)))
    ax.use_sticky_edges = False
    bars: list[Any] = [(ranges.reached_lower, ranges.reached_upper, BLUE, "reached in the box")]
    if not ranges.exact[row]:
        bars.insert(0, (ranges.lower, ranges.upper, SKY + "80", "not ruled out"))
    for low, high, colour, label in bars:
        ax.barh(places, high[row] - low[row], left=low[row], height=0.55, color=colour, label=label)
    label = "unperturbed" if ranges.region.has_rows else "at the box's centre"
    values = ranges.unperturbed[row]
    ax.scatter(values, places, 28, "white", marker="D", edgecolors=INK, zorder=3, label=label)
    ax.set_yticks(places, [plain(name) for name in ranges.classes])
    ax.set(xlabel=ranges.score_name.capitalize(), ylabel="" if ranges.model.classes is None else "Class")
    ax.set_ylim(len(places) - 0.5, -0.5)
    ax.grid(axis="x", alpha=0.25)
    ax.set_axisbelow(True)
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3, frameon=False, fontsize=9)
    return ax


def column_use(result: LabelResults[Any], *, top: int = 12, ax: Axes | None = None) -> Axes:
    """The columns that the examples change most often."""
    counts = result.column_counts()[:top]
    ax = axes(ax, (6, 1.2 + 0.28 * max(3, len(counts))))
    ax.bar_label(ax.barh(range(len(counts)), counts, color=BLUE, height=0.7), padding=3, fontsize=9)
    ax.set_yticks(range(len(counts)), [plain(name) for name in counts.index])
    ax.invert_yaxis()
    ax.margins(x=0.1)
    ax.xaxis.set_major_locator(MaxNLocator(nbins=6, integer=True))
    ax.set_xlabel("Examples that change it" if len(counts) else "No example changes any column")
    return ax
