"""A comparison to the terminal and to a folder."""

import sys
from collections.abc import Callable
from importlib.util import find_spec
from pathlib import Path

import numpy as np

from boxwood.cli.outputs import say_stopped
from boxwood.destinations import reserve
from boxwood.errors import Interrupted
from boxwood.files.csv_writer import csv_text
from boxwood.files.results_file import FORMAT
from boxwood.run.records import NOT_REACHED
from boxwood.tasks.compare import Comparison
from boxwood.writing import json_text, remove_outdated, together, write_bytes, write_files, write_text

_TABLES, _PICTURES = ("comparison.csv", "environment.json"), ("cactus.png", "scatter.png")


def run_comparison(
    call: Callable[[], Comparison], folder: Path | None, *, overwrite: bool, as_json: bool
) -> Comparison:
    if folder is not None:
        write_files(folder, {}, overwrite=overwrite)
        for name in (*_TABLES, *_PICTURES):
            reserve(folder / name, overwrite=overwrite)
    try:
        with together():
            comparison = call()
            if folder is not None:
                _write_tables(comparison, folder)
                _draw(comparison, *(folder / name for name in _PICTURES))
    except Interrupted as stop:
        _keep_finished_rows(stop.result, folder)
        raise
    _show(comparison, as_json=as_json)
    return comparison


def _write_tables(comparison: Comparison, folder: Path) -> None:
    is_done = np.concatenate([result.reasons != NOT_REACHED for result in comparison.results.values()])
    frame = comparison.to_frame()[is_done].assign(boxwood_format=FORMAT)
    with together():
        for name, text in zip(_TABLES, (csv_text(frame), json_text(comparison.environment)), strict=True):
            write_text(folder / name, text)
        for name in _PICTURES:
            remove_outdated(folder / name)


def _keep_finished_rows(comparison: Comparison, folder: Path | None) -> None:
    name, last = [*comparison.results.items()][-1]
    advice = "With --out, the finished rows are kept."
    if folder is not None:
        _write_tables(comparison, folder)
        advice = f"The finished rows of all backends are in {folder}."
    say_stopped(last.reasons != NOT_REACHED, f"That was on {name}. {advice}")


def _show(comparison: Comparison, *, as_json: bool) -> None:
    if not as_json:
        print(comparison)
        return
    summary, rows = (
        table.to_dict("records") for table in (comparison.summary().reset_index(), comparison.to_frame())
    )
    details = {"disagreements": comparison.disagreements, "environment": comparison.environment}
    print(json_text({"format": FORMAT, "summary": summary, **comparison.coverage(), **details, "rows": rows}))


def _draw(comparison: Comparison, cactus_path: Path, scatter_path: Path) -> None:
    if find_spec("matplotlib") is None:
        print("No pictures were drawn: they need Boxwood's `plot` extra.", file=sys.stderr)
        return
    from boxwood import plot
    from boxwood.plot.style import new_figure, picture_bytes

    names = list(comparison.results)
    figure = new_figure(6, 4)
    plot.cactus(comparison, ax=figure.subplots())
    write_bytes(cactus_path, picture_bytes(figure, "png"))
    if len(names) > 1:
        figure = new_figure(4.4 * (len(names) - 1), 4.4)
        for ax, other in zip(figure.subplots(1, len(names) - 1, squeeze=False)[0], names[1:], strict=True):
            plot.scatter(comparison, names[0], other, ax=ax)
        write_bytes(scatter_path, picture_bytes(figure, "png"))
