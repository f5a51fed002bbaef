"""Each kind of check as a call of the verifier. All are read first, so that a mistake costs no waiting."""

import contextlib
from collections.abc import Callable
from dataclasses import replace
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from boxwood.data.derived_values import check_derived_values
from boxwood.data.names import Names, is_mapping
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.files.inputs import Inputs
from boxwood.importers.forms import require_trees
from boxwood.model.model import Model
from boxwood.model.pair import Pair
from boxwood.proof.contents import can_be_certified
from boxwood.region.domain import Beside, is_table
from boxwood.region.options import options_for
from boxwood.region.reading import LabelledRegion, read_rows, region_around
from boxwood.report.class_names import ClassNames
from boxwood.report.columns import shown_columns
from boxwood.report.domains import like_the_data, refuse_lost_orders
from boxwood.report.outcome import CheckResult
from boxwood.report.plan import (
    AGREEMENT,
    ANY_INPUT,
    DIFFERENCE,
    EFFECT,
    INVARIANCE,
    MONOTONICITY,
    ROBUSTNESS,
    RULE,
    Check,
    Plan,
)
from boxwood.run.records import VERIFIED
from boxwood.search.properties import AvoidsClass
from boxwood.tasks.certify import check_before_the_run
from boxwood.tasks.properties.agreement import agreement_on_rows, verify_agreement
from boxwood.tasks.properties.difference import largest_difference
from boxwood.tasks.properties.directions import named_columns, read_directions, read_tolerance
from boxwood.tasks.properties.effect import largest_effect
from boxwood.tasks.properties.falls import Falls
from boxwood.tasks.properties.invariance import verify_invariance
from boxwood.tasks.properties.monotonicity import verify_monotonicity
from boxwood.tasks.properties.reading import rows_along, target_classes
from boxwood.tasks.properties.result import PropertyResult
from boxwood.tasks.properties.rule import RuleResult, verify_rule
from boxwood.tasks.question import Question
from boxwood.tasks.verify import Verification, verify_question


class PreparedCheck:
    def __init__(self, check: Check, plan: Plan, inputs: Inputs, certificate: Path | None) -> None:
        """`certificate` is where one goes if the check can have one, and names none of its own."""
        self.check, self.inputs, self._plan, self.offered = check, inputs, plan, certificate
        self.certificate: Path | None = None
        self._on_rows: Callable[[], Verification] | None = None
        self._on_domain: Callable[[], PropertyResult] | None = None
        self.question: Question | None = None
        self.names = ClassNames.read(plan.stated.get("class_names"), inputs.model)
        self._target = self.names.target_of(check, inputs.model)
        prepare = {
            ROBUSTNESS: self._robustness,
            MONOTONICITY: self._monotonicity,
            INVARIANCE: self._invariance,
            AGREEMENT: self._agreement,
            RULE: self._rule,
            EFFECT: self._effect,
            DIFFERENCE: self._difference,
        }
        prepare[check.kind]()
        if self._on_rows is None and self._on_domain is None:
            raise InputError("it is about rows, so name them with the key 'data'")
        if self._on_rows is None and (check.id is not None or check.show or check.group_by or plan.group_by):
            if self.inputs.rows is not None:
                self._check_names(self.table)
            elif not any("lower" in each.stated for each in plan.checks):
                raise InputError("`id`, `group_by` and `show` name columns of the rows, so give `data`")

    def run(self) -> CheckResult:
        whole = self._on_domain() if self._on_domain else None
        needs_rows = whole is None or whole.verdict != VERIFIED
        rows = self._on_rows() if self._on_rows and needs_rows else None
        has_data = self.inputs.rows is not None
        result = CheckResult(self.check, self.names, rows, whole, has_data, self._rule_on_rows(whole))
        if whole is None and result.is_left_out.all():
            raise InputError(
                "there is nothing to check: no row can move, or each has the target class already"
            )
        return result

    @cached_property
    def table(self) -> Table:
        """These are the data's rows."""
        return read_rows(self.inputs.model, self.inputs.features, None, most=0)[1]

    def around_rows(self, epsilon: Any, norm: Any = "inf") -> Question:
        """A robustness check's boxes, with this in place of its epsilon."""
        model = self.inputs.model if self.question is None else self.question.model
        has_labels = self.check.stated.get("label", True)
        table, labels = self.inputs.labelled if has_labels else (self.inputs.features, None)
        rows = region_around(model, table, labels, epsilon, self._moves, norm)
        return self._stability(rows)

    def _stability(self, rows: LabelledRegion) -> Question:
        if self.check.stated.get("label") is False:
            rows = rows._replace(labels=None)
        return Question.of_stability(rows, self.check.stated.get("within"), self._target)

    def _robustness(self) -> None:
        stated = self.check.stated
        if self.check.given("lower", "upper", "unperturbed"):
            if not {"lower", "upper"} <= stated.keys() or "epsilon" in stated or "norm" in stated:
                raise InputError("give `lower` and `upper` together, and then no `epsilon` or `norm`")
            if (
                self._data is not None
                and self.check.given("target", "within")
                and "unperturbed" not in stated
            ):
                raise InputError(
                    "`target` and `within` start from each box's own row; name it in `unperturbed`"
                )
            if self._data is not None and self.inputs.model.has_formulas:
                check_derived_values(read_rows(self.inputs.model, self._data, None, most=0)[1])
            bounds = self.inputs.with_lower_bounds(stated["lower"], stated.get("unperturbed"))
            boxes = bounds.region_between(stated["upper"], stated.get("unperturbed"), self._moves)
            question = self._stability(boxes)
        elif self.inputs.rows is None:
            return
        else:
            question = self.around_rows(stated.get("epsilon"), stated.get("norm", "inf"))
        is_a_box = question.region.ball is None and not isinstance(question.asked, AvoidsClass)
        if "certificate" in stated or (
            is_a_box
            and not ("within" in stated and question.model.classes is not None)
            and not question.region.choices.constraints
            and can_be_certified(question.model)
        ):
            self.certificate = stated.get("certificate", self.offered)
        check_before_the_run(self.certificate, question, is_a_box=is_a_box)
        self._ask(question, partial(verify_question, question, self.check.running, self.certificate))

    def _monotonicity(self) -> None:
        directions, options = self.check.stated["directions"], self.check.given("score", "tolerance")
        if self.check.at_least == 1:
            refuse_lost_orders(self._data, self._domain, directions, "the data")
            self._on_whole_domain(verify_monotonicity, self.inputs.model, directions, **options)
        if along := self._along(named_columns(directions)):
            refuse_lost_orders(self._domain, self._data, directions, "`domain`")
            model, region = require_trees(along.model), along.region
            tolerance, score = read_tolerance(model, options.get("tolerance"), options.get("score"))
            scored, orders = read_directions(model, region, directions, self._target, score)
            for index in orders if self.check.at_least < 1 else ():
                region.table.refuse_gap_markers(index, "such rows would help the share, so leave them out")
            rows = Falls(model, region, scored, orders, tolerance, target_classes(model, self._target))
            self._ask(rows.question, partial(rows.run, self.check.running))

    def _invariance(self) -> None:
        columns, options = self.check.stated["columns"], self.check.given("confidence", "within")
        model = self.inputs.model
        if self._target is not None and "within" not in options:
            raise InputError("`target` says whose probability must stay `within` an amount; give that too")
        self._refuse_absent_columns(columns)
        if self.check.at_least == 1:
            self._on_whole_domain(verify_invariance, model, columns, **options)
        elif "confidence" in options:
            raise InputError("`confidence` is about all inputs, not a share of rows; leave out `at_least`")
        # A row's verdict is about one class's probability, where the domain's is about every class's.
        is_about_all_classes = "within" in options and len(target_classes(model, self._target)) > 1  # type: ignore[arg-type]
        if "confidence" in options or (is_about_all_classes and self.check.at_least == 1):
            return
        if along := self._along(columns):
            question = self._stability(along)
            self._ask(question, partial(verify_question, question, self.check.running))

    def _agreement(self) -> None:
        (old, new), check = self._both_models(), self.check
        within, side = check.stated.get("within"), check.stated["direction"] if check.is_one_sided else None
        has_boxes = (self._moves.keys() | check.given("epsilon")) - set(options_for("domain"))
        if not has_boxes and check.at_least == 1:
            self._on_whole_domain(
                verify_agreement, old, new, **check.given("within", *["direction"] * bool(side))
            )
        elif "domain" in check.stated:
            raise InputError("with `at_least` or an `epsilon` it is about rows, so leave out `domain`")
        if self.inputs.rows is not None and self._counts_rows:
            epsilon = check.stated.get("epsilon") if has_boxes else 0
            moves = self._moves if has_boxes else check.given("constraints")
            self._check_names(self.table)
            question = (old, new, self.inputs.features, epsilon, within, moves)
            self._on_rows = partial(agreement_on_rows, *question, check.running, self._target, side)

    def _rule(self) -> None:
        self.certificate = self.check.stated.get("certificate")
        self._on_whole_domain(verify_rule, *self._rule_arguments, certificate=self.certificate)

    def _effect(self) -> None:
        model, columns = self.inputs.model, self.check.stated["columns"]
        self._refuse_absent_columns(columns)
        # A reader takes a classifier's limit for a probability, where the call's default may be a raw score.
        score = self.check.stated.get("score", None if model.classes is None else "probability")
        self._on_whole_domain(largest_effect, model, columns, score=score, **self.check.given("epsilon"))

    def _difference(self) -> None:
        self._on_whole_domain(largest_difference, *self._both_models(), relative=self.check.is_relative)

    def _both_models(self) -> tuple[Model, Model]:
        self.inputs = Inputs(self._plan.sources, old=self._plan.sources_of_old(self.check))
        assert isinstance(self.inputs.model, Pair)
        self.names.check_against_the_old(self.inputs.model, self.check.stated.get("target"))
        old, new = self.inputs.model.sides
        return old.model, new.model

    @property
    def _rule_arguments(self) -> tuple[Model, str | None, str]:
        stated = self.check.stated
        return self.inputs.model, stated.get("when"), self.names.with_classes(stated["then"])

    def _rule_on_rows(self, whole: PropertyResult | None) -> RuleResult | None:
        """Return the rule with the data as its domain, which says what it makes of the real rows."""
        if not isinstance(whole, RuleResult) or self.inputs.rows is None or not self._counts_rows:
            return None
        if "domain" not in self.check.stated:
            return whole
        if whole.verdict != VERIFIED:
            with contextlib.suppress(InputError):  # Nothing within the data's ranges may meet `when`.
                options = self._moves | self._running()
                return verify_rule(*self._rule_arguments, domain=self._data, target=self._target, **options)
        return None

    def _refuse_absent_columns(self, columns: Any) -> None:
        """A column that only the data has could not fail the check, so it must not pass it."""
        known = [column.name for column in self.inputs.model.columns]
        if known[0] is None or not hasattr(self._data, "columns"):
            return
        named = columns if isinstance(columns, list | tuple) else [columns]
        for name in (name for name in named if isinstance(name, str)):
            is_constrained = any(name in text for text in self._plan.sources.constraints)
            if name in self._data.columns and Names(known).find(name) is None and not is_constrained:
                raise InputError(
                    f"the model does not read {name!r}, so there is nothing to check; other columns can "
                    "still stand in for it, so name it in `group_by` to compare its groups"
                )

    def _ask(self, question: Question, call: Callable[[], Verification]) -> None:
        self._check_names(question.region.table)
        self.question, self._on_rows = question, call

    def _check_names(self, table: Table) -> None:
        if not len(table):
            raise InputError("the table has no rows, so there is nothing to report")
        self.inputs.refuse_merged_cells(shown_columns(table, self.check))
        if "lower" not in self.check.stated:
            shown_columns(table, replace(self.check, group_by=self._plan.group_by))

    def _on_whole_domain(self, call: Any, *arguments: Any, **options: Any) -> None:
        options |= self._moves | self._running() | {"target": self._target}
        is_the_data = is_table(self._domain) and "domain" not in self.check.stated
        domain = self._domain if self._data is None or is_the_data else Beside(self._data, self._domain)
        self._on_domain = partial(call, *arguments, domain=domain, **options)

    @property
    def _data(self) -> Any:
        return None if self.inputs.rows is None else self.inputs.features

    def _along(self, columns: Any) -> LabelledRegion | None:
        """Return the rows, with these columns free in the domain, if the check has a use for them."""
        if self.inputs.rows is None or not self._counts_rows:
            return None
        model, region = rows_along(
            self.inputs.model, self.inputs.features, columns, self._domain, self._moves
        )
        if self.check.at_least < 1 and is_mapping(self._domain):
            names = region.table.names
            names.refuse(
                names.mask(list(self._domain.keys()), "domain") & ~names.mask(columns, "columns"),
                "with `at_least` each row keeps its own value here, so leave it out of `domain`",
            )
        return LabelledRegion(model, region, None)

    @property
    def _counts_rows(self) -> bool:
        """The rows may lie outside a domain that was stated, and would then say nothing about it."""
        return self.check.at_least < 1 or isinstance(self.check.stated.get("domain", ANY_INPUT), str)

    @cached_property
    def _domain(self) -> Any:
        if (domain := self.check.stated.get("domain")) is None:
            return self.inputs.features
        if isinstance(domain, str):
            return None
        return (
            like_the_data(self.inputs.read_features(domain), self._data, self.inputs.model)
            if is_table(domain)
            else domain
        )

    @cached_property
    def _moves(self) -> dict[str, Any]:
        moves = self.check.given(*options_for("rows"))
        if self.check.is_one_sided:
            del moves["direction"]
        if isinstance(moves.get("reference"), Path):
            moves["reference"] = self.inputs.read_another(moves["reference"])[0]
        return moves

    def _running(self) -> dict[str, Any]:
        names = ("backend", "timeout", "n_jobs", "progress", "cross_check")
        return {name: getattr(self.check.running, name) for name in names}
