"""An audit's keys, from a TOML file or from Python, checked before anything runs."""

import difflib
import numbers
import os
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import Any

import pandas as pd

from boxwood.data.names import listing, split_shares
from boxwood.errors import InputError
from boxwood.files.inputs import MODEL_OPTIONS, Sources
from boxwood.region.constraints import parsed
from boxwood.region.options import options_for
from boxwood.report.toml_file import read_toml
from boxwood.tasks.options import Options

ROBUSTNESS, MONOTONICITY, INVARIANCE, AGREEMENT = "robustness", "monotonicity", "invariance", "agreement"
ANY_INPUT = "any"
"""The `domain` that is None in Python, which TOML cannot write."""

_RUNNING = ("backend", "timeout", "n_jobs", "cross_check")
_SOURCES = tuple(field.name for field in fields(Sources) if field.name not in ("trust_pickle", "constraints"))
_AUDIT_KEYS = (*_SOURCES, *_RUNNING, "check", "title", "id", "show", "group_by", "training", "curve_rows")
_CHECK_KEYS = (*_RUNNING, "name", "kind", "at_least", "group_by")
_KEYS_OF_KIND = {
    ROBUSTNESS: (
        *options_for("rows"),
        "epsilon",
        "norm",
        "within",
        "lower",
        "upper",
        "unperturbed",
        "certificate",
    ),
    MONOTONICITY: ("directions", "target", "score", "domain", *options_for("domain")),
    INVARIANCE: ("columns", "confidence", "domain", *options_for("domain")),
    AGREEMENT: (*options_for("rows"), "old", "epsilon", "within", "domain"),
}
_REQUIRED = {MONOTONICITY: "directions", INVARIANCE: "columns", AGREEMENT: "old"}
_FILES = ("model", "data", "like", "training", "old", "domain", "reference", "lower", "upper", "unperturbed")
_OTHER_NAMES = {
    "by": "group_by", "eps": "epsilon", "radius": "epsilon", "only_up": "direction", "only_down": "direction",
    "share": "at_least", "type": "kind", "x": "data", "y": "label", "target": "label",
}  # fmt: skip
_TYPES: dict[str, tuple[Any, str]] = {
    **dict.fromkeys(("name", "kind", "title", "decimal", "sheet", "absent"), (str, "text")),
    **dict.fromkeys(
        ("n_jobs", "curve_rows", "first_index", "n_classes", "rounds", "output_index"),
        (numbers.Integral, "a whole number"),
    ),
    **dict.fromkeys(("header", "plain_trees"), (bool, "true or false")),
    "ignore": (list | tuple, "a list of columns"),
    "certificate": (str | os.PathLike, "a file's name"),
}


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

    def given(self, *keys: str) -> dict[str, Any]:
        return {key: self.stated[key] for key in keys if key in self.stated}


@dataclass(frozen=True, eq=False)
class Plan:
    sources: Sources
    checks: list[Check]
    stated: dict[str, Any]
    """The keys outside the checks, as they were given."""
    file: Path | None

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
    _check_keys(given, _AUDIT_KEYS)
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
            checks.append(_read_check(_with_paths(check, Path()), given, progress))
        except InputError as error:
            raise InputError(f"check {check.get('name', number)!r}: {error}") from None
    if repeated := [name for name, count in Counter(check.name for check in checks).items() if count > 1]:
        raise InputError(f"two checks are named {repeated[0]!r}; give each its own name")
    constraints = list(
        dict.fromkeys(each.text for check in checks for each in parsed(check.stated.get("constraints")))
    )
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


def _read_check(keys: dict[str, Any], audit: Mapping[str, Any], progress: bool | None) -> Check:
    if (kind := keys.get("kind")) is None:
        _check_keys(keys, {*_CHECK_KEYS, *(key for taken in _KEYS_OF_KIND.values() for key in taken)})
    if not isinstance(kind, str) or kind not in _KEYS_OF_KIND:
        hint = _suggestion(kind, _KEYS_OF_KIND)
        raise InputError(f"its kind must be one of {listing(_KEYS_OF_KIND)}, not {kind!r}{hint}")
    _check_keys(keys, (*_CHECK_KEYS, *_KEYS_OF_KIND[kind]))
    if (required := _REQUIRED.get(kind)) and required not in keys:
        raise InputError(f"a check of {kind} needs the key {required!r}")
    if isinstance(old := keys.get("old"), Mapping):
        _check_keys(old, ("model", *MODEL_OPTIONS))
        if "model" not in old:
            raise InputError("as a table, `old` needs the key 'model'")
    at_least, _ = split_shares(keys.get("at_least", 1))
    if isinstance(at_least, bool) or not (isinstance(at_least, numbers.Real) and 0 <= float(at_least) <= 1):
        raise InputError(f'at_least must be a share from 0 to 1, such as 0.9 or "90%", not {at_least!r}')
    inherited = {**audit, **keys}
    return Check(
        keys.get("name", kind.capitalize()),
        kind,
        float(at_least),
        _columns(inherited.get("group_by", ())),
        Options(progress=progress, **{key: inherited[key] for key in _RUNNING if key in inherited}),
        {key: value for key, value in keys.items() if key not in ("name", "kind")},
        audit.get("id"),
        _columns(audit.get("show", ())),
    )


def _columns(names: Any) -> tuple[Any, ...]:
    return tuple(names) if isinstance(names, list | tuple | pd.Index) else (names,)


def _check_keys(keys: Mapping[str, Any], known: Collection[str]) -> None:
    for key, value in keys.items():
        if key not in known:
            raise InputError(f"unknown key {key!r}{_advice(key, known)}")
        if key in _TYPES and value is not None and not isinstance(value, _TYPES[key][0]):
            raise InputError(f"{key} must be {_TYPES[key][1]}, not {value!r}")


def _advice(key: str, known: Collection[str]) -> str:
    if hint := _suggestion(key, known, closeness=0.8):
        return hint
    if key in _AUDIT_KEYS:
        return "; it belongs at the top, before the first [[check]]"
    if kinds := [kind for kind, taken in _KEYS_OF_KIND.items() if key in (*taken, *_CHECK_KEYS)]:
        return f"; it belongs in a [[check]] of {' or '.join(kinds)}"
    return _suggestion(key, known) or f"; the keys here are {', '.join(sorted(known))}"


def _suggestion(word: Any, known: Collection[str], closeness: float = 0.6) -> str:
    loose = str(word).casefold().replace("-", "_")
    close = difflib.get_close_matches(_OTHER_NAMES.get(loose, loose), known, 1, closeness)
    return "".join(f"; did you mean {name!r}?" for name in close)
