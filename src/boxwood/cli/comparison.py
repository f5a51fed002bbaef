"""A comparison to the terminal and to a folder."""

import sys
from importlib.util import find_spec
from pathlib import Path

from boxwood.files.csv_writer import csv_text
from boxwood.files.results_file import FORMAT
from boxwood.tasks.compare import Comparison
from boxwood.writing import check_destination, json_text, write_bytes, write_files

_FILES = ("comparison.csv", "environment.json", "cactus.png", "scatter.png")


def check_folder(folder: Path | None, *, overwrite: bool) -> None:
    if folder is not None:
        write_files(folder, {}, overwrite=overwrite)
        for name in _FILES:
            check_destination(folder / name, overwrite=overwrite)


def deliver_comparison(comparison: Comparison, folder: Path | None, *, as_json: bool) -> None:
    frame = comparison.to_frame()
    if folder is not None:
        texts = csv_text(frame.assign(boxwood_format=FORMAT)), json_text(comparison.environment)
        write_files(folder, dict(zip(_FILES, texts, strict=False)), overwrite=True)
        _draw(comparison, *(folder / name for name in _FILES[len(texts) :]))
    if not as_json:
        print(comparison)
        return
    summary, rows = (table.to_dict("records") for table in (comparison.summary().reset_index(), frame))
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
