"""What got worse between two audits' JSON documents."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from boxwood.errors import InputError
from boxwood.files.results_file import FORMAT
from boxwood.report.plan import ROBUSTNESS
from boxwood.report.texts import exact, number, share, shortened
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED

Document = dict[str, Any]

_WORSE = {VERIFIED: 0, UNPROVEN: 1, VIOLATED: 2}
_NOT_PART_OF_THE_QUESTION = (
    "at_least",
    "group_by",
    "backend",
    "timeout",
    "n_jobs",
    "cross_check",
    "certificate",
)


def read_baseline(path: Path) -> Document:
    try:
        document: Document = json.loads(path.read_bytes())
        if document["format"] > FORMAT:
            raise InputError(f"{path} was written by a later Boxwood; upgrade to read it")
        if len({check["name"] for check in document["checks"]}) < len(document["checks"]):
            raise ValueError("two checks have one name")
        list(got_worse(document, document))  # reads all that a comparison will, before the run
    except OSError as error:
        raise InputError(f"cannot read the baseline {path}: {error.strerror}") from error
    except InputError:
        raise
    except (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError):
        raise InputError(f"{path} is not the JSON that an audit wrote, so it cannot be a baseline") from None
    return document


def got_worse(before: Document, after: Document) -> Iterator[dict[str, str]]:
    """Checks are matched by name. A check that asks less than it did is worse too."""
    checks = {check["name"]: check for check in after["checks"]}
    for old in before["checks"]:
        if (new := checks.get(old["name"])) is None:
            yield {"check": old["name"], "text": "It is no longer in the audit."}
            continue
        tables = [
            (check["stated"].get("lower"), audit["record"]["stated"].get("data"))
            for check, audit in ((old, before), (new, after))
        ]
        hashes = [(lower or data or {}).get("sha256") for lower, data in tables]
        lines = [
            *_of_the_question(old, new, before["record"], after["record"]),
            *_of_the_verdict(old, new),
            *_of_its_rows(old, new, has_same_rows=hashes[0] == hashes[1]),
        ]
        yield from ({"check": old["name"], "text": text} for text in lines)


def _of_the_question(
    old: Document, new: Document, old_record: Document, new_record: Document
) -> Iterator[str]:
    if new["at_least"] < old["at_least"]:
        before, after = (number(100 * check["at_least"], 10) for check in (old, new))
        yield f"The required share was lowered from {before}% to {after}%."
    asked = [_question(*own) for own in ((old, old_record), (new, new_record))]
    if changed := [key for key in asked[0] | asked[1] if asked[0].get(key) != asked[1].get(key)]:
        yield f"It asks another question, so its results may not compare: {', '.join(changed)} changed."
    columns = {line["column"]: line for line in new.get("domain", ())}
    if narrower := [
        str(line["column"])
        for line in old.get("domain", ())
        if _is_narrower(columns.get(line["column"], line), line)
    ]:
        yield f"It covers fewer values of {shortened(narrower)}."


def _question(check: Document, record: Document) -> Document:
    own = {key: value for key, value in check["stated"].items() if key not in _NOT_PART_OF_THE_QUESTION}
    has_labels = check["kind"] == ROBUSTNESS and "label" in record["stated"]
    return own | {"kind": check["kind"], "label": has_labels, "threshold": record["model"]["threshold"]}


def _is_narrower(new: Document, old: Document) -> bool:
    lost = set(map(exact, old["categories"] or ())) - set(map(exact, new["categories"] or ()))
    (low, high), (old_low, old_high) = (
        [float(own[end] or 0) for end in ("lower", "upper")] for own in (new, old)
    )
    return bool(
        lost or low > old_low or high < old_high or (old.get("may_be_gap") and not new.get("may_be_gap"))
    )


def _of_the_verdict(old: Document, new: Document) -> Iterator[str]:
    if _WORSE[new["verdict"]] > _WORSE[old["verdict"]]:
        yield "It passed, and now fails." if old["passed"] else "It was unproven, and is now violated."
    parts = {part["part"]: part for part in new["parts"]}
    for before, after in ((part, parts[part["part"]]) for part in old["parts"] if part["part"] in parts):
        if _WORSE[after["verdict"]] > _WORSE[before["verdict"]]:
            yield from [f"{before['part']} was {before['verdict']}, and is now {after['verdict']}."] * (
                len(parts) > 1
            )
        elif after.get("largest_fall", 0) > before.get("largest_fall", 0):
            falls = (number(part.get("largest_fall", 0), 4) for part in (before, after))
            yield "{}: the largest fall grew from {} to {}.".format(before["part"], *falls)


def _of_its_rows(old: Document, new: Document, *, has_same_rows: bool) -> Iterator[str]:
    if not (old["summary"] and new["summary"]):
        return
    yield from _fall("The verified share", old["summary"], new["summary"])
    for column, groups in old["groups"].items():
        now = {exact(group["value"]): group for group in new["groups"].get(column, ())}
        for group in (group for group in groups if exact(group["value"]) in now):
            value = exact(group["value"])
            yield from _fall(f"Where {column} is {value}, the verified share", group, now[value])
    names = [check["ids"] and list(map(exact, check["ids"])) for check in (old, new)]
    if has_same_rows and len(old["rows"]) == len(new["rows"]):
        shown = names[1] or [f"row {row}" for row in range(len(new["rows"]))]
        earlier = [row["verdict"] for row in old["rows"]]
    elif all(ids and len(set(ids)) == len(ids) for ids in names):
        by_id = {name: row["verdict"] for name, row in zip(names[0], old["rows"], strict=True)}
        shown, earlier = names[1], list(map(by_id.get, names[1]))
    else:
        return
    rows = zip(shown, earlier, new["rows"], strict=True)
    if lost := [name for name, was, row in rows if was == VERIFIED != row["verdict"]]:
        count = (
            "1 row that was verified no longer is"
            if len(lost) == 1
            else f"{len(lost):,} rows that were verified no longer are"
        )
        yield f"{count}: {shortened(lost)}."


def _fall(subject: str, old: Document, new: Document) -> Iterator[str]:
    if new["verified"] * old["rows"] < old["verified"] * new["rows"]:
        before, after = (
            f"{share(c['verified'], c['rows'])} ({c['verified']:,} of {c['rows']:,})" for c in (old, new)
        )
        yield f"{subject} fell from {before} to {after}."
