"""What an audit rests on: hashes, the rule for the label, and what was stated or assumed."""

import datetime
import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import expit

from boxwood.data.containers import unpack
from boxwood.data.names import with_its_names
from boxwood.files.inputs import Inputs
from boxwood.files.results_file import file_digest
from boxwood.model.columns import loose_name
from boxwood.model.decision import Decision
from boxwood.model.model import InputHabits, Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.pair import Pair
from boxwood.model.scoring import Cut
from boxwood.model.tree_model import TreeModel
from boxwood.report.checks import PreparedCheck
from boxwood.report.class_names import ClassNames
from boxwood.report.outcome import CheckResult
from boxwood.report.plan import AGREEMENT, MONOTONICITY, ROBUSTNESS, RULE, Plan, keys_of
from boxwood.run.environment import environment
from boxwood.texts import number

_ROWS_AT_A_TIME = 4096
_TABLES = ("data", "label", "like", "training", "reference", "lower", "upper", "unperturbed")
_NO_CERTIFICATE = (
    "None: certificates cover robustness in boxes, and a rule with the key `certificate` that holds, "
    "for trees that add up, with no formulas."
)


def audit_record(plan: Plan, inputs: Inputs) -> dict[str, Any]:
    return {
        "date": datetime.date.today().isoformat(),
        "file": plan.file and _described(plan.file),
        "model": _model_record(inputs.model, ClassNames.read(plan.stated.get("class_names"), inputs.model)),
        "stated": _described_keys(plan.stated),
        "unlabelled_sha256": _unlabelled_digest(inputs),
        "versions": environment(),
    }


def check_record(prepared: PreparedCheck, result: CheckResult) -> dict[str, Any]:
    pair, certificate = prepared.inputs.model, prepared.certificate
    stated = result.check.stated
    if result.check.kind == RULE and not result.passed:  # Only a rule that holds has a proof.
        certificate, stated = None, {key: value for key, value in stated.items() if key != "certificate"}
    return {
        "stated": _described_keys(_without_dropped_values(stated, result.model)),
        "assumed": list(_assumptions(result)),
        "old_model": _model_record(pair.sides[0].model, result.names.of_the_old(pair))
        if isinstance(pair, Pair)
        else None,
        "certificate": certificate and _described(certificate),
        "no_certificate": _NO_CERTIFICATE if prepared.offered and not certificate else None,
    }


def _without_dropped_values(stated: Mapping[str, Any], model: Model) -> Mapping[str, Any]:
    """Options such as `X.min()` also hold real values of the columns that the model drops."""
    dropped = {loose_name(column.name) for column in model.columns if column.ignored}

    def kept(value: Any, key: str) -> Any:
        if isinstance(named := with_its_names(value, key), Mapping | pd.Series):
            return {name: each for name, each in named.items() if loose_name(name) not in dropped}
        if not isinstance(value, list | tuple | np.ndarray):
            return value
        if key in ("domain", "clip") and len(value) == 2 and value is stated[key]:
            return [kept(end, key) for end in value]
        return {"sha256": hashlib.sha256(repr(list(value)).encode()).hexdigest()}  # by position

    by_column = stated.keys() & {"domain", "clip", "epsilon", "scale", "step"} if dropped else set()
    if hasattr(stated.get("domain"), "shape"):  # a table, of which only the hash is stated
        by_column -= {"domain"}
    return {**stated, **{key: kept(stated[key], key) for key in by_column}}


def _model_record(model: Model, names: ClassNames) -> dict[str, Any]:
    threshold, rule = _decision_rule(model, names)
    return {
        "kind": model.kind,
        "size": model.size(),
        "sha256": model.digest(),
        "stated": list(model.stated),
        **({"notes": list(model.notes)} if model.notes else {}),
        "threshold": threshold,
        "decision_rule": rule,
        "replayed_on": "the model's own code"
        if model.library
        else "Boxwood's evaluator, since only a file was given",
    }


def _decision_rule(model: Model, names: ClassNames) -> tuple[float | None, str]:
    """Return the probability at which the label changes, if there is one such, and the rule in words."""
    if model.classes is None:
        return None, "None: the model predicts a number."
    if model.has_grades:
        return None, "The decision is a grade: the number of the stated cuts that the probability reaches."
    rule: Any = model.scoring.rule if isinstance(model, TreeModel) else None
    is_logistic = model.link.squash == "sigmoid" and not isinstance(rule, Decision)
    if isinstance(model, NetworkModel) and model.n_outputs == 1:
        rule = Cut(model.cut)
    elif isinstance(rule, Decision) and rule.threshold is not None:
        on: Any = "score" if rule.response is rule.scores else "probability"
        rule = Cut(float(rule.threshold), rule.inclusive, on, positive=rule.positive)
    if isinstance(rule, Cut):
        threshold, on = rule.threshold, rule.on
        if on == "score" and is_logistic:
            threshold, on = float(expit(model.link.steepness * threshold)), "probability"
        label, passes = model.classes.tolist()[rule.positive], "at least" if rule.inclusive else "above"
        words = f"The decision is “{names.word(label)}” if its {on} is {passes} {number(threshold, 7)}."
        return float(f"{threshold:.7g}") if on == "probability" else None, words
    has_probabilities = model.scores_are_probabilities or model.link.squash != "none"
    if isinstance(rule, Decision):
        has_probabilities = rule.response is rule.probabilities
    if has_probabilities and len(model.classes) == 2:
        return 0.5, "The decision is the more probable class, which is a threshold of 0.5."
    return (
        None,
        f"The decision is the class with the highest {'probability' if has_probabilities else 'score'}.",
    )


def _assumptions(result: CheckResult) -> Iterator[str]:
    check, stated, rows = result.check, result.check.stated, result.rows
    if "at_least" not in stated and "at_least" in keys_of(check.kind):
        yield "No share was required, so " + (
            "every row must be verified."
            if result.whole is None
            else "it must hold for all inputs, not only for the rows."
        )
    is_about_boxes = check.kind == ROBUSTNESS or (check.kind == AGREEMENT and result.whole is None)
    if not is_about_boxes and "domain" not in stated:
        yield f"No domain was stated, so columns take all values {result.words.scope}."
    if check.kind == MONOTONICITY and "target" not in stated and result.model.classes is not None:
        yield f"The score is that of the class “{result.names.word(result.model.classes.tolist()[-1])}”."
    if "lower" in stated:
        yield "The boxes are those between `lower` and `upper`; any `data` plays no part."
    if rows is not None:
        if check.kind == ROBUSTNESS and rows.question.asked.labels is None:
            yield "No labels are used, so nothing is said about whether the predictions are right."
        if is_about_boxes and "lower" not in stated:
            exceptions = " or ".join(f"`{key}`" for key in check.given("free", "may_fill", "one_hot"))
            yield (
                f"Only a blank in a column of {exceptions} may be filled."
                if exceptions
                else "A blank stays blank."
            )
        if unread := rows.region.table.extras().shape[1]:
            yield f"The model does not read {unread:,} of the table's columns."
    backend = getattr(check.running.backend, "name", check.running.backend)
    limit = "no time limit" if check.running.timeout is None else f"{number(check.running.timeout, 6)} s"
    yield f"The backend {backend!r} had {limit} for each {'row' if result.whole is None else 'part'}."


def _described_keys(keys: Mapping[str, Any]) -> dict[str, Any]:
    described: dict[str, Any] = {}
    for key, value in keys.items():
        if key in ("model", "old") and not isinstance(value, Path):
            described[key] = _described_keys(value) if isinstance(value, Mapping) else type(value).__name__
        elif key == "training" and isinstance(value, tuple | list):
            described[key] = [_described(part, is_table=not isinstance(part, str)) for part in value]
        elif key == "label" and isinstance(value, str) and value.lower().endswith(".npy"):
            described[key] = _described(Path(value))
        elif key == "domain":
            has_rows = isinstance(value, list) and any(
                pd.api.types.is_list_like(item) and not hasattr(item, "columns") for item in value
            )
            described[key] = _described(value, is_table=has_rows or hasattr(value, "shape"))
        else:
            described[key] = _described(value, is_table=key in _TABLES and not isinstance(value, str | int))
    return described


def _described(value: Any, *, is_table: bool = False) -> Any:
    """Return plain values for JSON. A table is there only by its hash, and a file without its folder."""
    if isinstance(value, Path):
        return {"file": value.name, "sha256": file_digest(value)}
    if is_table:
        return {"rows": np.shape(value)[0], "sha256": _digest(value)}
    if isinstance(value := with_its_names(value, "an option"), Mapping | pd.Series):
        # A Series under a column's name lists that column's values. Its index is the user's own data.
        return {
            str(name): _described(item.drop_duplicates().tolist() if isinstance(item, pd.Series) else item)
            for name, item in value.items()
        }
    if pd.api.types.is_list_like(value):
        return [_described(item) for item in value]
    return value if pd.api.types.is_scalar(value) else getattr(value, "name", type(value).__name__)


def _unlabelled_digest(inputs: Inputs) -> str | None:
    """By this a baseline knows its rows again after their labels were edited."""
    if not (isinstance(inputs.labels, str) and hasattr(inputs.rows, "columns")):
        return None
    frame = unpack(inputs.rows, InputHabits()).frame
    assert frame is not None
    return _digest(frame.loc[:, [loose_name(name) != loose_name(inputs.labels) for name in frame.columns]])


def _digest(table: Any) -> str:
    """Hash the column names and the values, with numbers as float64."""
    container, digest = unpack(table, InputHabits()), hashlib.sha256()
    if container.frame is not None:
        digest.update(repr(list(container.frame.columns)).encode())
    starts = range(0, container.shape[0], _ROWS_AT_A_TIME)
    parts = (
        (container.array[start : start + _ROWS_AT_A_TIME] for start in starts)
        if container.frame is None
        else (values.to_numpy() for _, values in container.frame.items())
    )
    for part in parts:
        is_numeric = part.dtype.kind in "biuf"
        digest.update(part.astype("<f8").tobytes() if is_numeric else repr(part.tolist()).encode())
    return digest.hexdigest()
