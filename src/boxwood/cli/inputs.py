"""From command-line options to a model, its rows and the arguments of the Python calls."""

import pkgutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from boxwood.cli import words
from boxwood.cli.groups import Domain, Extent, MoveFlags, Running, Source
from boxwood.data.names import listing
from boxwood.errors import InputError
from boxwood.files import inputs as files
from boxwood.model.model import Model
from boxwood.region.options import DECLARED, options_for
from boxwood.region.perturbation import ONE_UNIT
from boxwood.region.reading import LabelledRegion, region_around, require_classifier
from boxwood.tasks.minimal import TOLERANCE, Attack, attack_on
from boxwood.tasks.options import Options
from boxwood.tasks.question import Question


def read_sources(source: Source) -> files.Sources:
    given = vars(source).copy()
    given["derived"] = words.formulas(given["derived"], is_independent=given.pop("independent"))
    if cuts := given.pop("grade_from"):
        if given["threshold"] is not None:
            raise InputError("give --threshold or --grade-from, not both")
        given["threshold"] = cuts
    return files.Sources(n_classes=given.pop("classes"), **given)


class CommandInputs(files.Inputs):
    """Also reads the options whose meaning depends on the model's columns and classes."""

    def __init__(
        self, source: Source, path: Path | None = None, *, old: Path | None = None, needs_rows: bool = True
    ) -> None:
        """What is stated about the model holds for `old` too."""
        if not (path or source.data) and needs_rows:
            raise InputError("give a DATA file after the model")
        sources = read_sources(source)
        earlier = None if old is None else replace(sources, model=old)
        super().__init__(sources, path, old=earlier, needs_rows=needs_rows)

    def class_named(self, name: str | None) -> Any:
        return class_named(self.model, name)

    def domain_arguments(self, domain: Domain) -> dict[str, Any]:
        if domain.domain and domain.domain_column:
            raise InputError("give --domain or --domain-column, not both")
        given = words.domain(domain.domain_column, self.model.columns) if domain.domain_column else None
        return {"domain": self.read_features(domain.domain) if domain.domain else given, **self.moves(domain)}

    def moves(self, group: MoveFlags | Domain) -> dict[str, Any]:
        """Return the keywords of the options that were given."""
        return {option: self._read_option(option, *values) for option, values in given_options(group).items()}

    def _read_option(self, option: str, value: Any, *others: Any) -> Any:
        flag = f"--{option.replace('_', '-')}"
        match DECLARED[option].form:
            case "units" if len(value) == 1 and value[0].isalpha():
                return value[0]
            case "amounts" | "units":
                return words.amounts(value, flag)
            case "values":
                return words.value_sets(value, flag, self.model.columns)
            case "groups":
                return words.groups(value)
            case "limits":
                return words.limits(value, *others)
            case "directions":
                return words.directions(value, *others)
            case "table":
                return self.read_another(value)[0]
        return value


def given_options(group: MoveFlags | Domain) -> dict[str, list[Any]]:
    """Return, for each option that was given, the values of its flags."""
    values = {
        option: [getattr(group, flag.name or option, None) for flag in declared.flags]
        for option, declared in DECLARED.items()
    }
    return {option: flags for option, flags in values.items() if any(flags)}


def read_region(source: Source, extent: Extent, moves: MoveFlags, norm: str | None = None) -> LabelledRegion:
    if not has_bounds(source, extent, moves, norm):
        epsilon, inputs = read_epsilon(extent, moves), CommandInputs(source)
        return region_around(inputs.model, *inputs.labelled, epsilon, inputs.moves(moves), norm or "inf")
    inputs = CommandInputs(source, extent.lower)
    return inputs.region_between(extent.upper, extent.unperturbed, inputs.moves(moves))


def read_question(
    source: Source,
    extent: Extent,
    moves: MoveFlags,
    norm: str | None,
    within: str | None,
    target: str | None = None,
) -> Question:
    rows = read_region(source, extent, moves, norm)
    return Question.of_stability(rows, read_within(within), class_named(rows.model, target))


def class_named(model: Model, name: str | None) -> Any:
    classes = [] if name is None else require_classifier(model).tolist()
    if name is not None and name not in map(str, classes):
        raise InputError(f"{name!r} is not one of the model's classes, {listing(classes)}")
    return next((label for label in classes if str(label) == name), None)


def has_bounds(source: Source, extent: Extent, moves: MoveFlags, norm: str | None) -> bool:
    if extent.lower is None and extent.upper is None:
        if extent.unperturbed:
            raise InputError("--unperturbed goes with --lower and --upper")
        return False
    if extent.lower is None or extent.upper is None:
        raise InputError("--lower and --upper go together")
    if source.data or extent.epsilon or norm or given_options(moves).keys() - options_for("bounds"):
        raise InputError(
            "--lower and --upper are the whole box; only --free, --integer and the like add to them"
        )
    return True


def read_attack(
    source: Source,
    moves: MoveFlags,
    norm: str,
    within: str | None,
    target: str | None = None,
    tolerance: float | None = None,
    until: str | None = None,
    robust_to: list[str] | None = None,
) -> Attack:
    inputs = CommandInputs(source)
    unit = region_around(inputs.model, *inputs.labelled, ONE_UNIT, inputs.moves(moves))
    wanted = inputs.class_named(target), read_within(within), until, words.amounts(robust_to, "--robust-to")
    return attack_on(unit, norm, *wanted, TOLERANCE if tolerance is None else tolerance)


def read_within(within: str | None) -> Any:
    return None if within is None else words.amounts([within], "--within")


def read_options(running: Running, **choices: Any) -> Options:
    return Options(read_backend(running.backend), running.timeout, running.jobs, running.progress, **choices)


def read_running(running: Running) -> dict[str, Any]:
    """As the keywords of a public call."""
    backend = read_backend(running.backend)
    return {
        "backend": backend,
        "timeout": running.timeout,
        "n_jobs": running.jobs,
        "progress": running.progress,
    }


def read_backend(name: str) -> Any:
    """A built-in name, or the user's own backend, or its class, as MODULE:OBJECT."""
    if ":" not in name:
        return name
    try:
        found = pkgutil.resolve_name(name)
    except (AttributeError, ImportError, ValueError) as error:
        raise InputError(
            f"cannot import the backend {name} ({error}); is its folder on PYTHONPATH?"
        ) from error
    return found() if isinstance(found, type) else found


def read_epsilon(extent: Extent, moves: MoveFlags) -> Any:
    if not (extent.epsilon or given_options(moves)):
        raise InputError("say how far the rows may move with --epsilon, or give --lower and --upper")
    return words.amounts(extent.epsilon, "--epsilon")
