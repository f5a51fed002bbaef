"""What one check found, and whether that is enough."""

from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from boxwood.importers.pairs import require_trees
from boxwood.model.score import score_of
from boxwood.report.identifiers import identifiers
from boxwood.report.plan import AGREEMENT, MONOTONICITY, Check
from boxwood.report.texts import number, share
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED
from boxwood.tasks.properties.result import PropertyResult
from boxwood.tasks.verify import Verification


@dataclass(frozen=True, eq=False, repr=False)
class CheckResult:
    check: Check
    rows: Verification | None = None
    """A verdict a row. Beside `whole`, it only says which rows are affected."""
    whole: PropertyResult | None = None
    """The verdict on a whole domain, if that is what the check requires."""
    id_column: Any = None
    has_data: bool = True

    @property
    def verdict(self) -> str:
        """`unproven` if the check would pass were its unproven rows verified."""
        if self.whole is None:
            assert self.rows is not None
            counts = self.rows.summary()
            if self.is_enough(counts.verified, counts.rows):
                return VERIFIED
            return UNPROVEN if self.is_enough(counts.verified + counts.unproven, counts.rows) else VIOLATED
        return VIOLATED if self.rows is not None and self.rows.summary().violated else self.whole.verdict

    @property
    def passed(self) -> bool:
        return self.verdict == VERIFIED

    def is_enough(self, verified: int, rows: int) -> bool:
        return verified >= Fraction(repr(self.check.at_least)) * rows

    @cached_property
    def ids(self) -> pd.Series | None:
        return None if self.rows is None else identifiers(self.rows.question.boxes.table, self.id_column)

    @cached_property
    def groups(self) -> dict[Any, pd.DataFrame]:
        """For each column in `group_by`, the counts for each of its values."""
        if self.rows is None:
            return {}
        columns = [self.rows.question.boxes.table.values_by_name(n, "group_by") for n in self.check.group_by]
        return {values.name: self.counts_by(values) for values in columns}

    def counts_by(self, values: Any) -> pd.DataFrame:
        assert self.rows is not None
        counts = {"rows": 1, **{word: self.rows.verdicts == word for word in (VERIFIED, VIOLATED, UNPROVEN)}}
        frame = pd.DataFrame(counts | {"misclassified": self.rows.misclassified})
        return frame.groupby(np.asarray(values), dropna=False).sum()

    @property
    def claim(self) -> str:
        """What a verified row is proved to do."""
        if self.check.kind == MONOTONICITY:
            return "have a score that moves only the expected way"
        within = self.check.stated.get("within")
        amount = within if within is None or isinstance(within, str) else number(within, 6)
        if self.check.kind == AGREEMENT:
            same = "the same label" if within is None else f"predictions within {amount} of each other"
            return f"get {same} from both models"
        if within is not None:
            return f"keep their prediction within {amount}"
        has_labels = self.rows is not None and self.rows.question.labels is not None
        return f"keep their {'true' if has_labels else 'predicted'} label"

    @property
    def scope(self) -> str:
        """The domain, in words that follow "all inputs"."""
        if (domain := self.check.stated.get("domain")) is None and self.has_data:
            return "within the ranges and categories of the data"
        return (
            "that the model accepts" if domain is None or isinstance(domain, str) else "in the stated domain"
        )

    def sentence(self) -> str:
        return " ".join([self._finding(), *self._caveats()])

    def _caveats(self) -> Iterator[str]:
        """What a reader of the verdict alone would miss."""
        is_monotonicity, model = self.check.kind == MONOTONICITY, (self.whole or self.rows).model  # type: ignore[union-attr]
        if self.whole is None and self.rows is not None and (count := int(self.rows.held_by_gaps.sum())):
            cause = "a value has no place in the order" if is_monotonicity else "a value is blank"
            yield f"In {count:,} row{'s' * (count > 1)} {cause}, so it was not moved."
        if is_monotonicity and model.n_outputs > 1 and score_of(require_trees(model), 0).name == "raw score":
            yield "This is about the class's raw score. Its probability can still fall, as others rise."

    def _finding(self) -> str:
        if self.whole is None:
            assert self.rows is not None
            counts, at_least = self.rows.summary(), self.check.at_least
            required = "All are" if at_least == 1 else f"At least {number(100 * at_least, 10)}% are"
            proved = f"{counts.verified:,} of {counts.rows:,} rows ({share(counts.verified, counts.rows)})"
            unproven = f" {counts.unproven:,} are unproven, and do not count." * bool(counts.unproven)
            return f"{proved} are proved to {self.claim}. {required} required.{unproven}"
        if self.verdict == VERIFIED:
            return f"Proved for all inputs {self.scope}."
        found = f"It could not be proved, within the limits, for all inputs {self.scope}."
        if self.verdict == VIOLATED:
            found = f"There are inputs {self.scope} that break it."
        if self.rows is None:
            return found
        counts = self.rows.summary()
        return f"{found} It fails for {counts.violated:,} of the {counts.rows:,} rows."

    def to_dict(self) -> dict[str, Any]:
        check, rows, whole = self.check, self.rows, self.whole
        groups = {
            name: counts.rename_axis("value").reset_index().to_dict("records")
            for name, counts in self.groups.items()
        }
        witness = None
        if whole is not None and (inputs := whole.encoded_witness()) is not None:
            witness = whole.question.boxes.table.features(inputs).to_dict("records")
        return {
            "name": check.name,
            "kind": check.kind,
            "at_least": check.at_least,
            "passed": self.passed,
            "verdict": self.verdict,
            "text": self.sentence(),
            "summary": None if rows is None else rows.summary().to_dict(),
            "groups": groups,
            "parts": [] if whole is None else whole.to_frame().to_dict("records"),
            "domain": []
            if whole is None
            else whole.covered().rename_axis("column").reset_index().to_dict("records"),
            "witness": witness,
            "ids": None if self.ids is None else self.ids.tolist(),
            "rows": [] if rows is None else rows.to_records(),
        }

    def __repr__(self) -> str:
        return f"{'PASS' if self.passed else 'FAIL'}  {self.check.name}: {self.sentence()}"
