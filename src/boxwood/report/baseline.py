"""What got worse between two audits' JSON documents."""

import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from boxwood.errors import InputError
from boxwood.files.results_file import FORMAT
from boxwood.report.plan import ROBUSTNESS
from boxwood.report.shares import checked_rows
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED
from boxwood.texts import BLANK, exact, number, share, shortened

Document = dict[str, Any]
RowPair = tuple[str, Document, Document]
"""A row's name, and its results in the baseline and now."""

_SEVERITY = {VERIFIED: 0, UNPROVEN: 1, VIOLATED: 2}
_NOT_IN_THE_QUESTION = ("at_least", "group_by", "backend", "timeout", "n_jobs", "cross_check", "certificate")


def read_baseline(path: Path) -> Document:
    try:
        stored = path.read_bytes()
        document: Document = json.loads(stored)
        if document["format"] > FORMAT:
            raise InputError(f"{path} was written by a later Boxwood; upgrade to read it")
        if len({check["name"] for check in document["checks"]}) < len(document["checks"]):
            raise ValueError("two checks have one name")
        document["source"] = {"file": path.name, "sha256": hashlib.sha256(stored).hexdigest()}
        compare(document, document)  # This reads all that a comparison will, before the run.
    except OSError as error:
        raise InputError(f"cannot read the baseline {path}: {error.strerror}") from error
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise InputError(f"{path} is not the JSON that an audit wrote, so it cannot be a baseline") from None
    return document


def compare(baseline: Document, audit: Document) -> Document:
    """Return what is `worse`, which checks `failed_before`, and which were compared by `totals_only`."""
    checks = {check["name"]: check for check in audit["checks"]}
    worse, totals_only, failed_before = list[Document](), [], []
    for check in baseline["checks"]:
        name, lines = check["name"], list[str | _Listing](["It is no longer in the audit."])
        if name in checks:
            old, new = (
                _StoredCheck(check, baseline["record"]),
                _StoredCheck(checks.pop(name), audit["record"]),
            )
            lines = [*_changed_question(old, new), *_worse_verdicts(old.result, new.result)]
            if not (old.result["passed"] or new.result["passed"]):
                failed_before.append(name)
            if old.result["summary"] and new.result["summary"]:
                lines += _lower_shares(old.result, new.result)
                if pairs := _matched_rows(old, new):
                    lines += _worse_rows(pairs, has_labels=old.has_labels and new.has_labels)
                else:
                    totals_only.append(name)
        worse += [
            {"check": name, **({"text": line} if isinstance(line, str) else line.entry())} for line in lines
        ]
    worse += [
        {"check": name, "text": "It is new, and fails."} for name in checks if not checks[name]["passed"]
    ]
    return {
        "baseline": baseline["source"] | {"date": str(baseline["record"].get("date", ""))},
        "worse": worse,
        "failed_before": failed_before,
        "totals_only": totals_only,
    }


class _Listing(NamedTuple):
    """A sentence that ends in a list of names."""

    opening: str
    names: list[str]

    def entry(self) -> Document:
        """If the text has no room for all the names, they are under `all`."""
        listed = shortened(self.names)
        return {"text": f"{self.opening} {listed}."} | (
            {} if listed == ", ".join(self.names) else {"all": self.names}
        )


@dataclass(frozen=True)
class _StoredCheck:
    result: Document
    record: Document
    """The record of its audit."""

    @property
    def has_labels(self) -> bool:
        uses_labels = self.result["kind"] == ROBUSTNESS and self.result["stated"].get("label", True)
        return bool(uses_labels and "label" in self.record["stated"])

    def question(self) -> Document:
        label = self.record["stated"]["label"] if self.has_labels else None
        stated = {
            key: value for key, value in self.result["stated"].items() if key not in _NOT_IN_THE_QUESTION
        }
        if "old" in stated and "sha256" not in repr(
            stated["old"]
        ):  # an object, of which only the type is stated
            stated["old"] = [stated["old"], self.result["old_model"]["sha256"]]
        if stated.get("each_group"):
            stated["group_by"] = sorted(map(str, self.result["groups"]))
        if "'" in str(stated.get("then")).replace('"', "'") or isinstance(stated.get("target"), str):
            stated["class_names"] = self.record["stated"].get("class_names")
        model = self.record["model"]
        cuts = [each for each in model["stated"] if each.startswith("threshold")]
        return {
            **stated,
            "kind": self.result["kind"],
            # Labels that came apart from the table differ whenever the rows do, so they are compared by row.
            "label": True if isinstance(label, dict) else label,
            "threshold": model["threshold"] or cuts or None,
        }

    def digests(self) -> set[str]:
        """Two checks that share one of these have the same rows, in the same order."""
        check, audit = self.result["stated"], self.record["stated"]
        if "lower" in check:
            tables, unlabelled = [check.get(key) for key in ("lower", "upper", "unperturbed")], None
        else:
            tables, unlabelled = [audit["data"]], self.record.get("unlabelled_sha256")
        as_given = repr([audit.get("sheet"), *(table["sha256"] for table in tables if table)])
        return {as_given, unlabelled or as_given}

    def rows_by_id(self, column: Any) -> dict[str, Document]:
        """The result is empty unless the stored ids are that column's, and none is repeated."""
        ids, rows = self.result["ids"], self.result["rows"]
        # Earlier releases guessed the column. Their rows show whether the guess is the one now stated.
        is_that_column = self.record["stated"].get("id") == column or ids == [row.get(column) for row in rows]
        if not (ids and is_that_column):
            return {}
        named = [(name, row) for name, row in zip(map(exact, ids), rows, strict=True) if name != BLANK]
        return dict(named) if len(dict(named)) == len(named) else {}


def _matched_rows(old: _StoredCheck, new: _StoredCheck) -> list[RowPair]:
    if old.digests() & new.digests() and len(old.result["rows"]) == len(new.result["rows"]):
        names = new.result["ids"] or [f"row {row}" for row in range(len(new.result["rows"]))]
        return list(zip(map(exact, names), old.result["rows"], new.result["rows"], strict=True))
    if (column := new.record["stated"].get("id")) is None:
        return []
    earlier = old.rows_by_id(column)
    return [(name, earlier[name], row) for name, row in new.rows_by_id(column).items() if name in earlier]


def _changed_question(old: _StoredCheck, new: _StoredCheck) -> Iterator[str | _Listing]:
    if new.result["at_least"] < old.result["at_least"]:
        was, now = (number(100 * check.result["at_least"], 10) for check in (old, new))
        yield f"The required share was lowered from {was}% to {now}%."
    before, after = old.question(), new.question()
    if changed := [key for key in before | after if before.get(key) != after.get(key)]:
        yield f"It asks another question, so its results may not compare: {', '.join(changed)} changed."
    columns = {line["column"]: line for line in new.result.get("domain", ())}
    if narrower := [
        str(line["column"])
        for line in old.result.get("domain", ())
        if _is_narrower(columns.get(line["column"], line), line)
    ]:
        yield _Listing("It covers fewer values of", narrower)


def _is_narrower(new: Document, old: Document) -> bool:
    return bool(
        set(map(exact, old["categories"] or ())) - set(map(exact, new["categories"] or ()))
        or float(new["lower"] or 0) > float(old["lower"] or 0)
        or float(new["upper"] or 0) < float(old["upper"] or 0)
        or (old.get("may_be_gap") and not new.get("may_be_gap"))
    )


def _worse_verdicts(old: Document, new: Document) -> Iterator[str]:
    if _SEVERITY[new["verdict"]] > _SEVERITY[old["verdict"]]:
        yield "It passed, and now fails." if old["passed"] else "It was unproven, and is now violated."
    if old.get("size") or new.get("size"):  # Its parts are exact or bounded, and neither pass nor fail.
        was, now = ((check.get("size") or {}).get("lower") for check in (old, new))
        if was is not None and now is not None and float(now) > float(was) * (1 + 1e-3):
            yield f"The largest found grew from {number(float(was), 4)} to {number(float(now), 4)}."
        return
    broke, breaks = (check.get("rows_breaking") for check in (old, new))
    if broke is not None and not old["passed"] and (breaks or 0) > broke:
        yield f"{breaks:,} rows break it, where {broke:,} did."
    parts = {part["part"]: part for part in new["parts"]}
    for before in old["parts"]:
        after = parts.get(before["part"], before)
        was, now = (part.get("largest_fall", 0) for part in (before, after))
        if _SEVERITY[after["verdict"]] > _SEVERITY[before["verdict"]]:
            if len(parts) > 1:
                yield f"{before['part']} was {before['verdict']}, and is now {after['verdict']}."
        elif now > was and number(now, 4) != number(was, 4):  # The last digits are rounding.
            yield f"{before['part']}: the largest fall grew from {number(was, 4)} to {number(now, 4)}."


def _lower_shares(old: Document, new: Document) -> Iterator[str]:
    yield from _fall("The verified share", old["summary"], new["summary"])
    for column, groups in old["groups"].items():
        now = {exact(group["value"]): group for group in new["groups"].get(column, ())}
        for group in groups:
            if (value := exact(group["value"])) in now:
                yield from _fall(f"Where {column} is {value}, the verified share", group, now[value])


def _fall(subject: str, old: Document, new: Document) -> Iterator[str]:
    if "unmoved" not in old:  # an earlier release counted those rows with the others
        new = new | {"unmoved": 0}
    was, now = checked_rows(old), checked_rows(new)
    if now[0] * was[1] < was[0] * now[1]:
        before, after = (
            f"{share(verified, rows)} ({verified:,} of {rows:,})" for verified, rows in (was, now)
        )
        yield f"{subject} fell from {before} to {after}."


def _worse_rows(pairs: list[RowPair], *, has_labels: bool) -> Iterator[str | _Listing]:
    relabelled = [name for name, old, new in pairs if exact(old.get("label")) != exact(new.get("label"))]
    if has_labels and relabelled:
        rows = "1 row has" if len(relabelled) == 1 else f"{len(relabelled):,} rows have"
        yield _Listing(f"{rows} another label:", relabelled)
    if lost := [name for name, old, new in pairs if old["verdict"] == VERIFIED != new["verdict"]]:
        if len(lost) == 1:
            yield f"1 row that was verified no longer is: {lost[0]}."
        else:
            yield _Listing(f"{len(lost):,} rows that were verified no longer are:", lost)
