"""An audit's results as one HTML page."""

import hashlib
import numbers
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from boxwood import texts
from boxwood.data.names import is_per_column
from boxwood.errors import InputError
from boxwood.explain.table_trust import TableTrust
from boxwood.explain.trust import TrustScore
from boxwood.files.inputs import Inputs
from boxwood.region.perturbation import ONE_UNIT
from boxwood.region.reading import read_rows, require_classifier
from boxwood.report import pictures
from boxwood.report.cases import case_of_a_domain, case_of_a_row
from boxwood.report.checks import PreparedCheck
from boxwood.report.columns import unshown_columns
from boxwood.report.failures import places, remedies
from boxwood.report.flips import Flips
from boxwood.report.outcome import CheckResult
from boxwood.report.plan import AGREEMENT, ROBUSTNESS, Plan
from boxwood.report.shares import checked_rows, share_beside
from boxwood.report.swaps import swaps
from boxwood.report.tables import RowTables
from boxwood.run.records import VIOLATED
from boxwood.tasks.minimal import Attack, attack_in
from boxwood.tasks.properties.monotonicity import Monotonicity
from boxwood.writing import json_text

_CURVE_ROWS = 1000
_SPREADS = {"iqr": "interquartile range", "std": "standard deviation", "range": "range"}


class Page:
    def __init__(self, plan: Plan, inputs: Inputs) -> None:
        training = plan.stated.get("training")
        self._plan, self._trust = plan, None if training is None else _fit_trust(inputs, training)

    def render(
        self,
        checks: Iterable[tuple[PreparedCheck, CheckResult, Mapping[str, Any]]],
        record: Mapping[str, Any],
        compared: Mapping[str, Any] | None,
    ) -> str:
        """`compared` is the audit's JSON, if it has a baseline."""
        import jinja2

        pages = jinja2.Environment(
            loader=jinja2.PackageLoader(__package__), autoescape=True, undefined=jinja2.StrictUndefined
        )
        pages.filters.update(
            count="{:,}".format,
            share_beside=share_beside,
            number=texts.number,
            exact=texts.exact,
            checked_rows=checked_rows,
        )
        sections = [
            self._section(prepared, result) | {"record": stored} for prepared, result, stored in checks
        ]
        title = self._plan.stated.get("title", "Audit of a model")
        return pages.get_template("page.html").render(
            title=title, record=record, checks=sections, compared=compared
        )

    def _section(self, prepared: PreparedCheck, result: CheckResult) -> dict[str, Any]:
        rows = None if result.rows is None else self._about_rows(prepared, result)
        is_violated, case = result.verdict == VIOLATED, None
        if is_violated:
            case = (rows and case_of_a_row(result, rows["flips"])) or case_of_a_domain(result)
        return {
            "result": result,
            "whole": None if result.whole is None else _about_a_domain(result),
            "rows": rows,
            "case": case,
            "places": list(places(result)) if is_violated else [],
            "remedies": [] if result.passed else remedies(result),
            "swaps": swaps(result, self._plan.stated.get("label")),
        }

    def _about_rows(self, prepared: PreparedCheck, result: CheckResult) -> dict[str, Any]:
        assert result.rows is not None
        rows, check, boxes = result.rows, result.check, result.rows.region
        flips, trust = Flips(rows, _attack_for(prepared)), None
        if flips.attack is not None:
            flips.measure(check.running, self._plan.stated.get("curve_rows", _CURVE_ROWS))
        if self._trust is not None and check.kind == ROBUSTNESS and boxes.perturbation is not None:
            trust = self._trust.scores(boxes.table, rows.predictions)
        tables, groups = RowTables(result, flips), dict(result.groups)
        if rows.question.asked.outcome_names is not None and check.kind != AGREEMENT:
            name = "decision" if rows.question.asked.labels is None else "true label"
            groups.setdefault(name, result.counts_by(list(map(result.names.word, rows.labels.tolist()))))
        # With no `<` left in it, nothing in the data can end the script element that holds it.
        columns = json_text(tables.all_rows(trust)).replace("<", r"\u003c")
        return {
            "summary": rows.summary(),
            "question": rows.question,
            "allowed": boxes.describe(),
            "groups": groups,
            "tables": tables,
            "has_trust": trust is not None,
            "flips": flips,
            "json": columns,
            "fingerprint": hashlib.sha256(columns.encode()).hexdigest()[:16],
            "distances": flips.attack
            and {
                "norm": flips.attack.metric.norm,
                "unit": _unit_of_distance(check.stated.get("epsilon"), check.stated.get("scale")),
                "sample": len(flips.sample),
                "n_open": int(np.sum(flips.nearest.reasons != "")),
                "curve": pictures.curve(flips),
                "columns": pictures.column_use(flips),
            },
        }


def _attack_for(prepared: PreparedCheck) -> Attack | None:
    """A check has no distance if its boxes were given, or if nothing but categories and gaps change."""
    question, stated = prepared.question, prepared.check.stated
    if prepared.check.kind != ROBUSTNESS or question is None or question.region.perturbation is None:
        return None
    epsilon, norm = stated.get("epsilon"), stated.get("norm", "inf")
    if question.region.ball is not None:
        return attack_in(
            prepared.around_rows(ONE_UNIT if isinstance(epsilon, numbers.Real) else epsilon), norm
        )
    if not question.region.perturbation.units.any():
        return None
    return attack_in(question if question.region.radius == 1 else prepared.around_rows(1.0), norm)


def _about_a_domain(result: CheckResult) -> dict[str, Any]:
    whole = result.whole
    assert whole is not None
    parts = whole.to_frame().to_dict("records")
    for index, part in enumerate(parts):
        part["case"] = case_of_a_domain(result, index)
        if part["case"] and isinstance(whole, Monotonicity):
            column = list(whole.thresholds)[index]
            part["picture"], part["score"] = (
                pictures.score_along(whole, column),
                whole.profile(column).columns[1],
            )
    return {
        "domain": whole.region.describe(unshown_columns(whole.region.table, result.check)),
        "parts": parts,
    }


def _unit_of_distance(epsilon: Any, scale: Any) -> str:
    if is_per_column(epsilon) or isinstance(epsilon, str):
        return "as a multiple of the change that the column is allowed"
    if isinstance(scale, str):
        unit = f"the column's {_SPREADS[scale]}" if scale in _SPREADS else f"{scale} of its value"
        return f"as a multiple of {unit}"
    return "in the column's own units" if scale is None else "as a multiple of the column's scale"


def _fit_trust(inputs: Inputs, training: Any) -> TableTrust:
    rows = training if isinstance(training, tuple | list) else inputs.read_another(training)
    if len(rows) != 2 or rows[1] is None:
        raise InputError("trust scores need labelled training rows: training=(rows, labels), or a `label`")
    _, table, labels = read_rows(inputs.model, *rows)
    assert labels is not None
    classes = require_classifier(inputs.model)
    if not (counts := np.bincount(labels, minlength=len(classes))).all():
        raise InputError(f"the training rows have none of class {classes.tolist()[counts.argmin()]!r}")
    return TableTrust(table, classes[labels], TrustScore())
