"""Each kind of check as a call of the verifier. All are read first, so that a mistake costs no waiting."""

import numbers
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import numpy as np

from boxwood.data.domain import is_table, names_of
from boxwood.data.names import is_mapping
from boxwood.data.question import Question, question_around, read_rows, require_classifier
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.files.inputs import Inputs
from boxwood.model.model import Model
from boxwood.model.pair import Pair
from boxwood.proof.contents import can_be_certified
from boxwood.report.columns import shown_columns
from boxwood.report.outcome import CheckResult
from boxwood.report.plan import AGREEMENT, ANY_INPUT, INVARIANCE, MONOTONICITY, MOVES, ROBUSTNESS, Check, Plan
from boxwood.run.records import VERIFIED
from boxwood.tasks.certify import check_before_the_run
from boxwood.tasks.properties.agreement import verify_agreement
from boxwood.tasks.properties.directions import named_columns, read_directions
from boxwood.tasks.properties.invariance import verify_invariance
from boxwood.tasks.properties.monotonicity import verify_monotonicity
from boxwood.tasks.properties.result import PropertyResult
from boxwood.tasks.properties.rows import RowMonotonicity, question_along
from boxwood.tasks.verify import Verification, verify_question

_OF_ANY_QUESTION = ("integer", "one_hot")


class PreparedCheck:
    def __init__(self, check: Check, plan: Plan, inputs: Inputs, certificate: Path | None) -> None:
        """`certificate` is where one goes if the check can have one, and names none of its own."""
        self.check, self.inputs, self._plan, self.offered = check, inputs, plan, certificate
        self.certificate: Path | None = None
        self._on_rows: Callable[[], Verification] | None = None
        self._on_domain: Callable[[], PropertyResult] | None = None
        self.question: Question | None = None
        prepare = {ROBUSTNESS: self._robustness, MONOTONICITY: self._monotonicity}
        prepare |= {INVARIANCE: self._invariance, AGREEMENT: self._agreement}
        prepare[check.kind]()
        if self._on_rows is None and self._on_domain is None:
            raise InputError("it is about rows, so name them with the key 'data'")

    def run(self) -> CheckResult:
        whole = self._on_domain() if self._on_domain else None
        needs_rows = whole is None or whole.verdict != VERIFIED
        rows = self._on_rows() if self._on_rows and needs_rows else None
        return CheckResult(self.check, rows, whole, self.inputs.rows is not None)

    def around_rows(self, epsilon: Any, norm: Any = "inf") -> Question:
        """A robustness check's boxes, with this in place of its epsilon."""
        model = self.inputs.model if self.question is None else self.question.model
        question = question_around(model, *self.inputs.labelled, epsilon, self._moves, norm)
        return question.with_within(self.check.stated.get("within"))

    def _robustness(self) -> None:
        stated = self.check.stated
        if self.check.given("lower", "upper", "unperturbed"):
            if not {"lower", "upper"} <= stated.keys() or "epsilon" in stated or "norm" in stated:
                raise InputError("give `lower` and `upper` together, and then no `epsilon` or `norm`")
            bounds = self.inputs.with_lower_bounds(stated["lower"], stated.get("unperturbed"))
            question = bounds.question_between(stated["upper"], stated.get("unperturbed"), self._moves)
            question = question.with_within(stated.get("within"))
        elif self.inputs.rows is None:
            return
        else:
            question = self.around_rows(stated.get("epsilon"), stated.get("norm", "inf"))
        if "certificate" in stated or (question.ball is None and can_be_certified(question.model)):
            self.certificate = stated.get("certificate", self.offered)
        check_before_the_run(self.certificate, question, is_a_box=question.ball is None)
        self._ask(question, partial(verify_question, question, self.check.running, self.certificate))

    def _monotonicity(self) -> None:
        directions, target = self.check.stated["directions"], self.check.stated.get("target")
        if self.check.at_least == 1:
            self._on_whole_domain(verify_monotonicity, self.inputs.model, directions, target=target)
        if question := self._along(named_columns(directions)):
            rows = RowMonotonicity(question, *read_directions(question, directions, self._domain, target))
            self._ask(question, partial(rows.run, self.check.running))

    def _invariance(self) -> None:
        columns, confidence = self.check.stated["columns"], self.check.stated.get("confidence")
        if self.check.at_least == 1:
            self._on_whole_domain(verify_invariance, self.inputs.model, columns, confidence=confidence)
        elif confidence is not None:
            raise InputError("`confidence` is about all inputs, not a share of rows; leave out `at_least`")
        if (question := self._along(columns)) and confidence is None:
            require_classifier(question.model)
            self._ask(question, partial(verify_question, question, self.check.running))

    def _agreement(self) -> None:
        self.inputs = Inputs(self._plan.sources, old=self._plan.sources_of_old(self.check))
        assert isinstance(self.inputs.model, Pair)
        old, new = (side.model for side in self.inputs.model.sides)
        within = self.check.given("within")
        has_boxes = self.check.given("epsilon", *MOVES).keys() - _OF_ANY_QUESTION
        if not has_boxes and self.check.at_least == 1:
            self._on_whole_domain(verify_agreement, old, new, **within)
        elif "domain" in self.check.stated:
            raise InputError("with `at_least` or an `epsilon` it is about rows, so leave out `domain`")
        if self.inputs.rows is not None and self._counts_rows:
            epsilon = self.check.stated.get("epsilon", None if has_boxes else 0)
            options = within | self._moves | self._running()
            self._check_names(read_rows(self.inputs.model, self.inputs.features, None, most=0)[1])
            self._on_rows = partial(
                verify_agreement, old, new, self.inputs.features, epsilon=epsilon, **options
            )  # type: ignore[assignment]

    def _ask(self, question: Question, call: Callable[[], Verification]) -> None:
        self._check_names(question.boxes.table)
        self.question, self._on_rows = question, call

    def _check_names(self, table: Table) -> None:
        if not len(table):
            raise InputError("the table has no rows, so there is nothing to report")
        shown_columns(table, self.check)

    def _on_whole_domain(self, call: Any, *arguments: Any, **options: Any) -> None:
        options |= self.check.given(*_OF_ANY_QUESTION) | self._running()
        self._on_domain = partial(call, *arguments, domain=self._domain, **options)

    def _along(self, columns: Any) -> Question | None:
        """The rows, with these columns free in the domain; None if the check has no use for them."""
        if self.inputs.rows is None:
            return None
        (integer, one_hot), domain = map(self.check.stated.get, _OF_ANY_QUESTION), self._domain
        question = question_along(self.inputs.model, self.inputs.features, columns, domain, integer, one_hot)
        table, block = question.boxes.table, question.boxes.block(np.zeros(1, np.intp))
        is_named = table.names.mask(columns, "columns") & ~table.marked(block.switches)
        is_read = [not column.ignored for column in table.columns]
        if "domain" not in self.check.stated:
            table.names.refuse(
                is_named & is_read & ~(block.lower < block.upper)[0],
                "it has one value in the data, so the check could not fail; give it more in `domain`",
            )
        if self.check.at_least < 1 and is_mapping(domain):
            table.names.refuse(
                table.names.mask(list(domain.keys()), "domain") & ~table.names.mask(columns, "columns"),
                "with `at_least` each row keeps its own value here, so leave it out of `domain`",
            )
        return question if self._counts_rows else None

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
        if is_table(domain):
            return self.inputs.read_features(domain)
        if is_mapping(domain):
            _refuse_ranges_of_categories(self.inputs.model, domain)
        return domain

    @cached_property
    def _moves(self) -> dict[str, Any]:
        moves = self.check.given(*MOVES)
        if isinstance(moves.get("reference"), Path):
            moves["reference"] = self.inputs.read_another(moves["reference"])[0]
        return moves

    def _running(self) -> dict[str, Any]:
        names = ("backend", "timeout", "n_jobs", "progress", "cross_check")
        return {name: getattr(self.check.running, name) for name in names}


def _refuse_ranges_of_categories(model: Model, domain: Any) -> None:
    """Two numbers would be taken for two categories, without those between them."""
    for index, ends in names_of(model).items(domain, "domain").items():
        known = [own for own in model.columns[index].categories or () if isinstance(own, numbers.Real)]
        is_a_pair = isinstance(ends, tuple) and [isinstance(end, numbers.Real) for end in ends] == [True] * 2
        if is_a_pair and any(min(ends) < own < max(ends) for own in known):
            raise InputError(
                f"domain: {list(ends)} could be a range or two categories; list all that you mean, "
                "and repeat one if they are two"
            )
