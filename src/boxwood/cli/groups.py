"""The options that commands share, in groups."""

import dataclasses
import functools
import inspect
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option
from typer.core import TyperCommand

from boxwood.destinations import guarding
from boxwood.errors import InputError
from boxwood.region.options import DECLARED, Place, options_for

Group = TypeVar("Group")

_OUTPUTS = ("out", "certificate", "certificates", "export", "picture")
"""Any other option that names a file is an input, which no output may replace."""


def takes(metavar: str, text: str) -> Any:
    return Option(metavar=metavar, help=text)


def flag(name: str, text: str) -> Any:
    return Option(name, help=text)


def _repeated(metavar: str, text: str) -> Any:
    return takes(metavar, f"{text} Repeatable.")


@dataclass(kw_only=True)
class ModelReading:
    trust_pickle: Annotated[
        bool, flag("--trust-pickle", "Allow a pickle or joblib model, which runs code when loaded.")
    ] = False
    base_score: Annotated[
        float | None, Option(help="For an XGBoost dump: the base_score of its training.")
    ] = None
    classes: Annotated[int | None, Option(help="For an XGBoost dump: how many classes it has.")] = None
    plain_trees: Annotated[
        bool | None, flag("--plain-trees", "For an XGBoost dump: no dart, parallel trees or rounded splits.")
    ] = None
    missing: Annotated[float | None, takes("VALUE", "For XGBoost: the value that stands for a gap.")] = None
    threshold: Annotated[
        float | None, takes("PROBABILITY", "Predict the second class from this probability up.")
    ] = None
    grade_from: Annotated[
        list[float] | None,
        _repeated("PROBABILITY", "The label is the number of these cuts that are reached."),
    ] = None
    rounds: Annotated[
        int | None, Option(help="For XGBoost and LightGBM: predict with only this many rounds.")
    ] = None
    output_index: Annotated[
        int | None, Option(help="For a model with several outputs: the one to ask about, from 0.")
    ] = None
    derived: Annotated[
        list[str] | None, _repeated("COLUMN=FORMULA", "It follows from others, as in 'DTI=Debt / Income'.")
    ] = None
    independent: Annotated[bool | None, flag("--independent", "No column follows from others.")] = None


@dataclass
class Source(ModelReading):
    model: Annotated[Path, Argument(metavar="MODEL", help="A saved model.")]
    data: Annotated[
        Path | None, Argument(metavar="[DATA]", help="Rows: CSV, .xlsx, Parquet, .npy or .libsvm.")
    ] = None
    label: Annotated[
        str | None, takes("COLUMN", "The labels. Without them, the prediction must be stable.")
    ] = None
    ignore: Annotated[
        list[str] | None, _repeated("COLUMN", "Not a feature, for a model that has no column names.")
    ] = None
    like: Annotated[
        Path | None, takes("FILE", "For CatBoost and LightGBM: a table with all the categories.")
    ] = None
    decimal: Annotated[str | None, takes("MARK", "A CSV's decimal mark, if it is unclear.")] = None
    header: Annotated[bool | None, Option(help="Whether a CSV has a header, if it is unclear.")] = None
    sheet: Annotated[str | None, takes("NAME", "A workbook's sheet, if several fit.")] = None
    absent: Annotated[
        str | None, takes("zero|missing", "What the entries that a LIBSVM file leaves out are.")
    ] = None
    first_index: Annotated[
        int | None, Option(help="0 or 1: a LIBSVM file's first index, if it is unclear.")
    ] = None


@dataclass
class Extent:
    epsilon: Annotated[
        list[str] | None, _repeated("[COLUMN=]RADIUS[%]", "How far all columns, or this one, may move.")
    ] = None
    lower: Annotated[Path | None, takes("FILE", "Lower bounds, in place of DATA and --epsilon.")] = None
    upper: Annotated[Path | None, takes("FILE", "Upper bounds.")] = None
    unperturbed: Annotated[Path | None, takes("FILE", "The rows that those bounds were drawn around.")] = None


def _with_flags_for(place: Place) -> Callable[[type[Group]], type[Group]]:
    """Gives a group a field for each flag of the options that such a region takes."""

    def add_flags(group: type[Group]) -> type[Group]:
        hints = inspect.get_annotations(group)
        for option in options_for(place):
            for name, metavar, text, holds in DECLARED[option].flags:
                describe = _repeated if holds == list[str] else takes
                hints[name or option] = Annotated[holds | None, describe(metavar, text)]
                setattr(group, name or option, None)
        group.__annotations__ = hints
        return group

    return add_flags


@dataclass
@_with_flags_for("rows")
class MoveFlags:
    """What may change in a row."""


@dataclass
@_with_flags_for("domain")
class Domain:
    domain: Annotated[
        Path | None, takes("FILE", "Columns keep to this table's ranges, categories and gaps.")
    ] = None
    domain_column: Annotated[
        list[str] | None,
        _repeated(
            "[COLUMN=]LOW:HIGH|COLUMN=VALUE",
            "In place of a table: what all numbers, or one column, may hold.",
        ),
    ] = None


@dataclass
class Failures:
    where: Annotated[bool, flag("--where", "Also find the narrowest box that holds every violation.")] = False
    sample: Annotated[
        int | None, takes("COUNT", "Also count the failures among this many uniform draws.")
    ] = None

    def of(self, result: Any) -> dict[str, Any]:
        found = {"where": result.where()} if self.where else {}
        return found if self.sample is None else found | {"sample": result.sample(self.sample)}

    def refuse_on_rows(self) -> None:
        if self != Failures():
            raise InputError("--where and --sample are for a question about all inputs, not about each row")


@dataclass
class Workers:
    jobs: Annotated[int, Option(help="Threads; -1 for one a core.")] = 1
    scheduler: Annotated[str | None, takes("ADDRESS", "Run on this Dask cluster.")] = None
    progress: Annotated[
        bool | None, Option(help="Show a bar. By default, on a terminal once a run is slow.")
    ] = None


@dataclass
class Running(Workers):
    backend: Annotated[str, takes("NAME", "auto, box, branch, highs, cbc, z3, or your MODULE:OBJECT.")] = (
        "auto"
    )
    timeout: Annotated[float, takes("SECONDS", "The limit for each row.")] = 60


@dataclass
class Output:
    out: Annotated[Path | None, takes("FILE", "Write one CSV line a row here, as they finish.")] = None
    overwrite: Annotated[bool, flag("--overwrite", "Replace what is there.")] = False
    resume: Annotated[bool, flag("--resume", "Finish the run that was writing to --out.")] = False
    json: Annotated[bool, flag("--json", "Print the results as JSON.")] = False
    by: Annotated[list[str] | None, _repeated("COLUMN", "Also count the results by this column.")] = None


@dataclass
class SingleOutput:
    out: Annotated[Path | None, takes("FILE", "Write the results here as CSV, once they are done.")] = None
    overwrite: Annotated[bool, flag("--overwrite", "Replace what is there.")] = False
    json: Annotated[bool, flag("--json", "Print the results as JSON.")] = False


class Command(TyperCommand):
    """Of a repeated option the last would win, and a question would then cover less than was typed."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        of_no_question = {field.name for group in (Running, Output) for field in dataclasses.fields(group)}
        for option, count in Counter(self.make_parser(ctx).parse_args(list(args))[2]).items():
            if count > 1 and option.name not in of_no_question and not option.multiple:
                raise InputError(f"give {option.opts[0]} only once")
        return super().parse_args(ctx, args)


def with_option_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Typer wants one parameter an option, so spread each group's fields out, and gather them again."""
    parameters = inspect.signature(command).parameters
    groups = {name: p.annotation for name, p in parameters.items() if dataclasses.is_dataclass(p.annotation)}

    @functools.wraps(command)
    def gathered(**values: Any) -> None:
        inputs = [value for name, value in values.items() if name not in _OUTPUTS]
        constraints = [*(values.get("constraint") or ()), *filter(None, [values.get("when")])]
        for name, group in groups.items():
            values[name] = group(
                **{field.name: values.pop(field.name) for field in dataclasses.fields(group)}
            )  # type: ignore[operator]
        if constraints:  # the data file is read before the options are, and must give these their columns
            vars(values["source"])["constraints"] = constraints
        with guarding(inputs):
            command(**values)

    spread = [
        parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY)
        for name, whole in parameters.items()
        for parameter in (inspect.signature(groups[name]).parameters.values() if name in groups else [whole])  # type: ignore[arg-type]
    ]
    gathered.__signature__ = inspect.Signature(spread)  # type: ignore[attr-defined]
    gathered.__annotations__ = {parameter.name: parameter.annotation for parameter in spread}
    return gathered
