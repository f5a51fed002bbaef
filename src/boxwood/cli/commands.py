"""The commands."""

from collections.abc import Container
from functools import partial
from pathlib import Path
from typing import Annotated, Any, NoReturn

from typer import Argument, Exit, Option

from boxwood.cli.groups import (
    Domain,
    Extent,
    ModelReading,
    MoveFlags,
    Output,
    Running,
    SingleOutput,
    Source,
    flag,
    takes,
)
from boxwood.errors import InputError

SOME_VIOLATED, BAD_INPUT, SOME_UNPROVEN, FAILED = 1, 2, 3, 4

Overwrite = Annotated[bool, flag("--overwrite", "Replace what is there.")]
Within = Annotated[str | None, takes("AMOUNT[%]", "How far the prediction or the probability may move.")]
Certificate = Annotated[Path | None, takes("FILE", "Write the proofs here, as a zip for `boxwood check`.")]
Ball = Annotated[str | None, takes("inf|0|1|2", "--epsilon is a radius in this norm; inf by default.")]


def exit_with(outcomes: Container[str]) -> NoReturn:
    is_open = "unproven" in outcomes or "bounded" in outcomes
    raise Exit(SOME_VIOLATED if "violated" in outcomes else SOME_UNPROVEN if is_open else 0)


def demo() -> None:
    """Fit a forest, verify it, cross-check the solvers and show a counterexample."""
    from boxwood.cli.demo import run_demo

    run_demo()


def verify(
    source: Source,
    extent: Extent,
    moves: MoveFlags,
    running: Running,
    output: Output,
    norm: Ball = None,
    within: Within = None,
    target: Annotated[
        str | None, takes("CLASS", "Only a change to this class, or its probability, counts.")
    ] = None,
    cross_check: Annotated[bool, flag("--cross-check", "Decide each row by a solver and by box.")] = False,
    exact: Annotated[bool, Option(help="--no-exact stops after the cheap bounds and the climb.")] = True,
    presolve: Annotated[bool, Option(help="--no-presolve sends the backend even the easy rows.")] = True,
    certificate: Certificate = None,
    vnnlib: Annotated[
        Path | None, takes("FILE", "A VNN-LIB property, in place of DATA and its boxes.")
    ] = None,
) -> None:
    """Prove that each row keeps its label in its box, or find a counterexample.

    Exit status: 0 all verified, 1 some violated, 2 bad input, 3 none violated but some unproven.
    """
    from boxwood.cli.inputs import read_question, read_running
    from boxwood.cli.outputs import run_and_deliver, run_to_table
    from boxwood.tasks.verify import verify_question

    if vnnlib is not None:
        from boxwood.tasks.vnnlib import VnnlibResult, verify_vnnlib

        others = [norm, within, target, certificate, output.by, output.resume, not presolve]
        if any(others) or (source, extent, moves) != (Source(source.model), Extent(), MoveFlags()):
            raise InputError("--vnnlib states the whole question, so give only the network and how to run it")
        call = partial(verify_vnnlib, source.model, vnnlib, exact=exact, cross_check=cross_check)
        table = SingleOutput(output.out, output.overwrite, output.json)
        result = run_to_table(
            partial(call, **read_running(running)),
            running,
            table,
            lines_of=lambda boxes, is_done: VnnlibResult(boxes).full_frame()[is_done],
        )
        exit_with([result.verdict])
    verdicts = run_and_deliver(
        lambda options: verify_question(
            read_question(source, extent, moves, norm, within, target), options, certificate
        ),
        *(running, output, source, extent, moves),
        certificate=certificate,
        command="verify",
        norm=norm,
        target=target,
        within=within,
        cross_check=cross_check,
        exact=exact,
        presolve=presolve,
    ).verdicts
    exit_with(verdicts)


def attack(
    source: Source,
    moves: MoveFlags,
    running: Running,
    output: Output,
    norm: Annotated[str, takes("inf|0|1|2", "How distance is measured.")] = "inf",
    target: Annotated[str | None, takes("CLASS", "The class that each example must get.")] = None,
    within: Within = None,
    until: Annotated[str | None, takes("FORMULA", "What to reach, as in 'probability <= 0.1'.")] = None,
    robust_to: Annotated[
        list[str] | None, takes("[COLUMN=]AMOUNT[%]|inf", "Prove all of this box around each example.")
    ] = None,
    alternatives: Annotated[
        int | None, takes("COUNT", "Print up to this many different ways for each row.")
    ] = None,
    tolerance: Annotated[
        float | None, takes("SHARE", "For a network: how close the bounds must come; 0.01 by default.")
    ] = None,
    cross_check: Annotated[bool, flag("--cross-check", "Solve each row on a second backend too.")] = False,
    certificate: Certificate = None,
) -> None:
    """Find the closest input with another label for each row, and prove that none is closer.

    Exit status: 0 all solved, 2 bad input, 3 some only bounded.
    """
    from boxwood.cli.inputs import read_attack
    from boxwood.cli.outputs import print_alternatives, print_changes, run_and_deliver
    from boxwood.tasks.minimal import Adversarials

    if alternatives is not None and alternatives < 1:
        raise InputError("--alternatives must be at least 1")

    def records_of(result: Adversarials) -> list[dict[str, Any]]:
        rows = result.to_records()
        for row, record in enumerate(rows) if alternatives else ():
            record["alternatives"] = result.alternatives(row, alternatives or 1).to_dict("records")
        return rows

    attack = partial(read_attack, source, moves, norm, within, target, tolerance, until, robust_to)
    result = run_and_deliver(
        lambda options: attack().run(options, certificate),
        *(running, output, source, moves),
        certificate=certificate,
        records_of=records_of,
        until=until,
        robust_to=robust_to,
        command="attack",
        norm=norm,
        target=target,
        within=within,
        tolerance=tolerance,
        cross_check=cross_check,
    )
    if not output.json and alternatives:
        print_alternatives(result, alternatives)
    elif not output.json:
        print_changes(result)
    exit_with(result.outcomes)


def check(
    certificate: Annotated[Path, Argument(metavar="CERTIFICATE", help="What --certificate wrote.")],
    reading: ModelReading,
    model: Annotated[Path | None, takes("FILE", "Also confirm that the trees are this model's.")] = None,
    like: Annotated[Path | None, takes("FILE", "The rows, for a model whose import depends on them.")] = None,
    label: Annotated[str | None, takes("COLUMN", "In --like, the labels, which are not a feature.")] = None,
    row: Annotated[
        list[int] | None, takes("NUMBER", "Print all that is proved about it. Repeatable.")
    ] = None,
    json: Annotated[bool, flag("--json", "Print the outcome as JSON.")] = False,
    progress: Annotated[
        bool | None, Option(help="Show a bar. By default, on a terminal once a run is slow.")
    ] = None,
) -> None:
    """Confirm a certificate's proofs in exact arithmetic.

    Exit status: 0 valid, 1 not valid, 2 not a certificate, 3 valid but some verified rows have no proof.
    """
    from boxwood.cli.inputs import CommandInputs
    from boxwood.files.results_file import FORMAT
    from boxwood.tasks.check import check_certificate
    from boxwood.writing import json_text

    loaded = (
        model
        and CommandInputs(Source(model, like=like, label=label, **vars(reading)), needs_rows=False).model
    )
    found = check_certificate(certificate, loaded, progress=progress)
    names = ("valid", "rows", "failures", "uncovered", "mismatch")
    print(
        json_text({"format": FORMAT} | {name: getattr(found, name) for name in names})
        if json
        else found.text(*row or ())
    )
    raise Exit(SOME_VIOLATED if not found.valid else SOME_UNPROVEN if found.uncovered else 0)


def ranges(source: Source, extent: Extent, moves: MoveFlags, running: Running, output: Output) -> None:
    """Find each class's lowest and highest score, or a regressor's prediction, over each row's box.

    Exit status: 0 all exact, 2 bad input, 3 some only bounded.
    """
    from boxwood.cli.inputs import read_region
    from boxwood.cli.outputs import run_and_deliver
    from boxwood.tasks.ranges import ranges_in

    result = run_and_deliver(
        lambda options: ranges_in(read_region(source, extent, moves), options),
        *(running, output, source, extent, moves),
        command="ranges",
    )
    exit_with(result.outcomes)


def explain(
    source: Source,
    domain: Domain,
    running: Running,
    output: Output,
    smallest: Annotated[bool, flag("--smallest", "Find a reason of least size.")] = False,
    widen: Annotated[bool, flag("--widen", "Turn each value into the widest range or set.")] = False,
    within: Within = None,
    fixed: Annotated[list[str] | None, takes("COLUMN", "Every reason keeps it. Repeatable.")] = None,
    cross_check: Annotated[bool, flag("--cross-check", "Decide each step by a solver and by box.")] = False,
) -> None:
    """For each row, find some of its values that force its label, none of which can be dropped.

    Exit status: 0 all solved, 2 bad input, 3 some reached a limit.
    """
    from boxwood.cli.inputs import CommandInputs, read_within
    from boxwood.cli.outputs import reasons_text, run_and_deliver
    from boxwood.tasks.options import Options
    from boxwood.tasks.reasons.call import SufficientReasons, find_reasons

    def call(options: Options) -> SufficientReasons:
        inputs = CommandInputs(source)
        moves = inputs.domain_arguments(domain) | {"fixed": fixed}
        values = moves.pop("domain")
        return find_reasons(
            inputs.model, inputs.features, values, smallest, read_within(within), moves, options, widen=widen
        )

    result = run_and_deliver(
        call,
        *(running, output, source, domain),
        text_of=reasons_text,
        command="explain",
        smallest=smallest,
        widen=widen or None,  # so that a journal from before this option still resumes
        within=within,
        fixed=fixed,
        cross_check=cross_check,
    )
    raise Exit(SOME_UNPROVEN if (result.reasons != "").any() else 0)


def compare(
    source: Source,
    extent: Extent,
    moves: MoveFlags,
    backends: Annotated[
        list[str] | None,
        Option(
            "--backend",
            metavar="NAME",
            help="Repeatable; for trees box, cbc, highs and z3 by default. MODULE:OBJECT names your own.",
        ),
    ] = None,
    norm: Annotated[
        str | None, takes("inf|0|1|2", "Without --epsilon, compare distances in this norm.")
    ] = None,
    within: Within = None,
    timeout: Annotated[float, takes("SECONDS", "The limit for each row.")] = 60,
    presolve: Annotated[bool, Option(help="--no-presolve sends the backends even the easy rows.")] = True,
    out: Annotated[
        Path | None, takes("FOLDER", "Write the table, the pictures and any disputed query here.")
    ] = None,
    overwrite: Overwrite = False,
    json: Annotated[bool, flag("--json", "Print the results as JSON.")] = False,
) -> None:
    """Put the same queries to several backends, and compare their answers and times.

    Exit status: 0 they agree, 2 bad input, 4 they disagree.
    """
    from boxwood.cli.comparison import run_comparison
    from boxwood.cli.inputs import read_attack, read_backend, read_question
    from boxwood.tasks.compare import Comparison, Contenders
    from boxwood.tasks.options import Options

    chosen = [read_backend(name) for name in backends] if backends else None
    run = Contenders(chosen, Options(timeout=timeout, presolve=presolve), out)

    def call() -> Comparison:
        if norm is None or extent != Extent():
            return run.on_boxes(read_question(source, extent, moves, norm, within))
        return run.on_distances(read_attack(source, moves, norm, within))

    comparison = run_comparison(call, out, overwrite=overwrite, as_json=json)
    raise Exit(FAILED if comparison.disagreements else 0)


def export(
    source: Source,
    extent: Extent,
    moves: MoveFlags,
    norm: Ball = None,
    within: Within = None,
    row: Annotated[int, Option(help="Which row, counted from 0.")] = 0,
    formats: Annotated[
        list[str] | None,
        Option("--format", metavar="lp|smt2|z3", help="Repeatable; lp, and for trees smt2, by default."),
    ] = None,
    out: Annotated[Path, takes("FOLDER", "Where to write.")] = Path(),
    overwrite: Overwrite = False,
) -> None:
    """Write one row's MILP and SMT files, one for each rival class, for other solvers to read."""
    from boxwood.cli.inputs import read_question
    from boxwood.tasks.export import row_files, usual_formats
    from boxwood.writing import write_files

    question = read_question(source, extent, moves, norm, within)
    files = dict(row_files(question, row, formats or usual_formats(question)))
    for path in write_files(out, files, overwrite=overwrite):
        print(path)


def surrogate(
    source: Source,
    max_nodes: Annotated[int, Option(help="The most tests that the tree may have.")] = 15,
    max_terms: Annotated[int, Option(help="The most conditions in one m-of-n test.")] = 5,
    min_samples: Annotated[int, Option(help="The rows, real and drawn, behind each test.")] = 1000,
    seed: Annotated[int, Option(help="For the drawn rows and the held-out ones.")] = 0,
    out: Annotated[Path | None, takes("FILE", "Draw the tree to this .png, .svg or .pdf file.")] = None,
    overwrite: Overwrite = False,
) -> None:
    """Fit one readable tree that imitates the model, and print its rules and its fidelity."""
    from boxwood.cli.surrogate import run_surrogate

    sizes = {"max_nodes": max_nodes, "max_terms": max_terms, "min_samples": min_samples}
    run_surrogate(source, sizes, seed, out, overwrite=overwrite)


ALL = (demo, verify, attack, check, ranges, explain, compare, export, surrogate)
