"""Runs an audit's checks, and writes its page, its JSON and its certificates."""

import contextlib
import json
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from html import escape
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Unpack

import pandas as pd

from boxwood.backends.base import Backend
from boxwood.destinations import guarding, reserve
from boxwood.errors import InputError, ModelError
from boxwood.files.inputs import Inputs
from boxwood.files.results_file import FORMAT
from boxwood.proof.archive import is_certificate
from boxwood.region.options import Moves, checked
from boxwood.report.baseline import compare, read_baseline
from boxwood.report.checks import PreparedCheck
from boxwood.report.outcome import CheckResult
from boxwood.report.page import Page
from boxwood.report.plan import ROBUSTNESS, Check, Plan, read_plan
from boxwood.report.record import audit_record, check_record
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED, overall
from boxwood.tasks.verify import Verification
from boxwood.writing import json_text, remove_outdated, together, write_files, write_text

FileName = str | os.PathLike[str]


def audit(
    file: FileName | None = None,
    /,
    *,
    out: FileName | None = None,
    baseline: FileName | None = None,
    certificates: FileName | None = None,
    overwrite: bool = False,
    trust_pickle: bool = False,
    progress: bool | None = None,
    **keys: Any,
) -> "Audit":
    """Run the named checks of an audit file, or of the same keys given here.

    Args:
        file: A TOML file. Keys given here add to its keys, and replace them; they may be fitted models
            and tables in place of the names of files. The file is UTF-8, of up to 10 MB, with keys and
            lists nested at most 32 deep.
        out: The page to write, with the JSON beside it under the suffix `.json`. If `out` has that suffix
            itself, only the JSON is written.
        baseline: An earlier audit's JSON. The result lists what got worse.
        certificates: A folder for the proofs of each check that can have them.
        overwrite: Replace files that are there.
    """
    plan = read_plan(None if file is None else Path(file), keys, progress, trust_pickle)
    page, folder, earlier = (None if name is None else Path(name) for name in (out, certificates, baseline))
    if page is None or page.suffix.lower() == ".json":
        return run_audit(plan, Files(None, page, folder, earlier, overwrite))
    return run_audit(plan, Files(page, page.parent / f"{page.stem}.json", folder, earlier, overwrite))


def write_report(
    model: Any,
    X: Any = None,
    y: Any = None,
    *,
    out: FileName,
    epsilon: Any = None,
    lower: Any = None,
    upper: Any = None,
    norm: str | float = "inf",
    within: float | str | None = None,
    at_least: float | None = None,
    group_by: Any = None,
    id: Any = None,
    show: Any = None,
    training: tuple[Any, Any] | None = None,
    title: str | None = None,
    curve_rows: int | None = None,
    overwrite: bool = False,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    **moves: Unpack[Moves],
) -> "Audit":
    """Run an audit of one robustness check, and write only its page.

    With `lower` and `upper` in place of `epsilon`, `X` is the unperturbed rows, and may be left out.
    The other arguments are `verify`'s, and the keys of an audit.

    Args:
        at_least: The share of the rows that must be verified for the check to pass.
        group_by: Columns of up to 1,000 values. Each gets its own table of results.
        id: The column that names each row, on the page and for baselines.
        show: Other columns to put on the page and in the JSON.
        training: Labelled rows, for a column of trust scores.
        title: The page's heading.
        curve_rows: The most rows in the pictures.
    """
    if X is None and lower is None:
        raise InputError("give the rows, or `lower` and `upper`")
    rows = {"data": X} if lower is None else {}
    check = {"epsilon": epsilon, "lower": lower, "upper": upper, "unperturbed": None if rows else X}
    check |= {
        "norm": None if norm == "inf" else norm,
        "within": within,
        "at_least": at_least,
        **checked(moves),
    }
    keys = {"model": model, **rows, "label": y, "group_by": group_by, "id": id, "show": show}
    keys |= {"training": training, "title": title, "curve_rows": curve_rows}
    keys |= {"backend": backend, "timeout": timeout, "n_jobs": n_jobs}
    plan = plan_of_a_report(keys, check, progress)
    return run_audit(plan, Files(Path(out), overwrite=overwrite))


def plan_of_a_report(keys: Mapping[str, Any], check: Mapping[str, Any], progress: bool | None) -> Plan:
    return read_plan(None, {**keys, "check": [{"kind": ROBUSTNESS, **check}]}, progress, trust_pickle=False)


@dataclass(frozen=True)
class Files:
    page: Path | None = None
    document: Path | None = None
    certificates: Path | None = None
    baseline: Path | None = None
    overwrite: bool = False

    def certificate_for(self, number: int, check: Check) -> Path | None:
        words = re.findall("[a-z0-9]+", check.name.lower())
        return self.certificates and self.certificates / f"{'-'.join([str(number), *words])[:60]}.zip"

    def check_names(self, plan: Plan) -> None:
        """Refuse now what could not be written after the run."""
        if self.page and not (find_spec("jinja2") and find_spec("matplotlib")):
            raise InputError("a page needs Jinja2 and matplotlib; install Boxwood with its `plot` extra")
        if self.page and self.page.suffix.lower() == ".json":
            raise InputError("a report is an HTML page, so do not name it .json; an audit writes JSON")
        if self.certificates:
            write_files(self.certificates, {}, overwrite=False)
        proofs = (
            check.stated.get("certificate", self.certificate_for(number, check))
            for number, check in enumerate(plan.checks, 1)
        )
        for path in filter(None, (self.page, self.document, *proofs)):
            reserve(path, overwrite=self.overwrite)


@dataclass(frozen=True, eq=False, repr=False)
class Audit:
    checks: dict[str, CheckResult]
    """They are keyed by name, in their order."""
    record: dict[str, Any]
    """It holds the hashes, the decision rule and what was stated."""
    _check_records: list[dict[str, Any]]
    _baseline: dict[str, Any] | None

    @property
    def verdict(self) -> str:
        return overall(result.verdict for result in self.checks.values())

    @property
    def passed(self) -> bool:
        return self.verdict == VERIFIED

    @property
    def verification(self) -> Verification | None:
        """These are the rows' verdicts in the first check."""
        return next(iter(self.checks.values())).rows

    @property
    def worse(self) -> list[dict[str, Any]] | None:
        """Each entry has a `check` and a `text`. Without a baseline, this is None."""
        return None if self._baseline is None else self._document["worse"]

    @property
    def totals_only(self) -> list[str] | None:
        """These checks' rows could not be matched with the baseline's. Without a baseline, this is None."""
        return None if self._baseline is None else self._document["totals_only"]

    def to_dict(self) -> dict[str, Any]:
        """Return what the JSON file holds."""
        return self._document

    @cached_property
    def _document(self) -> dict[str, Any]:
        checks = [
            record | result.to_dict()
            for record, result in zip(self._check_records, self.checks.values(), strict=True)
        ]
        head = {"format": FORMAT, "passed": self.passed, "verdict": self.verdict, "record": self.record}
        document: dict[str, Any] = json.loads(json_text(head | {"checks": checks}))
        if self._baseline is None:
            return document | dict.fromkeys(("baseline", "worse", "failed_before", "totals_only"))
        return document | compare(self._baseline, document)

    def to_frame(self) -> pd.DataFrame:
        """Return a table with one line for each check."""
        lines = []
        for name, result in self.checks.items():
            counts = {} if result.rows is None else result.counts
            line = {
                "name": name,
                "kind": result.check.kind,
                "passed": result.passed,
                "verdict": result.verdict,
            }
            line |= {word: counts.get(word) for word in ("rows", VERIFIED, VIOLATED, UNPROVEN)}
            lines.append(line | {"at_least": result.check.at_least})
        return pd.DataFrame(lines).convert_dtypes()

    def summary(self) -> str:
        lines = [repr(result) for result in self.checks.values()]
        if stated := self.record["model"]["stated"]:
            lines.append(f"Stated about the model, and not checked: {', '.join(stated)}.")
        lines += self.record["model"].get("notes", ())
        if self.worse is not None:
            lines += [
                "",
                "Worse than in the baseline:" if self.worse else "Nothing is worse than in the baseline.",
            ]
            lines += [f"  {entry['check']}: {entry['text']}" for entry in self.worse]
        lines += self._baseline_notes()
        return "\n".join(lines)

    def _baseline_notes(self) -> list[str]:
        if self._baseline is None:
            return []
        notes = [f"{name!r} failed in the baseline too." for name in self._document["failed_before"]]
        if names := ", ".join(map(repr, self.totals_only or ())):
            notes.append(
                f"Only the totals were compared for {names}: "
                "the data differs, and no stated id matches its rows."
            )
        return notes

    def __repr__(self) -> str:
        return self.summary()

    def _repr_html_(self) -> str:
        return f"<pre>{escape(self.summary())}</pre>"


def run_audit(plan: Plan, files: Files, inputs: Inputs | None = None) -> Audit:
    """`inputs` are the plan's, if they have been read already."""
    with guarding(plan.inputs(), files.baseline), together():
        files.check_names(plan)
        return _run_and_write(plan, files, inputs)


def _run_and_write(plan: Plan, files: Files, inputs: Inputs | None) -> Audit:
    baseline = None if files.baseline is None else read_baseline(files.baseline)
    if inputs is None:
        bounds = [check.stated["lower"] for check in plan.checks if "lower" in check.stated]
        has_data = plan.sources.data is not None
        inputs = Inputs(plan.sources, None if has_data or not bounds else bounds[0], needs_rows=has_data)
    page, prepared, results = files.page and Page(plan, inputs), [], {}
    for number, check in enumerate(plan.checks, 1):
        with _named(check, plan):
            prepared.append(PreparedCheck(check, plan, inputs, files.certificate_for(number, check)))
    for ready in prepared:
        with _named(ready.check, plan):
            results[ready.check.name] = ready.run()
        if ready.offered and "certificate" not in ready.check.stated and is_certificate(ready.offered):
            remove_outdated(ready.offered)
    records = list(map(check_record, prepared, results.values()))
    audit = Audit(results, audit_record(plan, inputs), records, baseline)
    if files.page and page:
        checks = zip(prepared, results.values(), records, strict=True)
        write_text(files.page, page.render(checks, audit.record, baseline and audit.to_dict()))
    if files.document:
        write_text(files.document, json_text(audit.to_dict()))
    return audit


@contextlib.contextmanager
def _named(check: Check, plan: Plan) -> Iterator[None]:
    try:
        yield
    except (InputError, ModelError) as error:
        if len(plan.checks) == 1:
            raise
        raise type(error)(f"check {check.name!r}: {error}") from error
