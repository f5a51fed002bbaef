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
    """A model and its rows. A data file is read by its suffix:

    - `.parquet`, `.pq`: Parquet, with the `parquet` extra. It keeps the order of categories only for text,
      so for numbers give `--order`. Labels: `--label COLUMN`.
    - `.npy`: An array of any shape whose rows flatten to the features. Labels: `--label LABELS.npy`.
    - `.libsvm`, `.svm`, `.svmlight`: LIBSVM. If it matters, `--absent` says whether entries left out are
      `zero` or `missing`, and `--first-index` whether indices start at 0 or 1. The rows stay sparse,
      except for `--like` and for a model that takes its categories from the table, but `--out` has a cell
      for every feature. Labels: In the file. -1 and 1 stand for the classes 0 and 1.
    - `.xlsx`, `.xlsm`: The sheet that has the model's columns, read as a CSV is. If several have them,
      `--sheet` names one. Labels: `--label COLUMN`.
    - Any other: CSV in UTF-8, UTF-16, UTF-32 or Windows-1252. Save text in any other code page as UTF-8.
      Labels: `--label COLUMN`.

    A CSV may use commas, semicolons, tabs or bars, with decimal points or decimal commas. It may have a
    byte-order mark, empty rows, a title in the lines above a header that is within the first 50, and other
    letter case or spaces in that header. Where a file could be read in two ways, the error names the
    option that settles it: `--decimal`, `--header` or `--no-header`. For a model without column names,
    `--ignore` names the columns that are not features.

    Thousands may be grouped, as in "80,805.00" or 80.805,00. With `--decimal .`, 80,805 is 80805; with
    `--decimal ,` it is 80.805. A category, label or column name that is one of the model's but for spaces
    around it, leading zeros, Unicode form or mojibake is read as that one, and refused if it could be two.
    A file with no rows is an error, and so is a formula with no stored value. A workbook may unpack to 1
    MB more than 50 times its size, and span 2 million cells, empty ones included, and 10 more for each of
    its bytes.

    A Total, Sum or Average line among the last six rows of a CSV or a sheet, or right under its header, is
    an error if it has such a label and the other rows' sums or means. With only those numbers, or only the
    label Total or Sum, it is read as a row and named in a warning.

    An empty cell is a gap. So are NA, N/A, #N/A, <NA>, NaN, null and None, in any case, unless the model
    has them as categories.
    """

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
    """The files that a command writes.

    Nothing is replaced without `--overwrite`. Even with it, an output is refused if it is one of the
    inputs, a file in a model's MLflow folder, another output, a read-only file, a pipe or a device, under
    any name or link. To pipe results, use `--json`. A symbolic link is followed, and a file that is
    replaced keeps its permissions.

    Files that belong together are replaced together: an audit's page, JSON and certificates; a property's
    table, picture and queries; an export; a comparison. After an error or a full disk they are all as they
    were. An earlier picture or certificate that the new run has no successor for is removed with them. The
    commands that resume replace `--out` and its journal, and remove the earlier `--certificate`, as they
    start.

    **Long runs.** With `--out`, `verify`, `attack`, `ranges`, `explain` and `agreement` on rows write rows
    as they finish. After Ctrl-C or a kill, run the same command with `--resume`. It ends with the same
    verdicts as an unbroken run, and refuses if the model, the data or an option has changed. `--jobs`,
    `--scheduler` and `--progress` may change. A second run on the same `--out` is refused while the first
    is going. A killed run may leave `.NAME.lock` behind, which blocks nothing.

    After Ctrl-C or SIGTERM, `compare`, `--vnnlib` and the commands about a domain write the finished rows
    or parts to `--out`, and no line for the others. They cannot be resumed. `audit` and `report` write
    nothing.
    """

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
