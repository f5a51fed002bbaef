"""Running a command's rows, and its results to the terminal, to JSON and to a CSV file."""

import contextlib
import dataclasses
import sys
import textwrap
from collections.abc import Callable, Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import joblib
import numpy as np

from boxwood.arrays import Bools
from boxwood.cli.groups import Failures, Output, Running, SingleOutput, Workers
from boxwood.cli.inputs import read_options
from boxwood.destinations import reserve
from boxwood.errors import InputError, Interrupted
from boxwood.files.csv_writer import csv_text
from boxwood.files.results_file import FORMAT, ResultsFile, file_digest, open_results
from boxwood.run.records import NOT_REACHED
from boxwood.tasks.label_results import LabelResults
from boxwood.tasks.minimal import Adversarials
from boxwood.tasks.options import Options
from boxwood.tasks.results import Results, RowResults
from boxwood.writing import json_text, together, write_bytes, write_text

Result = TypeVar("Result", bound=RowResults[Any, Any])

Plain = TypeVar("Plain", bound=Any)

_NOTHING_WRITTEN = "Stopped. Nothing was written."
_MOST_SHOWN = 10
_CONNECT_SECONDS = 10
_NOT_CSV = (".html", ".json", ".npy", ".parquet", ".pq", ".xls", ".xlsx")


def run_and_deliver(
    call: Callable[[Options], Result],
    running: Running,
    output: Output,
    *groups: Any,
    certificate: Path | None = None,
    text_of: Callable[[Result], str] = repr,
    records_of: Callable[[Result], Any] = lambda result: result.to_records(),
    **choices: Any,
) -> Result:
    """`groups` and `choices` are whatever else decides the results."""
    options = read_options(running, **{k: v for k, v in choices.items() if k in Options.__annotations__})
    if output.resume and output.out is None:
        raise InputError("--resume needs the --out file of the earlier run")
    if certificate is not None:
        reserve(certificate, overwrite=output.overwrite or output.resume)
    storage: contextlib.AbstractContextManager[ResultsFile | None] = contextlib.nullcontext()
    if output.out is not None:
        _check_csv_name(output.out)
        identity = _identity(groups, {"backend": running.backend, "timeout": running.timeout, **choices})
        storage = open_results(
            output.out, identity, resume=output.resume, overwrite=output.overwrite, certificate=certificate
        )
    try:
        with storage as stored, workers(running):
            result = call(dataclasses.replace(options, store=stored.store if stored else None))
    except Interrupted as stop:
        advice = "Add --resume to finish." if output.out else "With --out, a run can be resumed."
        say_stopped(stop.result.reasons != NOT_REACHED, advice)
        raise
    counts = result.summary(by=output.by).reset_index() if output.by else None
    if output.json:
        summary, by = result.summary().to_dict(), {} if counts is None else {"by": counts.to_dict("records")}
        print(json_text({"format": FORMAT, "summary": summary, **by, "rows": records_of(result)}))
    else:
        print(text_of(result) if counts is None else f"{text_of(result)}\n\n{counts.to_string(index=False)}")
    return result


def run_to_table(
    call: Callable[[], Plain],
    running: Running,
    output: SingleOutput,
    *,
    lines_of: Callable[[Any, Bools], Any] = lambda result, is_done: result.full_frame(is_done),
    failures: Failures | None = None,
) -> Plain:
    """For a question with one verdict, whose parts are written once, at the end.

    After Ctrl-C, `lines_of` gives the table of the parts that are done.
    """
    if output.out is not None:
        _check_csv_name(output.out)
        reserve(output.out, overwrite=output.overwrite)
    result = None
    try:
        with together(), workers(running):
            result = call()
            frame, further = result.full_frame(), failures.of(result) if failures else {}
            _write_table(output.out, frame)
    except KeyboardInterrupt as stop:
        _keep_finished_parts(stop.result if isinstance(stop, Interrupted) else result, output.out, lines_of)
        raise
    if output.json:
        summary, records = result.summary().to_dict(), {name: each.record() for name, each in further.items()}
        print(json_text({"format": FORMAT, "summary": summary, **records, "rows": frame.to_dict("records")}))
    else:
        print(result, *further.values(), sep="\n\n")
    return result


def _write_table(out: Path | None, frame: Any) -> None:
    if out is not None:
        write_text(out, csv_text(frame.assign(boxwood_format=FORMAT)))


def _keep_finished_parts(result: Any, out: Path | None, lines_of: Callable[[Any, Bools], Any]) -> None:
    """The parts that were not reached get no line."""
    if not (isinstance(result, Results) and (is_done := result.reasons != NOT_REACHED).any()):
        print(_NOTHING_WRITTEN, file=sys.stderr)
    elif out is None:
        say_stopped(is_done, "With --out, the finished ones are kept.", "parts")
    else:
        _write_table(out, lines_of(result, is_done))
        say_stopped(is_done, f"They are in {out}.", "parts")


def say_stopped(is_done: Bools, advice: str, things: str = "rows") -> None:
    print(f"Stopped after {is_done.sum():,} of {len(is_done):,} {things}. {advice}", file=sys.stderr)


@contextlib.contextmanager
def all_or_nothing() -> Iterator[None]:
    """For files that mean nothing until the run has ended."""
    try:
        with together():
            yield
    except KeyboardInterrupt:
        print(_NOTHING_WRITTEN, file=sys.stderr)
        raise


def check_picture(path: Path | None, *, overwrite: bool) -> None:
    if path is not None:
        if path.suffix.lower() not in (".png", ".svg", ".pdf"):
            raise InputError(f"a picture is a .png, .svg or .pdf file, which {path.name} is not")
        if find_spec("matplotlib") is None:
            raise InputError("a picture needs matplotlib; install Boxwood with its `plot` extra")
        reserve(path, overwrite=overwrite)


def write_picture(path: Path, draw: Callable[[Any], Any], size: tuple[float, float]) -> None:
    from boxwood.plot.style import new_figure, picture_bytes

    figure = new_figure(*size)
    draw(figure.subplots())
    write_bytes(path, picture_bytes(figure, path.suffix.lower()[1:]))


def reasons_text(result: Any) -> str:
    lines = [
        f"row {row}: {textwrap.shorten(result.text(row), 400)}"
        for row in range(min(len(result), _MOST_SHOWN))
    ]
    if len(result) > _MOST_SHOWN:
        lines.append("--out and --json give all the rows.")
    return "\n".join([repr(result.summary()), "", *lines])


def _check_csv_name(out: Path) -> None:
    if out.suffix.lower() in _NOT_CSV:
        raise InputError(f"--out is written as CSV, so do not name it {out.suffix}")


@contextlib.contextmanager
def workers(running: Workers) -> Iterator[None]:
    if running.scheduler is None:
        yield
        return
    try:
        from distributed import Client

        client = Client(running.scheduler, timeout=_CONNECT_SECONDS)
    except ImportError:
        raise InputError("--scheduler needs Dask; install Boxwood with its `dask` extra") from None
    except (OSError, ValueError) as error:
        raise InputError(f"no Dask scheduler answers at {running.scheduler}: {error}") from error
    with client, joblib.parallel_config(backend="dask"):
        yield


def print_changes(result: LabelResults[Any]) -> None:
    counts = result.column_counts()
    if len(counts):
        changes = result.changes(np.flatnonzero(~result.misclassified)[:_MOST_SHOWN])
        print(f"\nWhat changed, in the first rows:\n{changes[:_MOST_SHOWN].to_string(index=False)}")
        print(f"\nColumns that the examples use most:\n{counts[:_MOST_SHOWN].to_string(header=False)}")


def print_alternatives(result: Adversarials, count: int) -> None:
    for row in range(len(result)):
        print(f"\nRow {row}:")
        found = result.alternatives(row, count)
        # By position, since a column of the user's may have taken one of the names.
        for distance, _, status, *_, changes in found.iloc[:, : found.attrs["first_input"]].to_numpy():
            print(f"  {distance:<8.4g} {status:<8} {changes or 'no change'}")
        if len(found) < count:
            print("  No other way was found." if found.attrs["reason"] else "  There is no other way.")


def _identity(groups: tuple[Any, ...], options: dict[str, Any]) -> dict[str, Any]:
    """Files count by their content. Options not given are left out, so that new ones can be added."""
    given = {name: value for group in groups for name, value in dataclasses.asdict(group).items()} | options
    if str(given["data"]).endswith(".npy") and given["label"]:
        given["label"] = Path(given["label"])
    del given["trust_pickle"], given["plain_trees"]
    return {
        (f"the {name} file" if isinstance(value, Path) else f"--{name.replace('_', '-')}"): (
            file_digest(value) if isinstance(value, Path) else value
        )
        for name, value in given.items()
        if value is not None
    }
