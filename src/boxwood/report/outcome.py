"""What one check found, and whether that is enough."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from boxwood.model.pair import Pair
from boxwood.report.columns import named_column, named_columns, shown_columns
from boxwood.report.plan import MONOTONICITY, Check
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED
from boxwood.tasks.properties.result import PropertyResult
from boxwood.tasks.verify import Verification
from boxwood.texts import BLANK, column_name, counted, exact, number, share, shortened


def checked_rows(counts: Mapping[str, int]) -> tuple[int, int]:
    """Return how many rows are verified, and of how many, without those in which nothing could move."""
    unmoved = counts.get("unmoved", 0)
    return counts[VERIFIED] - unmoved, counts["rows"] - unmoved


@dataclass(frozen=True, eq=False, repr=False)
class CheckResult:
    check: Check
    rows: Verification | None = None
    """Each row has a verdict. Beside `whole`, these only say which rows are affected."""
    whole: PropertyResult | None = None
    """This is the verdict on a whole domain, if that is what the check requires."""
    has_data: bool = True

    @property
    def verdict(self) -> str:
        """It is `unproven` if the check would pass were its unproven rows verified."""
        if self.whole is None:
            assert self.rows is not None
            counts = self.rows.summary().to_dict()
            if self.is_enough(counts):
                return VERIFIED
            at_best = counts | {VERIFIED: counts[VERIFIED] + counts[UNPROVEN]}
            return UNPROVEN if self.is_enough(at_best) else VIOLATED
        return VIOLATED if self.rows is not None and self.rows.summary().violated else self.whole.verdict

    @property
    def passed(self) -> bool:
        return self.verdict == VERIFIED

    def is_enough(self, counts: Mapping[str, int]) -> bool:
        verified, rows = checked_rows(counts)
        return verified >= Fraction(repr(self.check.at_least)) * rows

    @cached_property
    def ids(self) -> pd.Series | None:
        if self.rows is None or self.check.id is None:
            return None
        return named_column(self.rows.region.table, self.check.id, "id")

    @cached_property
    def groups(self) -> dict[Any, pd.DataFrame]:
        """Each column in `group_by` has a table, with the counts for each of its values."""
        if self.rows is None:
            return {}
        columns = named_columns(self.rows.region.table, self.check.group_by, "group_by")
        return {name: self.counts_by(values) for name, values in columns.items()}

    def counts_by(self, values: Any) -> pd.DataFrame:
        assert self.rows is not None
        counts = {"rows": 1, **{word: self.rows.verdicts == word for word in (VERIFIED, VIOLATED, UNPROVEN)}}
        frame = pd.DataFrame(
            counts | {"misclassified": self.rows.misclassified, "unmoved": self.rows.unmoved}
        )
        return frame.groupby(np.asarray(values), dropna=False).sum()

    @property
    def quantity(self) -> str:
        """What `within` is about."""
        result = self.whole if self.rows is None else self.rows
        assert result is not None
        model = result.model.sides[0].model if isinstance(result.model, Pair) else result.model
        return "prediction" if model.classes is None else "probability"

    @property
    def scope(self) -> str:
        """It names the domain, in words that follow "all inputs"."""
        if (domain := self.check.stated.get("domain")) is None and self.has_data:
            return "within the ranges and categories of the data"
        return (
            "that the model accepts" if domain is None or isinstance(domain, str) else "in the stated domain"
        )

    def sentence(self) -> str:
        return " ".join([self._finding(), *self._caveats()])

    def _caveats(self) -> Iterator[str]:
        """Yield what a reader of the verdict alone would miss."""
        if self.whole is None and (groups := self._groups_below_the_share()):
            yield f"Below the required share: {shortened(groups)}."
        if self.whole is None and self.rows is not None:
            counts = self.rows.summary()
            if counts.unmoved:
                yield f"In {counted(counts.unmoved, 'more row')} nothing could move; those do not count."
            if count := int(np.sum(self.rows.held_by_gaps & ~self.rows.unmoved)):
                cause = "has no place in the order" if self.check.kind == MONOTONICITY else "is blank"
                yield f"In {counted(count, 'row')} a value {cause}, so it was not moved."
            yield from self.rows.region.notes()
        if self.check.stated.get("score") == "raw" and (self.whole or self.rows).model.n_outputs > 1:  # type: ignore[union-attr]
            yield "This is about the class's raw score. Its probability can still fall, as others rise."

    def _groups_below_the_share(self) -> list[str]:
        """Describe each such group, starting with the lowest share."""
        shares = {}
        for name, counts in self.groups.items():
            for value, line in counts.iterrows():
                if not self.is_enough(line):
                    verified, rows = checked_rows(line)
                    group = f"{column_name(name)} = {exact(value) or BLANK} ({verified:,} of {rows:,})"
                    shares[group] = verified / rows
        return sorted(shares, key=shares.__getitem__)

    def _finding(self) -> str:
        if self.whole is None:
            assert self.rows is not None
            counts, at_least = self.rows.summary(), self.check.at_least
            required = "All are" if at_least == 1 else f"At least {number(100 * at_least, 10)}% are"
            verified, rows = checked_rows(counts.to_dict())
            proved = f"{verified:,} of {rows:,} rows ({share(verified, rows)})"
            found = f"{proved} are proved to {self.rows.question.asked.claim}. {required} required."
            if counts.unproven:
                return f"{found} {counts.unproven:,} are unproven, and do not count."
            return found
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
            witness = whole.region.table.features(inputs).to_dict("records")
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
            "rows": [] if rows is None else self._row_records(rows),
        }

    def _row_records(self, rows: Verification) -> list[dict[str, Any]]:
        """These are `to_records()` with only the columns of the table that the user named."""
        table = rows.region.table
        results = rows.to_frame().iloc[:, table.extras().shape[1] :].reset_index(drop=True)
        shown = {
            f"input_{name}" if name in ("row", "changes", *results) else name: values
            for name, values in shown_columns(table, self.check).items()
        }
        frame = pd.DataFrame({"row": results.index, **shown}).join(results)
        records = [record | {"changes": []} for record in frame.to_dict("records")]
        for change in rows.changes().to_dict("records"):
            records[change.pop("row")]["changes"].append(change)
        return records

    def __repr__(self) -> str:
        return f"{'PASS' if self.passed else 'FAIL'}  {self.check.name}: {self.sentence()}"
