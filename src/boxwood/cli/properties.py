"""The commands about all the inputs of a domain."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, NoReturn

from typer import Argument, Option

from boxwood.cli.commands import Certificate, exit_with
from boxwood.cli.groups import (
    Domain,
    Extent,
    Failures,
    MoveFlags,
    Output,
    Running,
    SingleOutput,
    Source,
    flag,
    takes,
)
from boxwood.errors import InputError

Named = Annotated[list[str], Option("--column", metavar="COLUMN", help="It may change. Repeatable.")]
Target = Annotated[str | None, takes("CLASS", "The class whose score is meant.")]
Within = Annotated[
    str | None, takes("AMOUNT[%]", "Ask instead how far a prediction or probability may move.")
]
Rows = Annotated[bool, flag("--rows", "Give a verdict for each row of DATA.")]
Old = Annotated[Path, Argument(metavar="OLD", help="The model to compare MODEL with.")]
CrossCheck = Annotated[bool, flag("--cross-check", "Decide it by a solver and by box.")]
Export = Annotated[Path | None, takes("FOLDER", "Write the queries' MILP and SMT files here.")]


def rule(
    source: Source,
    then: Annotated[str, takes("CONDITION", "What must hold of the label, probability or prediction.")],
    domain: Domain,
    running: Running,
    output: SingleOutput,
    failures: Failures,
    when: Annotated[
        str | None, takes("CONDITION", "On the columns. Without it, all inputs are meant.")
    ] = None,
    target: Annotated[str | None, takes("CLASS", "The class whose probability is meant.")] = None,
    certificate: Certificate = None,
    cross_check: CrossCheck = False,
    export: Export = None,
) -> None:
    """Prove that every input which meets --when gets an outcome that meets --then, within any DATA's ranges.

    Exit status: 0 verified, 1 violated, 2 bad input, 3 unproven.
    """
    from boxwood.destinations import reserve
    from boxwood.formulas.parser import read_condition
    from boxwood.tasks.properties.rule import verify_rule

    def call(inputs: Any, **options: Any) -> Any:
        label = inputs.class_named(target)
        return verify_rule(inputs.model, when, then, target=label, certificate=certificate, **options)

    if when is not None:  # the data's reader would report a fault in it as a constraint's
        read_condition(when, "when")
    if certificate is not None:
        reserve(certificate, overwrite=output.overwrite)
    _run(call, source, domain, running, output, cross_check, export, failures=failures)


def monotonicity(
    source: Source,
    domain: Domain,
    running: Running,
    output: Output,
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
    tolerance: Annotated[
        float | None,
        takes("AMOUNT", "A fall of at most this is no violation. For a classifier, in probability."),
    ] = None,
    rows: Rows = False,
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
    from boxwood.tasks.properties.falls import falls_in_rows
    from boxwood.tasks.properties.monotonicity import verify_monotonicity
    from boxwood.writing import remove_outdated

    def arguments(inputs: Any) -> dict[str, Any]:
        orders = words.listed(order, "--order", inputs.model.columns)
        directions: dict[Any, Any] = dict.fromkeys(up or (), "up") | dict.fromkeys(down or (), "down")
        if len(directions | orders) < len(up or ()) + len(down or ()) + len(orders) or not (
            directions or orders
        ):
            raise InputError("give each column one direction, with --up, --down or --order")
        directions |= {name: [word or pd.NA for word in listed or ()] for name, listed in orders.items()}
        label = inputs.class_named(target)
        return {"directions": directions, "target": label, "score": score, "tolerance": tolerance}

    def call(inputs: Any, **options: Any) -> Any:
        result: Any = verify_monotonicity(inputs.model, **arguments(inputs), **options)
        if picture is not None and result.witness is not None:
            from boxwood import plot

            write_picture(picture, lambda ax: plot.score_along(result, ax=ax), (6, 3.6))
        elif picture is not None:
            remove_outdated(picture)
        return result

    if rows:
        if picture or export:
            raise InputError("--picture and --export are for a question about all inputs; leave out --rows")
        _run_on_rows(
            lambda inputs, **given: falls_in_rows(inputs.model, **arguments(inputs), **given),
            *(source, domain, running, output),
            command="monotonicity",
            up=up,
            down=down,
            order=order,
            target=target,
            score=score,
            tolerance=tolerance,
            cross_check=cross_check,
        )
    check_picture(picture, overwrite=output.overwrite)
    _run(call, source, domain, running, _single(output, "--rows"), cross_check, export)


def invariance(
    source: Source,
    columns: Named,
    domain: Domain,
    running: Running,
    output: Output,
    failures: Failures,
    confidence: Annotated[
        float | None, takes("PROBABILITY", "Only a flip from 1 less this, to this, counts.")
    ] = None,
    within: Within = None,
    target: Target = None,
    rows: Rows = False,
    cross_check: CrossCheck = False,
    export: Export = None,
) -> None:
    """Prove that no change to some columns alone changes the label, within DATA's ranges if it is given.

    Exit status: 0 verified, 1 violated, 2 bad input, 3 unproven.
    """
    from boxwood.cli.inputs import read_within
    from boxwood.tasks.properties.invariance import invariance_on_rows, verify_invariance

    def arguments(inputs: Any) -> dict[str, Any]:
        return {"columns": columns, "within": read_within(within), "target": inputs.class_named(target)}

    def call(inputs: Any, **options: Any) -> Any:
        return verify_invariance(inputs.model, confidence=confidence, **arguments(inputs), **options)

    if rows:
        failures.refuse_on_rows()
        if confidence is not None or export:
            raise InputError(
                "--confidence and --export are for a question about all inputs; leave out --rows"
            )
        _run_on_rows(
            lambda inputs, **given: invariance_on_rows(inputs.model, **arguments(inputs), **given),
            *(source, domain, running, output),
            command="invariance",
            column=columns,
            within=within,
            target=target,
            cross_check=cross_check,
        )
    _run(call, source, domain, running, _single(output, "--rows"), cross_check, export, failures=failures)


def effect(
    source: Source,
    columns: Named,
    domain: Domain,
    running: Running,
    output: SingleOutput,
    target: Target = None,
    epsilon: Annotated[
        list[str] | None, takes("[COLUMN=]RADIUS[%]", "How far apart the two inputs may be. Repeatable.")
    ] = None,
    score: Annotated[str | None, takes("probability|raw", "For a booster, the raw score by default.")] = None,
    cross_check: CrossCheck = False,
    export: Export = None,
) -> None:
    """Find how far some columns alone can move the score, within DATA's ranges if it is given.

    Exit status: 0 exact, 2 bad input, 3 only bounded.
    """
    from boxwood.cli import words
    from boxwood.tasks.properties.effect import largest_effect

    def call(inputs: Any, **options: Any) -> Any:
        label, reach = inputs.class_named(target), words.amounts(epsilon, "--epsilon")
        return largest_effect(inputs.model, columns, target=label, epsilon=reach, score=score, **options)

    _run(call, source, domain, running, output, cross_check, export)


def difference(
    old: Old,
    source: Source,
    domain: Domain,
    running: Running,
    output: SingleOutput,
    relative: Annotated[bool, flag("--relative", "Measure it as a share of OLD's value.")] = False,
    target: Target = None,
    cross_check: CrossCheck = False,
    export: Export = None,
) -> None:
    """Find how far apart two models' predictions or probabilities can be, within any DATA's ranges.

    Exit status: 0 exact, 2 bad input, 3 only bounded.
    """
    from boxwood.tasks.properties.difference import largest_difference

    def call(inputs: Any, **options: Any) -> Any:
        models, label = (side.model for side in inputs.model.sides), _class_of_a_pair(inputs.model, target)
        return largest_difference(*models, relative=relative, target=label, **options)

    _run(call, source, domain, running, output, cross_check, export, old)


def agreement(
    old: Old,
    source: Source,
    moves: MoveFlags,
    running: Running,
    output: Output,
    failures: Failures,
    epsilon: Annotated[
        list[str] | None, takes("[COLUMN=]RADIUS[%]", "Ask about each row's box. Repeatable.")
    ] = None,
    domain_column: Annotated[
        list[str] | None, takes("[COLUMN=]LOW:HIGH|COLUMN=VALUE", "In place of DATA. Repeatable.")
    ] = None,
    within: Within = None,
    target: Target = None,
    direction: Annotated[
        str | None, takes("up|down", "With up, MODEL may be any amount above OLD, and --within below it.")
    ] = None,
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
        table = _single(output, "--epsilon")

        def call(inputs: Any, **options: Any) -> Any:
            options |= {"direction": direction} if direction else {}
            return verify_agreement(
                *(side.model for side in inputs.model.sides),
                within=read_within(within),
                target=_class_of_a_pair(inputs.model, target),
                **options,
            )

        shared = vars(moves).keys() & vars(Domain()).keys()
        domain = Domain(None, domain_column, **{flag: getattr(moves, flag) for flag in shared})
        _run(call, source, domain, running, table, cross_check, export, old, failures)
    failures.refuse_on_rows()
    if domain_column or export:
        raise InputError(
            "--domain-column and --export are for a question about all inputs, not about each row's box"
        )

    def call_on_rows(options: Any) -> Any:
        inputs: Any = CommandInputs(source, old=old)
        first, second = (side.model for side in inputs.model.sides)
        reach = read_epsilon(Extent(epsilon), moves)
        return agreement_on_rows(
            first,
            second,
            inputs.features,
            reach,
            read_within(within),
            inputs.moves(moves),
            options,
            _class_of_a_pair(inputs.model, target),
            direction,
        )

    result = run_and_deliver(
        call_on_rows,
        *(running, output, source, moves),
        command="agreement",
        old=old,
        epsilon=epsilon,
        within=within,
        target=target,
        direction=direction,
        cross_check=cross_check,
    )
    exit_with(result.verdicts)


def _class_of_a_pair(pair: Any, name: str | None) -> Any:
    """A name that neither model has is passed on, to be refused with the classes' names."""
    classes = (side.model.classes for side in pair.sides if side.model.classes is not None)
    return next((label for labels in classes for label in labels.tolist() if str(label) == name), name)


def _single(output: Output, option: str) -> SingleOutput:
    if output.resume or output.by:
        raise InputError(f"--resume and --by are for a verdict a row; give {option}")
    return SingleOutput(output.out, output.overwrite, output.json)


def _run_on_rows(
    call: Any, source: Source, domain: Domain, running: Running, output: Output, **choices: Any
) -> NoReturn:
    """DATA is the rows, and also the domain unless that is given."""
    from boxwood.cli.inputs import CommandInputs
    from boxwood.cli.outputs import run_and_deliver

    def read_and_call(options: Any) -> Any:
        inputs = CommandInputs(source)
        moves, rows = inputs.domain_arguments(domain), inputs.features
        stated = moves.pop("domain")
        return call(
            inputs, rows=rows, domain=rows if stated is None else stated, moves=moves, options=options
        )

    exit_with(run_and_deliver(read_and_call, running, output, source, domain, **choices).verdicts)


def _run(
    call: Any,
    source: Source,
    domain: Domain,
    running: Running,
    output: SingleOutput,
    cross_check: bool,
    export: Path | None,
    old: Path | None = None,
    failures: Failures | None = None,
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

    exit_with([run_to_table(read_and_call, running, output, failures=failures).verdict])


ALL = (rule, monotonicity, invariance, effect, agreement, difference)
