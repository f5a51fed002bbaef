"""What one check found, and whether that is enough."""

from collections.abc import Mapping
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Bools
from boxwood.model.model import Model
from boxwood.model.pair import Pair
from boxwood.region.region import Region
from boxwood.report.class_names import ClassNames
from boxwood.report.columns import named_column, named_columns, shown_columns, shown_features, unshown_columns
from boxwood.report.plan import Check
from boxwood.report.shares import checked_rows
from boxwood.report.wording import Wording
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED, overall
from boxwood.search.properties import NeverChangesTo
from boxwood.tasks.properties.effect import Effect
from boxwood.tasks.properties.result import PropertyResult
from boxwood.tasks.properties.rule import RuleResult
from boxwood.tasks.verify import Verification


@dataclass(frozen=True, eq=False, repr=False)
class CheckResult:
    check: Check
    names: ClassNames
    rows: Verification | None = None
    """Each row has a verdict. Beside `whole`, these only say which rows are affected."""
    whole: PropertyResult | None = None
    """This is the verdict on a whole domain, if that is what the check requires."""
    has_data: bool = True
    rule_on_rows: RuleResult | None = None
    """This is a rule with the data as its domain, which says which rows meet it and which break it."""

    @cached_property
    def verdict(self) -> str:
        """It is `unproven` if the check would pass were its unproven rows verified."""
        if isinstance(self.whole, Effect):
            assert self.check.at_most is not None
            if self.whole.lower > self.check.at_most:
                return VIOLATED
            return VERIFIED if self.whole.upper <= self.check.at_most else UNPROVEN
        if self.whole is not None:
            return VIOLATED if self.rows is not None and self.counts[VIOLATED] else self.whole.verdict
        required = [self.counts]
        if self.check.each_group:
            required += [line for counts in self.groups.values() for line in counts.to_dict("records")]
        return overall(map(self._verdict_of, required))

    def _verdict_of(self, counts: dict[str, int]) -> str:
        if not checked_rows(counts)[1]:  # Nothing passes for want of something to check.
            return UNPROVEN
        if self.is_enough(counts):
            return VERIFIED
        at_best = counts | {VERIFIED: counts[VERIFIED] + counts[UNPROVEN]}
        return UNPROVEN if self.is_enough(at_best) else VIOLATED

    @cached_property
    def has_the_target(self) -> Bools:
        """Where only a change to one class counts, these rows have that class already."""
        assert self.rows is not None
        if isinstance(asked := self.rows.question.asked, NeverChangesTo):
            return np.asarray(self.rows.expected == asked.targets)
        return np.zeros(len(self.rows), dtype=bool)

    @cached_property
    def is_left_out(self) -> Bools:
        """These rows could not have failed, so they count neither for nor against the share."""
        assert self.rows is not None
        return np.asarray((self.rows.unmoved | self.has_the_target) & (self.rows.verdicts == VERIFIED))

    @cached_property
    def counts(self) -> dict[str, Any]:
        """This is the rows' summary, in which all that are left out count as `unmoved`."""
        assert self.rows is not None
        left_out = int(self.is_left_out.sum())
        return self.rows.summary().to_dict() | ({"unmoved": left_out} if left_out else {})

    @property
    def passed(self) -> bool:
        return self.verdict == VERIFIED

    def is_enough(self, counts: Mapping[str, int]) -> bool:
        verified, rows = checked_rows(counts)
        return verified >= Fraction(repr(self.check.at_least)) * rows

    @cached_property
    def ids(self) -> pd.Series | None:
        """They are those of the rows, or of a domain that is the data."""
        source = self.rule_on_rows if self.rows is None else self.rows
        if source is None and self.has_data and "domain" not in self.check.stated:
            return self._ids_in(self.region)
        return None if source is None else self._ids_in(source.region)

    def _ids_in(self, region: Region) -> pd.Series | None:
        return None if self.check.id is None else named_column(region.table, self.check.id, "id")

    @cached_property
    def groups(self) -> dict[Any, pd.DataFrame]:
        """Each column in `group_by` has a table, with the counts for each of its values."""
        if (source := self.rule_on_rows if self.rows is None else self.rows) is None:
            return {}
        columns = named_columns(source.region.table, self.check.group_by, "group_by")
        return {name: self.counts_by(values) for name, values in columns.items()}

    def counts_by(self, values: Any) -> pd.DataFrame:
        """For a rule, only the rows that it applies to are counted."""
        if (rows := self.rows) is None:
            assert self.rule_on_rows is not None
            meeting, breaking = self.rule_on_rows.rows_meeting, self.rule_on_rows.rows_breaking
            counts = {"rows": meeting, VERIFIED: meeting & ~breaking, VIOLATED: breaking, UNPROVEN: 0}
            counts |= {"misclassified": 0, "unmoved": 0}
        else:
            counts = {"rows": 1, **{word: rows.verdicts == word for word in (VERIFIED, VIOLATED, UNPROVEN)}}
            counts |= {"misclassified": rows.misclassified & counts[VIOLATED], "unmoved": self.is_left_out}
        has_integers = pd.api.types.is_integer_dtype(values)  # beside a gap, NumPy would round them to floats
        groups = pd.Series(values).to_numpy(object, na_value=np.nan) if has_integers else np.asarray(values)
        return pd.DataFrame(counts).groupby(groups, dropna=False).sum()

    @property
    def region(self) -> Region:
        """This is the region that the verdict is about."""
        return self._decisive.region

    @property
    def model(self) -> Model:
        """Of two models, this is the new one."""
        model = self._decisive.model
        return model.sides[1].model if isinstance(model, Pair) else model

    @property
    def _decisive(self) -> PropertyResult | Verification:
        result = self.rows if self.whole is None else self.whole
        assert result is not None
        return result

    @cached_property
    def words(self) -> Wording:
        return Wording(self)

    def sentence(self) -> str:
        return " ".join([self.words.requirement, self.words.finding, *self.words.caveats])

    def to_dict(self) -> dict[str, Any]:
        check, rows, whole = self.check, self.rows, self.whole
        groups = {
            name: counts.rename_axis("value").reset_index().to_dict("records")
            for name, counts in self.groups.items()
        }
        witness, domain = None, []
        if whole is not None:
            covered = whole.covered().drop(list(unshown_columns(whole.region.table, check)), errors="ignore")
            domain = covered.rename_axis("column").reset_index().to_dict("records")
        if whole is not None and (inputs := whole.encoded_witness()) is not None:
            witness = shown_features(whole.region.table, inputs, check, whole.near_row).to_dict("records")
        return {
            "name": check.name,
            "kind": check.kind,
            "at_least": check.at_least,
            "size": {"lower": whole.lower, "upper": whole.upper} if isinstance(whole, Effect) else None,
            "passed": self.passed,
            "verdict": self.verdict,
            "text": self.sentence(),
            "summary": None if rows is None else self.counts,
            "rows_breaking": None
            if self.rule_on_rows is None
            else int(self.rule_on_rows.rows_breaking.sum()),
            "groups": groups,
            "parts": [] if whole is None else whole.to_frame().to_dict("records"),
            "domain": domain,
            "witness": witness,
            "ids": None if rows is None or self.ids is None else self.ids.tolist(),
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
