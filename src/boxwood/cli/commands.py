"""The commands."""

from pathlib import Path
from typing import Annotated

from typer import Exit, Option

from boxwood.cli.groups import Extent, Moves, Output, Running, Source

SOME_VIOLATED, SOME_UNPROVEN = 1, 3

Overwrite = Annotated[bool, Option("--overwrite", help="Replace what is there.")]


def demo() -> None:
    """Fit a forest, verify it, cross-check the solvers and show a counterexample."""
    from boxwood.cli.demo import run_demo

    run_demo()


def verify(
    source: Source,
    extent: Extent,
    moves: Moves,
    running: Running,
    output: Output,
    cross_check: Annotated[
        bool, Option("--cross-check", help="Decide each row by a solver and by box.")
    ] = False,
    exact: Annotated[bool, Option(help="--no-exact stops after the cheap bounds and the climb.")] = True,
    presolve: Annotated[bool, Option(help="--no-presolve sends the backend even the easy rows.")] = True,
) -> None:
    """Prove that each row keeps its label in its box, or find a counterexample.

    Exit status: 0 all verified, 1 some violated, 2 bad input, 3 none violated but some unproven.
    """
    from boxwood.analysis.options import Options
    from boxwood.analysis.verify import run_verification
    from boxwood.cli.inputs import read_question
    from boxwood.cli.outputs import deliver, prepare

    options = Options.check(
        running.backend, running.timeout, presolve=presolve, cross_check=cross_check, exact=exact
    )
    prepare(output)
    result = run_verification(read_question(source, extent, moves), options, running.jobs, running.progress)
    deliver(result, output)
    summary = result.summary()
    raise Exit(SOME_VIOLATED if summary.violated else SOME_UNPROVEN if summary.unproven else 0)


def export(
    source: Source,
    extent: Extent,
    moves: Moves,
    row: Annotated[int, Option(help="Which row, counted from 0.")] = 0,
    formats: Annotated[
        list[str] | None, Option("--format", metavar="lp|smt2|z3", help="Repeatable; lp and smt2 by default.")
    ] = None,
    out: Annotated[Path, Option(metavar="FOLDER", help="Where to write.")] = Path(),
    overwrite: Overwrite = False,
) -> None:
    """Write one row's MILP and SMT files, one for each rival class, for other solvers to read."""
    from boxwood.analysis.export import row_files
    from boxwood.cli.inputs import read_question
    from boxwood.files.write import write_files

    files = dict(row_files(read_question(source, extent, moves), row, formats or ["lp", "smt2"]))
    for path in write_files(out, files, overwrite=overwrite):
        print(path)


ALL = (demo, verify, export)
