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
    from boxwood.analysis.verify import plan_verification
    from boxwood.cli.inputs import read_question
    from boxwood.cli.outputs import deliver, prepare

    options = Options.check(
        running.backend, running.timeout, presolve=presolve, cross_check=cross_check, exact=exact
    )
    prepare(output)
    result = plan_verification(read_question(source, extent, moves), options).run(
        running.jobs, running.progress
    )
    deliver(result, output)
    summary = result.summary()
    raise Exit(SOME_VIOLATED if summary.violated else SOME_UNPROVEN if summary.unproven else 0)


def attack(
    source: Source,
    moves: Moves,
    running: Running,
    output: Output,
    norm: Annotated[str, Option(metavar="inf|0|1|2", help="How distance is measured.")] = "inf",
    target: Annotated[
        str | None, Option(metavar="CLASS", help="The class that each example must get.")
    ] = None,
    cross_check: Annotated[
        bool, Option("--cross-check", help="Solve each row on a second backend too.")
    ] = False,
) -> None:
    """Find the closest input with another label for each row, and prove that none is closer.

    Exit status: 0 all solved, 2 bad input, 3 some only bounded.
    """
    from boxwood.analysis.minimal import plan_attack
    from boxwood.analysis.options import Options
    from boxwood.cli.inputs import Inputs
    from boxwood.cli.outputs import deliver, prepare, print_changes

    options = Options.check(running.backend, running.timeout, cross_check=cross_check)
    prepare(output)
    inputs = Inputs(source)
    arguments = {"norm": norm, "target": inputs.class_named(target), **inputs.move_arguments(moves)}
    result = plan_attack(inputs.model, inputs.rows, inputs.labels, options, **arguments).run(
        running.jobs, running.progress
    )
    deliver(result, output)
    if not output.json:
        print_changes(result)
    raise Exit(SOME_UNPROVEN if result.summary().bounded else 0)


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


ALL = (demo, verify, attack, export)
