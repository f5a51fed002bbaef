"""Each kind of check as a call of the verifier. All are read first, so that a mistake costs no waiting."""

from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from boxwood.data.derived_values import check_derived_values
from boxwood.data.names import is_mapping
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.files.inputs import Inputs
from boxwood.importers.forms import require_trees
from boxwood.model.pair import Pair
from boxwood.proof.contents import can_be_certified
from boxwood.region.domain import Beside, is_table
from boxwood.region.options import options_for
from boxwood.region.reading import LabelledRegion, read_rows, region_around
from boxwood.report.columns import shown_columns
from boxwood.report.domains import like_the_data, refuse_lost_orders
from boxwood.report.outcome import CheckResult
from boxwood.report.plan import AGREEMENT, ANY_INPUT, INVARIANCE, MONOTONICITY, ROBUSTNESS, Check, Plan
from boxwood.run.records import VERIFIED
from boxwood.tasks.certify import check_before_the_run
from boxwood.tasks.properties.agreement import agreement_on_rows, verify_agreement
from boxwood.tasks.properties.directions import named_columns, read_directions
from boxwood.tasks.properties.invariance import verify_invariance
from boxwood.tasks.properties.monotonicity import verify_monotonicity
from boxwood.tasks.properties.reading import rows_along
from boxwood.tasks.properties.result import PropertyResult
from boxwood.tasks.properties.rows import RowMonotonicity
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
        rows = region_around(model, *self.inputs.labelled, epsilon, self._moves, norm)
        return Question.of_stability(rows, self.check.stated.get("within"))

    def _robustness(self) -> None:
        stated = self.check.stated
        if self.check.given("lower", "upper", "unperturbed"):
            if not {"lower", "upper"} <= stated.keys() or "epsilon" in stated or "norm" in stated:
                raise InputError("give `lower` and `upper` together, and then no `epsilon` or `norm`")
            if self._data is not None and self.inputs.model.has_formulas:
                check_derived_values(read_rows(self.inputs.model, self._data, None, most=0)[1])
            bounds = self.inputs.with_lower_bounds(stated["lower"], stated.get("unperturbed"))
            boxes = bounds.region_between(stated["upper"], stated.get("unperturbed"), self._moves)
            question = Question.of_stability(boxes, stated.get("within"))
        elif self.inputs.rows is None:
            return
        else:
            question = self.around_rows(stated.get("epsilon"), stated.get("norm", "inf"))
        if "certificate" in stated or (
            question.region.ball is None
            and not question.region.choices.constraints
            and can_be_certified(question.model)
        ):
            self.certificate = stated.get("certificate", self.offered)
        check_before_the_run(self.certificate, question, is_a_box=question.region.ball is None)
        self._ask(question, partial(verify_question, question, self.check.running, self.certificate))

    def _monotonicity(self) -> None:
        directions, target, score = map(self.check.stated.get, ("directions", "target", "score"))
        if self.check.at_least == 1:
            refuse_lost_orders(self._data, self._domain, directions, "the data")
            self._on_whole_domain(
                verify_monotonicity, self.inputs.model, directions, target=target, score=score
            )
        if along := self._along(named_columns(directions)):
            refuse_lost_orders(self._domain, self._data, directions, "`domain`")
            model, region = require_trees(along.model), along.region
            rows = RowMonotonicity(model, region, *read_directions(model, region, directions, target, score))
            self._ask(rows.question, partial(rows.run, self.check.running))

    def _invariance(self) -> None:
        columns, confidence = self.check.stated["columns"], self.check.stated.get("confidence")
        if self.check.at_least == 1:
            self._on_whole_domain(verify_invariance, self.inputs.model, columns, confidence=confidence)
        elif confidence is not None:
            raise InputError("`confidence` is about all inputs, not a share of rows; leave out `at_least`")
        if confidence is None and (along := self._along(columns)):
            question = Question.of_stability(along)
            self._ask(question, partial(verify_question, question, self.check.running))

    def _agreement(self) -> None:
        self.inputs = Inputs(self._plan.sources, old=self._plan.sources_of_old(self.check))
        assert isinstance(self.inputs.model, Pair)
        old, new = (side.model for side in self.inputs.model.sides)
        within = self.check.given("within")
        has_boxes = self.check.given("epsilon", *options_for("rows")).keys() - options_for("domain")
        if not has_boxes and self.check.at_least == 1:
            self._on_whole_domain(verify_agreement, old, new, **within)
        elif "domain" in self.check.stated:
            raise InputError("with `at_least` or an `epsilon` it is about rows, so leave out `domain`")
        if self.inputs.rows is not None and self._counts_rows:
            epsilon, moves = (
                (self.check.stated.get("epsilon"), self._moves)
                if has_boxes
                else (0, self.check.given("constraints"))
            )
            rows = self.inputs.features
            self._check_names(read_rows(self.inputs.model, rows, None, most=0)[1])
            self._on_rows = partial(
                agreement_on_rows, old, new, rows, epsilon, within.get("within"), moves, self.check.running
            )

    def _ask(self, question: Question, call: Callable[[], Verification]) -> None:
        self._check_names(question.region.table)
        self.question, self._on_rows = question, call

    def _check_names(self, table: Table) -> None:
        if not len(table):
            raise InputError("the table has no rows, so there is nothing to report")
        shown_columns(table, self.check)

    def _on_whole_domain(self, call: Any, *arguments: Any, **options: Any) -> None:
        options |= self._moves | self._running()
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
        if isinstance(moves.get("reference"), Path):
            moves["reference"] = self.inputs.read_another(moves["reference"])[0]
        return moves

    def _running(self) -> dict[str, Any]:
        names = ("backend", "timeout", "n_jobs", "progress", "cross_check")
        return {name: getattr(self.check.running, name) for name in names}
