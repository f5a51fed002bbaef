"""An audit's keys, from a TOML file or from Python, checked before anything runs."""

import difflib
import math
import numbers
import os
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any, NamedTuple

import pandas as pd

from boxwood.data.names import listing, split_shares
from boxwood.errors import InputError
from boxwood.files.inputs import MODEL_OPTIONS, Sources
from boxwood.formulas.parser import read_condition
from boxwood.region.constraints import parsed
from boxwood.region.options import DECLARED, options_for
from boxwood.report.toml_file import read_toml
from boxwood.tasks.options import Options

ROBUSTNESS, MONOTONICITY, INVARIANCE, AGREEMENT = "robustness", "monotonicity", "invariance", "agreement"
RULE, EFFECT, DIFFERENCE = "rule", "effect", "difference"
KINDS = {
    ROBUSTNESS: "Each row keeps its decision under the allowed changes.",
    MONOTONICITY: "The score moves only one way along a column.",
    INVARIANCE: "Some columns alone never change the decision.",
    AGREEMENT: "This model and an old one decide alike.",
    RULE: "Every input that meets a condition gets a stated outcome.",
    EFFECT: "Some columns alone move the score by at most a limit.",
    DIFFERENCE: "This model's score and an old one's differ by at most a limit.",
}
TOP = "top"
"""The place of a key that comes before the first check."""
ANY_INPUT = "any"
"""The `domain` that is None in Python, which TOML cannot write."""


class Form(NamedTuple):
    types: Any
    words: str


class Key(NamedTuple):
    places: tuple[str, ...]
    """These are the kinds of check that take it, and `TOP` if the file as a whole does."""
    description: str
    form: Form | None = None
    """Without one, the call that gets the value checks it."""
    is_required: bool = False


_TEXT, _SWITCH = Form(str, "text"), Form(bool, "true or false")
_WHOLE = Form(numbers.Integral, "a whole number")
_AT_TOP, _IN_CHECKS, _ANYWHERE = (TOP,), tuple(KINDS), (TOP, *KINDS)
_WITH_SHARES = (ROBUSTNESS, MONOTONICITY, INVARIANCE, AGREEMENT)
_IN_BOXES = (ROBUSTNESS, AGREEMENT)
_ON_DOMAINS = tuple(kind for kind in KINDS if kind != ROBUSTNESS)
_MOVES = {
    "clip": "No value moves beyond these limits, given for all columns or by name.",
    "scale": 'The unit of `epsilon` in each column is "iqr", "std", "range" or a number.',
    "reference": "A named `scale` is measured in this table, and not in the data.",
    "direction": 'It maps columns that move one way to "up" or "down"; in an agreement, "up" by itself '
    'lets the new score be any amount higher, and "down" lower.',
    "fixed": "These numeric columns do not move.",
    "free": "These columns may take any category, or those listed under their names.",
    "integer": "These columns take whole values only.",
    "step": "A value that changes becomes a multiple of this.",
    "may_blank": "These columns may become blank.",
    "may_fill": "It maps columns to the range or the values that a blank in them may become.",
    "one_hot": "In each of these groups of dummies, exactly one is 1.",
    "constraints": 'Only inputs that meet these conditions are covered, as in ["Amount <= Price"].',
    "cost": "It maps columns to the distance that a change of category, or to or from a blank, counts as.",
}

KEYS: dict[str, Key] = {
    "model": Key(_AT_TOP, "The file of the model that is audited.", is_required=True),
    "data": Key(_AT_TOP, "The file of the rows, whose ranges and categories are also the default domain."),
    "label": Key(
        (TOP, ROBUSTNESS),
        "At the top it names the true labels' column; in a check, false asks about the predictions instead.",
    ),
    "title": Key(_AT_TOP, "The heading of the page.", _TEXT),
    "class_names": Key(_AT_TOP, 'Words for the classes, as in { 0 = "approved", 1 = "declined" }.'),
    "id": Key(_AT_TOP, "The column that names each row, on the page and for a baseline."),
    "show": Key(_AT_TOP, "Further columns to put on the page and in the JSON."),
    "group_by": Key(
        (TOP, *_WITH_SHARES, RULE), "Columns of up to 1,000 values, by each of which the rows are counted."
    ),
    "training": Key(_AT_TOP, "A file of labelled rows, from which each row gets a trust score."),
    "curve_rows": Key(_AT_TOP, "The most rows in the pictures, which is 1,000 by default.", _WHOLE),
    "check": Key(_AT_TOP, "Each [[check]] is one requirement.", is_required=True),
    "derived": Key(_AT_TOP, 'Columns that follow from others, as in { DTI = "Debt / Income" }.'),
    "threshold": Key(_AT_TOP, "The probability at which the decision changes, or a list of cuts for grades."),
    "missing": Key(_AT_TOP, "The number that the model reads as a blank."),
    "rounds": Key(_AT_TOP, "How many of a booster's rounds are in use.", _WHOLE),
    "output_index": Key(_AT_TOP, "Which output is meant, if the model has several.", _WHOLE),
    "base_score": Key(_AT_TOP, "The base score of an XGBoost dump, which does not store it."),
    "n_classes": Key(_AT_TOP, "The number of classes of an XGBoost dump, which does not store it.", _WHOLE),
    "plain_trees": Key(_AT_TOP, "An XGBoost dump has no dart, parallel trees or rounded splits.", _SWITCH),
    "like": Key(_AT_TOP, "A table with the columns and dtypes that the model is given in use."),
    "ignore": Key(
        _AT_TOP, "Columns of the data file that are no features.", Form(list | tuple, "a list of columns")
    ),
    "decimal": Key(_AT_TOP, "The decimal mark of a CSV file.", _TEXT),
    "header": Key(_AT_TOP, "Whether a CSV file's first line holds the columns' names.", _SWITCH),
    "sheet": Key(_AT_TOP, "The sheet of a workbook that holds the rows.", _TEXT),
    "absent": Key(_AT_TOP, 'An entry that a LIBSVM file leaves out is "zero" or "missing".', _TEXT),
    "first_index": Key(_AT_TOP, "The number of the first feature in a LIBSVM file.", _WHOLE),
    "backend": Key(_ANYWHERE, 'The solver that decides, which is "auto" by default.'),
    "timeout": Key(
        _ANYWHERE, "The seconds for each row, or each part of a question, which are 60 by default."
    ),
    "n_jobs": Key(_ANYWHERE, "The number of threads, or -1 for one a core.", _WHOLE),
    "cross_check": Key(_ANYWHERE, "A second backend decides everything again."),
    "name": Key(_IN_CHECKS, "The check's name, on the page and for a baseline.", _TEXT),
    "kind": Key(_IN_CHECKS, "Which property is checked.", _TEXT, is_required=True),
    "at_least": Key(_WITH_SHARES, "The share of the rows that must be proved, which is all by default."),
    "each_group": Key(_WITH_SHARES, "Every group of `group_by` must reach the share too.", _SWITCH),
    "at_most": Key(
        (EFFECT, DIFFERENCE),
        "The limit, in probability or in a regressor's units, which the proved upper bound must not exceed.",
        is_required=True,
    ),
    "domain": Key(
        _ON_DOMAINS, 'The inputs to cover in place of the data\'s ranges: "any", a file, or values by column.'
    ),
    "epsilon": Key(
        (*_IN_BOXES, EFFECT),
        'How far each column may move: a number or a share such as "5%", or one by name.',
    ),
    "norm": Key((ROBUSTNESS,), "With 0, 1 or 2, `epsilon` is the radius of a ball in that norm."),
    "lower": Key((ROBUSTNESS,), "A file with the lower bounds of each row's box, in place of `epsilon`."),
    "upper": Key((ROBUSTNESS,), "A file with the upper bounds of each row's box."),
    "unperturbed": Key((ROBUSTNESS,), "A file with the rows that `lower` and `upper` were drawn around."),
    "exact": Key((ROBUSTNESS,), "With false no solver runs, which may leave rows unproven.", _SWITCH),
    "presolve": Key((ROBUSTNESS,), "With false the backend decides even the easy rows.", _SWITCH),
    "within": Key(
        (*_IN_BOXES, INVARIANCE),
        "The probability or prediction must stay within this amount or share, whatever the decision is.",
    ),
    "target": Key(
        _IN_CHECKS,
        "The class whose probability is meant or, for robustness without `within`, "
        "the only class to which a change counts.",
    ),
    "score": Key((MONOTONICITY, EFFECT), 'With "raw" it is about the raw score, and not the probability.'),
    "directions": Key(
        (MONOTONICITY,),
        'It maps columns to "up", to "down", or to their categories from the lowest score to the highest.',
        is_required=True,
    ),
    "tolerance": Key((MONOTONICITY,), "A move the wrong way of at most this is no violation."),
    "columns": Key((INVARIANCE, EFFECT), "The columns that change while the others stay.", is_required=True),
    "confidence": Key((INVARIANCE,), "Only a probability that goes from 1 minus this up to this counts."),
    "old": Key(
        (AGREEMENT, DIFFERENCE),
        'The other model\'s file, or a table of its keys, as in { model = "old.json", threshold = 0.3 }.',
        is_required=True,
    ),
    "relative": Key((DIFFERENCE,), "The difference is a share of the old model's value.", _SWITCH),
    "when": Key((RULE,), 'The rule applies to the inputs that meet this condition, as in "Age < 18".', _TEXT),
    "then": Key(
        (RULE,), "The condition on their `label`, `probability` or `prediction`.", _TEXT, is_required=True
    ),
    "certificate": Key(
        (ROBUSTNESS, RULE), "A file for the check's proofs.", Form(str | os.PathLike, "a file's name")
    ),
    **{
        name: Key(
            _IN_CHECKS if name in options_for("domain") else _IN_BOXES,
            _MOVES.get(name, DECLARED[name].flags[0].help),
        )
        for name in options_for("rows")
    },
}
"""Every key of an audit file."""

_RUNNING = ("backend", "timeout", "n_jobs", "cross_check", "exact", "presolve")
_SOURCES = tuple(field.name for field in fields(Sources) if field.name in KEYS.keys() - {"constraints"})
_FILES = ("model", "data", "like", "training", "old", "domain", "reference", "lower", "upper", "unperturbed")
_OTHER_NAMES = {
    "by": "group_by", "eps": "epsilon", "radius": "epsilon", "only_up": "direction", "only_down": "direction",
    "share": "at_least", "type": "kind", "x": "data", "y": "label", "target": "label", "limit": "at_most",
}  # fmt: skip


def keys_of(place: str) -> list[str]:
    """Return the keys that a kind of check takes, or those of `TOP`."""
    return [name for name, key in KEYS.items() if place in key.places]


@dataclass(frozen=True, eq=False)
class Check:
    name: str
    kind: str
    at_least: float
    group_by: tuple[Any, ...]
    running: Options
    stated: dict[str, Any]
    """All its keys but the name and the kind, as they were given. A file is a `Path`."""
    id: Any
    show: tuple[Any, ...]
    at_most: float | None = None
    """This is the limit of an effect or a difference."""
    is_relative: bool = False

    @property
    def each_group(self) -> bool:
        return bool(self.stated.get("each_group"))

    @property
    def is_one_sided(self) -> bool:
        """In an agreement, a `direction` that is one word is about the scores, and not about columns."""
        return self.kind == AGREEMENT and isinstance(self.stated.get("direction"), str)

    def given(self, *keys: str) -> dict[str, Any]:
        return {key: self.stated[key] for key in keys if key in self.stated}


@dataclass(frozen=True, eq=False)
class Plan:
    sources: Sources
    checks: list[Check]
    stated: dict[str, Any]
    """The keys outside the checks, as they were given."""
    file: Path | None

    @property
    def group_by(self) -> tuple[Any, ...]:
        return _columns(self.stated, "group_by")

    def sources_of_old(self, check: Check) -> Sources:
        """What is stated about the model holds for the old one too, unless that has a table of its own."""
        if not isinstance(old := check.stated["old"], Mapping):
            return replace(self.sources, model=old)
        options: dict[str, Any] = dict.fromkeys(MODEL_OPTIONS) | dict(old)
        return replace(self.sources, **options)

    def inputs(self) -> list[Any]:
        """The values of all the keys but those that name a file to write."""
        return [self.file, self.stated, *(check.stated | {"certificate": None} for check in self.checks)]


def read_plan(file: Path | None, keys: Mapping[str, Any], progress: bool | None, trust_pickle: bool) -> Plan:
    """`keys` add to the file's, and replace them."""
    given = ({} if file is None else _read_file(file)) | _with_paths(keys, Path())
    if "trust_pickle" in given:
        raise InputError("a file cannot vouch for a pickle, which runs code; pass --trust-pickle yourself")
    _check_keys(given, keys_of(TOP))
    _columns(given, "group_by")  # even if every check has its own
    if "id" in given:
        _require_a_name(given["id"], "id")
    if "model" not in given:
        raise InputError('name the model first, as in model = "model.skops"')
    if given.get("curve_rows", 1) < 1:
        raise InputError(f"curve_rows must be a whole number above 0, not {given['curve_rows']!r}")
    listed = given.pop("check", [])
    listed = [listed] if isinstance(listed, Mapping) else listed
    if not (isinstance(listed, list | tuple) and listed and all(isinstance(c, Mapping) for c in listed)):
        raise InputError("an audit needs at least one [[check]]; in Python, check=[{...}]")
    checks = []
    for number, check in enumerate(listed, 1):
        try:
            checks.append(_read_check(check, given, progress))
        except InputError as error:
            raise InputError(f"check {check.get('name', number)!r}: {error}") from None
    if repeated := [name for name, count in Counter(check.name for check in checks).items() if count > 1]:
        raise InputError(f"two checks are named {repeated[0]!r}; give each its own name")
    conditions = [each for check in checks for each in parsed(check.stated.get("constraints"))]
    conditions += [read_condition(check.stated["when"], "when") for check in checks if "when" in check.stated]
    constraints = list(dict.fromkeys(each.text for each in conditions))
    sources = Sources(
        trust_pickle=trust_pickle,
        constraints=constraints,
        **{key: given[key] for key in _SOURCES if key in given},
    )
    return Plan(sources, checks, given, file)


def _read_file(file: Path) -> dict[str, Any]:
    keys = read_toml(file)
    for key in ("model", "like", "training"):
        if not isinstance(keys.get(key, ""), str):
            raise InputError(f"{key} must be a file's name, in quotes")
    for key in ("label", "ignore", "base_score"):
        if isinstance(keys.get(key), list) and any(isinstance(item, list | dict) for item in keys[key]):
            raise InputError(f"{key} cannot hold lists or tables")
    if str(keys.get("label")).lower().endswith(".npy"):
        keys["label"] = str(file.parent / keys["label"])
    checks = keys.get("check", [])
    for check in [checks] if isinstance(checks, dict) else checks if isinstance(checks, list) else []:
        if isinstance(check, dict):
            check |= _with_paths(check, file.parent)
    return _with_paths(keys, file.parent)


def _with_paths(keys: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    """None stands for a key that was left out, except where it has a meaning."""
    found = {key: value for key, value in keys.items() if value is not None or key in ("timeout", "n_jobs")}
    if "domain" in keys and keys["domain"] is None:
        found["domain"] = ANY_INPUT
    for key, value in found.items():
        if key == "old" and isinstance(value, Mapping):
            found[key] = _with_paths(value, folder)
        elif key in (*_FILES, "certificate") and isinstance(value, str | os.PathLike):
            found[key] = value if (key, value) == ("domain", ANY_INPUT) else folder / value
    return found


def _read_check(given: Mapping[str, Any], audit: Mapping[str, Any], progress: bool | None) -> Check:
    if (kind := given.get("kind")) is None:
        _check_keys(given, {key for each in KINDS for key in keys_of(each)})
    if not isinstance(kind, str) or kind not in KINDS:
        raise InputError(f"its kind must be one of {listing(KINDS)}, not {kind!r}{_suggestion(kind, KINDS)}")
    _check_keys(given, keys_of(kind))
    keys = _with_paths(given, Path())
    for key in keys_of(kind):
        if KEYS[key].is_required and key not in keys:
            raise InputError(f"a check of {kind} needs the key {key!r}")
    if isinstance(old := keys.get("old"), Mapping):
        _check_keys(old, ("model", *MODEL_OPTIONS))
        if "model" not in old:
            raise InputError("as a table, `old` needs the key 'model'")
    if "label" in given:
        keys["label"] = _uses_labels(given["label"], keys, audit)
    if not pd.api.types.is_scalar(keys.get("target")):
        raise InputError("target must be one class")
    at_least, _ = split_shares(keys.get("at_least", 1))
    if isinstance(at_least, bool) or not (isinstance(at_least, numbers.Real) and 0 <= float(at_least) <= 1):
        raise InputError(f'at_least must be a share from 0 to 1, such as 0.9 or "90%", not {at_least!r}')
    inherited = {**audit, **keys}
    if not (group_by := _columns(inherited, "group_by")) and keys.get("each_group"):
        raise InputError("`each_group` needs groups; name their column with `group_by`")
    return Check(
        keys.get("name", kind.capitalize()),
        kind,
        float(at_least),
        group_by,
        Options(progress=progress, **{key: inherited[key] for key in _RUNNING if key in inherited}),
        {key: value for key, value in keys.items() if key not in ("name", "kind")},
        audit.get("id"),
        _columns(audit, "show"),
        *_read_limit(keys),
    )


def _uses_labels(label: Any, keys: Mapping[str, Any], audit: Mapping[str, Any]) -> bool:
    if label is None or label is False:
        return False
    if label is not True:
        raise InputError("name the labels at the top; in a check, label = false asks about the predictions")
    if "label" not in audit:
        raise InputError("label = true needs labels; name their column at the top")
    if "within" in keys:
        raise InputError("with `within` the labels play no part, so leave out label = true")
    return True


def _read_limit(keys: Mapping[str, Any]) -> tuple[float | None, bool]:
    """Return `at_most`, and whether it is a share of the old model's value."""
    if "at_most" not in keys:
        return None, False
    limit, is_share = split_shares(keys["at_most"])
    if isinstance(limit, bool) or not (isinstance(limit, numbers.Real) and 0 <= float(limit) < math.inf):
        raise InputError(f"at_most must be a number of zero or more, not {keys['at_most']!r}")
    if is_share and keys["kind"] == EFFECT:
        raise InputError(
            "an effect's at_most is a number, such as 0.05 for five points of probability; "
            "for a share of the score, use an invariance check with `within`"
        )
    if is_share and not keys.get("relative"):
        raise InputError(
            "for a share of the old model's value, add relative = true; "
            "for points of probability, give at_most as a number, such as 0.05"
        )
    return float(limit), bool(keys.get("relative"))


def _columns(keys: Mapping[str, Any], key: str) -> tuple[Any, ...]:
    given = keys.get(key, ())
    names = tuple(given) if isinstance(given, list | tuple | pd.Index) else (given,)
    for name in names:
        _require_a_name(name, key)
    return names


def _require_a_name(name: Any, key: str) -> None:
    """The keys are repeated on the page, where a column's values and index must not end up."""
    if not all(map(pd.api.types.is_scalar, name if isinstance(name, tuple) else [name])):
        raise InputError(
            f"{key} takes a column's name, not a {type(name).__name__}; put the column in the data"
        )


def _check_keys(keys: Mapping[str, Any], known: Collection[str]) -> None:
    for key, value in keys.items():
        if key not in known:
            raise InputError(f"unknown key {key!r}{_advice(key, known)}")
        if (form := KEYS[key].form) and value is not None and not isinstance(value, form.types):
            raise InputError(f"{key} must be {form.words}, not {value!r}")


def _advice(key: str, known: Collection[str]) -> str:
    if key not in KEYS:
        return _suggestion(key, known) or f"; the keys here are {', '.join(sorted(known))}"
    if kinds := [kind for kind in KINDS if kind in KEYS[key].places]:
        hint = _suggestion(key, known) if key in _OTHER_NAMES else ""
        return hint or f"; it belongs in a [[check]] of {' or '.join(kinds)}"
    return "; it belongs at the top, before the first [[check]]"


def _suggestion(word: Any, known: Collection[str]) -> str:
    loose = str(word).casefold().replace("-", "_")
    close = difflib.get_close_matches(_OTHER_NAMES.get(loose, loose), known, 1)
    return "".join(f"; did you mean {name!r}?" for name in close)
