"""The commands about all the inputs of a domain."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from boxwood.cli.commands import Within, exit_with
from boxwood.cli.groups import Domain, Extent, Moves, Running, Source, Table, flag, takes
from boxwood.errors import InputError

Named = Annotated[list[str], Option("--column", metavar="COLUMN", help="It may change. Repeatable.")]
Target = Annotated[str | None, takes("CLASS", "The class whose score is meant.")]
CrossCheck = Annotated[bool, flag("--cross-check", "Decide it by a solver and by box.")]
Export = Annotated[Path | None, takes("FOLDER", "Write the queries' MILP and SMT files here.")]


def monotonicity(
    source: Source,
    domain: Domain,
    running: Running,
    output: Table,
    up: Annotated[
        list[str] | None, takes("COLUMN", "The score must not fall as it rises. Repeatable.")
    ] = None,
    down: Annotated[
        list[str] | None, takes("COLUMN", "The score must not rise as it rises. Repeatable.")
    ] = None,
    order: Annotated[
        list[str] | None, takes("COLUMN=CATEGORY", "Repeat it, from the lowest score up.")
    ] = None,
    target: Target = None,
    picture: Annotated[
        Path | None, takes("FILE", "Draw the largest fall to this .png, .svg or .pdf.")
    ] = None,
    cross_check: CrossCheck = False,
    export: Export = None,
) -> None:
    """Prove that the score never moves the wrong way along some columns, within any DATA's ranges.

    Exit status: 0 verified, 1 violated, 2 bad input, 3 unproven.
    """
    from boxwood.cli.outputs import check_picture, write_picture
    from boxwood.tasks.properties.monotonicity import verify_monotonicity
    from boxwood.writing import remove_outdated, together

    def call(inputs: Any, **options: Any) -> Any:
        directions = (
            dict.fromkeys(up or (), "up")
            | dict.fromkeys(down or (), "down")
            | inputs.values_by_column(order, "--order")
        )
        if len(directions) < len(up or ()) + len(down or ()) or not directions:
            raise InputError("give each column one direction, with --up, --down or --order")
        return verify_monotonicity(inputs.model, directions, target=inputs.class_named(target), **options)

    check_picture(picture, overwrite=output.overwrite)
    with together():
        result = _run(call, source, domain, running, output, cross_check=cross_check, export_to=export)
        if picture is not None and result.witness is not None:
            from boxwood import plot

            write_picture(picture, lambda ax: plot.score_along(result, ax=ax), (6, 3.6))
        elif picture is not None:
            remove_outdated(picture)
    exit_with([result.verdict])


def invariance(
    source: Source,
    columns: Named,
    domain: Domain,
    running: Running,
    output: Table,
    confidence: Annotated[
        float | None, takes("PROBABILITY", "Only a flip from 1 less this, to this, counts.")
    ] = None,
    cross_check: CrossCheck = False,
    export: Export = None,
) -> None:
    """Prove that no change to some columns alone changes the label, within DATA's ranges if it is given.

    Exit status: 0 verified, 1 violated, 2 bad input, 3 unproven.
    """
    from boxwood.tasks.properties.invariance import verify_invariance

    def call(inputs: Any, **options: Any) -> Any:
        return verify_invariance(inputs.model, columns, confidence=confidence, **options)

    exit_with(
        [_run(call, source, domain, running, output, cross_check=cross_check, export_to=export).verdict]
    )


def effect(
    source: Source,
    columns: Named,
    domain: Domain,
    running: Running,
    output: Table,
    target: Target = None,
    cross_check: CrossCheck = False,
    export: Export = None,
) -> None:
    """Find how far some columns alone can move the score, within DATA's ranges if it is given.

    Exit status: 0 exact, 2 bad input, 3 only bounded.
    """
    from boxwood.tasks.properties.invariance import largest_effect

    def call(inputs: Any, **options: Any) -> Any:
        return largest_effect(inputs.model, columns, target=inputs.class_named(target), **options)

    exit_with(
        [_run(call, source, domain, running, output, cross_check=cross_check, export_to=export).verdict]
    )


def agreement(
    old: Annotated[Path, Argument(metavar="OLD", help="The model to compare MODEL with.")],
    source: Source,
    moves: Moves,
    running: Running,
    output: Table,
    epsilon: Annotated[
        list[str] | None, takes("[COLUMN=]RADIUS[%]", "Ask about each row's box. Repeatable.")
    ] = None,
    domain_column: Annotated[
        list[str] | None, takes("[COLUMN=]LOW:HIGH|COLUMN=VALUE", "In place of DATA. Repeatable.")
    ] = None,
    within: Within = None,
    cross_check: CrossCheck = False,
    export: Export = None,
) -> None:
    """Prove that two models agree: within DATA's ranges or, if rows may change, in each row's box.

    Exit status: 0 verified, 1 violated, 2 bad input, 3 unproven.
    """
    from boxwood.cli.inputs import Inputs, read_epsilon, read_running, read_within
    from boxwood.cli.outputs import run_to_table
    from boxwood.tasks.properties.agreement import verify_agreement

    domain = Domain(None, domain_column, moves.integer, moves.one_hot)
    common: dict[str, Any] = {"within": read_within(within), "cross_check": cross_check, "export_to": export}
    if not (epsilon or replace(moves, integer=None, one_hot=None) != Moves()):

        def call(inputs: Any, **options: Any) -> Any:
            return verify_agreement(*(side.model for side in inputs.model.sides), **options)

        exit_with([_run(call, source, domain, running, output, old, **common).verdict])

    def call_on_rows() -> Any:
        inputs = Inputs(source, old=old)
        first, second = (side.model for side in inputs.model.sides)  # type: ignore[attr-defined]
        options = inputs.move_arguments(moves) | read_running(running) | common
        return verify_agreement(
            first, second, inputs.features, epsilon=read_epsilon(Extent(epsilon), moves), **options
        )

    exit_with(run_to_table(call_on_rows, running, output).verdicts)


def _run(
    call: Any,
    source: Source,
    domain: Domain,
    running: Running,
    output: Table,
    old: Path | None = None,
    **options: Any,
) -> Any:
    from boxwood.cli.inputs import Inputs, read_running
    from boxwood.cli.outputs import run_to_table

    if source.data and (domain.domain or domain.domain_column):
        raise InputError("DATA is the domain, so leave out --domain and --domain-column")
    domain = replace(domain, domain=domain.domain or source.data)

    def read_and_call() -> Any:
        inputs = Inputs(source, old=old, needs_rows=False)
        return call(inputs, **inputs.domain_arguments(domain), **read_running(running), **options)

    return run_to_table(read_and_call, running, output)


ALL = (monotonicity, invariance, effect, agreement)
