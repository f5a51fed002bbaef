"""The commands that write a page."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from boxwood.cli.commands import Ball, Overwrite, Within, exit_with
from boxwood.cli.groups import Extent, MoveFlags, Running, Source, Workers, flag, takes


def audit(
    file: Annotated[
        Path, Argument(metavar="FILE", help="A TOML file with the model, the data and the checks.")
    ],
    running: Workers,
    out: Annotated[
        Path,
        takes("FILE", "The page, with the JSON beside it. A name that ends in .json gets only the JSON."),
    ] = Path("report.html"),
    overwrite: Overwrite = False,
    baseline: Annotated[Path | None, takes("FILE", "An earlier audit's JSON; list what got worse.")] = None,
    certificates: Annotated[Path | None, takes("FOLDER", "Write the robustness checks' proofs here.")] = None,
    json: Annotated[bool, flag("--json", "Also print the JSON, in place of the summary.")] = False,
    trust_pickle: Annotated[
        bool, flag("--trust-pickle", "Allow a pickle or joblib model, which runs code when loaded.")
    ] = False,
) -> None:
    """Run a file of named checks, and write one HTML page and JSON about them.

    Exit status: 0 all pass, 1 some check is violated, 2 bad input, 3 none violated but some unproven.
    """
    from boxwood.cli.outputs import all_or_nothing, workers
    from boxwood.report import audit as report
    from boxwood.writing import json_text

    jobs: dict[str, Any] = {} if running.jobs == 1 else {"n_jobs": running.jobs}
    with all_or_nothing(), workers(running):
        result = report.audit(
            file,
            out=out,
            baseline=baseline,
            certificates=certificates,
            overwrite=overwrite,
            trust_pickle=trust_pickle,
            progress=running.progress,
            **jobs,
        )
    written = " and ".join(dict.fromkeys(map(str, (out, out.parent / f"{out.stem}.json"))))
    print(json_text(result.to_dict()) if json else f"{result}\n\nWrote {written}")
    exit_with([result.verdict])


def report(
    source: Source,
    extent: Extent,
    moves: MoveFlags,
    running: Running,
    norm: Ball = None,
    within: Within = None,
    at_least: Annotated[
        float | None, takes("SHARE", "The share of rows that a pass needs; 1 by default.")
    ] = None,
    by: Annotated[
        list[str] | None, takes("COLUMN", "Also count the results by this column. Repeatable.")
    ] = None,
    id: Annotated[str | None, takes("COLUMN", "Name each row by this column.")] = None,
    show: Annotated[
        list[str] | None, takes("COLUMN", "Also put this column on the page. Repeatable.")
    ] = None,
    out: Annotated[Path, takes("FILE", "The page to write.")] = Path("report.html"),
    overwrite: Overwrite = False,
    title: Annotated[str | None, takes("TEXT", "The page's heading.")] = None,
    training: Annotated[
        Path | None, takes("FILE", "Labelled training rows, for a column of trust scores.")
    ] = None,
    curve_rows: Annotated[
        int | None, Option(help="Draw the curve from a sample of at most this many rows; 1,000 by default.")
    ] = None,
) -> None:
    """Verify the rows, and write one self-contained HTML page about them: an audit of one check.

    Exit status: 0 the page was written, 2 bad input. With --at-least, as for audit: 1 if the share is
    missed, and 3 if that depends on unproven rows.
    """
    from boxwood.cli.inputs import CommandInputs, has_bounds, read_epsilon, read_running, read_within
    from boxwood.cli.outputs import all_or_nothing, workers
    from boxwood.report.audit import Files, plan_of_a_report, run_audit

    epsilon = None if has_bounds(source, extent, moves, norm) else read_epsilon(extent, moves)
    inputs, options = CommandInputs(source, extent.lower), read_running(running)
    check = inputs.moves(moves) | {"reference": vars(moves)["reference"]}  # the page names the file
    check |= vars(extent) | {
        "epsilon": epsilon,
        "norm": norm,
        "within": read_within(within),
        "at_least": at_least,
    }
    keys = vars(inputs.sources).copy()
    del keys["trust_pickle"], keys["constraints"]  # neither is a key of a whole audit
    keys |= {"group_by": by, "id": id, "show": show}
    keys |= {"title": title, "training": training, "curve_rows": curve_rows}
    progress = options.pop("progress")
    with all_or_nothing(), workers(running):
        plan = plan_of_a_report(keys | options, check, progress)
        result = run_audit(plan, Files(out, overwrite=overwrite), inputs)
    assert result.verification is not None
    requirement = "" if at_least is None else f"{result}\n\n"
    print(f"{result.verification.summary()}\n\n{requirement}Wrote {out}")
    exit_with([] if at_least is None else [result.verdict])


ALL = (audit, report)
