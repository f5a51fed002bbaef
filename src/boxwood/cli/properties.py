"""The commands about all the inputs of a domain."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NoReturn

from typer import Argument, Option

from boxwood.cli.commands import Within, exit_with
from boxwood.cli.groups import Domain, Extent, MoveFlags, Output, Running, SingleOutput, Source, flag, takes
from boxwood.errors import InputError

Named = Annotated[list[str], Option("--column", metavar="COLUMN", help="It may change. Repeatable.")]
Target = Annotated[str | None, takes("CLASS", "The class whose score is meant.")]
CrossCheck = Annotated[bool, flag("--cross-check", "Decide it by a solver and by box.")]
Export = Annotated[Path | None, takes("FOLDER", "Write the queries' MILP and SMT files here.")]


def monotonicity(
    source: Source,
    domain: Domain,
    running: Running,
    output: SingleOutput,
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
    score: Annotated[
        str | None, takes("probability|raw", "With three classes or more, the probability by default.")
    ] = None,
    picture: Annotated[
        Path | None, takes("FILE", "Draw the largest fall to this .png, .svg or .pdf.")
    ] = None,
    cross_check: CrossCheck = False,
    export: Export = None,
) -> None:
    """Prove that the score never moves the wrong way along some columns, within any DATA's ranges.

    Exit status: 0 verified, 1 violated, 2 bad input, 3 unproven.
    """
    import pandas as pd

    from boxwood.cli import words
    from boxwood.cli.outputs import check_picture, write_picture
    from boxwood.tasks.properties.monotonicity import verify_monotonicity
    from boxwood.writing import remove_outdated

    def call(inputs: Any, **options: Any) -> Any:
        orders = words.listed(order, "--order", inputs.model.columns)
        directions: dict[Any, Any] = dict.fromkeys(up or (), "up") | dict.fromkeys(down or (), "down")
        if len(directions | orders) < len(up or ()) + len(down or ()) + len(orders) or not (
            directions or orders
        ):
            raise InputError("give each column one direction, with --up, --down or --order")
        directions |= {name: [word or pd.NA for word in listed or ()] for name, listed in orders.items()}
        label = inputs.class_named(target)
        result = verify_monotonicity(inputs.model, directions, target=label, score=score, **options)
        if picture is not None and result.witness is not None:
            from boxwood import plot

            write_picture(picture, lambda ax: plot.score_along(result, ax=ax), (6, 3.6))
        elif picture is not None:
            remove_outdated(picture)
        return result

    check_picture(picture, overwrite=output.overwrite)
    _run(call, source, domain, running, output, cross_check, export)


def invariance(
    source: Source,
    columns: Named,
    domain: Domain,
    running: Running,
    output: SingleOutput,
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

    _run(call, source, domain, running, output, cross_check, export)


def effect(
    source: Source,
    columns: Named,
    domain: Domain,
    running: Running,
    output: SingleOutput,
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

    _run(call, source, domain, running, output, cross_check, export)


def agreement(
    old: Annotated[Path, Argument(metavar="OLD", help="The model to compare MODEL with.")],
    source: Source,
    moves: MoveFlags,
    running: Running,
    output: Output,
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
    from boxwood.cli.inputs import CommandInputs, given_options, read_epsilon, read_within
    from boxwood.cli.outputs import run_and_deliver
    from boxwood.region.options import options_for
    from boxwood.tasks.properties.agreement import agreement_on_rows, verify_agreement

    if not (epsilon or given_options(moves).keys() - options_for("domain")):
        if output.resume or output.by:
            raise InputError("--resume and --by are for a verdict a row; give --epsilon")

        def call(inputs: Any, **options: Any) -> Any:
            return verify_agreement(
                *(side.model for side in inputs.model.sides), within=read_within(within), **options
            )

        shared = vars(moves).keys() & vars(Domain()).keys()
        domain = Domain(None, domain_column, **{flag: getattr(moves, flag) for flag in shared})
        table = SingleOutput(output.out, output.overwrite, output.json)
        _run(call, source, domain, running, table, cross_check, export, old)
    if domain_column or export:
        raise InputError(
            "--domain-column and --export are for a question about all inputs, not about each row's box"
        )

    def call_on_rows(options: Any) -> Any:
        inputs: Any = CommandInputs(source, old=old)
        first, second = (side.model for side in inputs.model.sides)
        reach = read_epsilon(Extent(epsilon), moves)
        return agreement_on_rows(
            first, second, inputs.features, reach, read_within(within), inputs.moves(moves), options
        )

    result = run_and_deliver(
        call_on_rows,
        *(running, output, source, moves),
        command="agreement",
        old=old,
        epsilon=epsilon,
        within=within,
        cross_check=cross_check,
    )
    exit_with(result.verdicts)


def _run(
    call: Any,
    source: Source,
    domain: Domain,
    running: Running,
    output: SingleOutput,
    cross_check: bool,
    export: Path | None,
    old: Path | None = None,
) -> NoReturn:
    from boxwood.cli.inputs import CommandInputs, read_running
    from boxwood.cli.outputs import run_to_table

    if source.data and (domain.domain or domain.domain_column):
        raise InputError("DATA is the domain, so leave out --domain and --domain-column")
    domain = replace(domain, domain=domain.domain or source.data)

    options = read_running(running) | {"cross_check": cross_check, "export_to": export}

    def read_and_call() -> Any:
        inputs = CommandInputs(source, old=old, needs_rows=False)
        return call(inputs, **inputs.domain_arguments(domain), **options)

    exit_with([run_to_table(read_and_call, running, output).verdict])


ALL = (monotonicity, invariance, effect, agreement)
