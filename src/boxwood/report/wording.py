"""A check in words for someone who knows no verification: what it requires, and what was found."""

import math
import re
from collections.abc import Iterator
from decimal import ROUND_CEILING, Context
from fractions import Fraction
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from boxwood.arrays import Bools
from boxwood.model.derivation import following
from boxwood.model.score import gives_probabilities, scored_classes
from boxwood.region.constraints import parsed
from boxwood.region.description import note_of_constraints
from boxwood.report.plan import AGREEMENT, DIFFERENCE, EFFECT, INVARIANCE, MONOTONICITY, ROBUSTNESS, RULE
from boxwood.report.shares import checked_rows, share_beside
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED
from boxwood.search.properties import parse_within
from boxwood.tasks.properties.agreement import MATCHED_IN_ORDER
from boxwood.tasks.properties.effect import Effect
from boxwood.tasks.properties.falls import Falls
from boxwood.tasks.properties.monotonicity import Monotonicity
from boxwood.texts import BLANK, column_name, counted, exact, number, shortened

if TYPE_CHECKING:
    from boxwood.report.outcome import CheckResult

_ONE_COMPARISON = re.compile(
    r"""\s*(label|probability|prediction)\s*(==|!=|<=|>=|<|>)\s*('[^']*'|"[^"]*"|[-\w.]+)\s*"""
)
_COMPARISONS = {
    "==": "be",
    "!=": "not be",
    "<=": "be at most",
    ">=": "be at least",
    "<": "be below",
    ">": "be above",
}
_LONGEST_CHANGES = 200
"""Allowed changes that take more characters than this are left to the page's table of them."""

_LIMITS = {"constraints", "clip", "direction", "step", "integer", "may_fill", "free"}


class Wording:
    def __init__(self, result: "CheckResult") -> None:
        self._result, self._check, self._stated = result, result.check, result.check.stated

    @property
    def scope(self) -> str:
        """It names the domain, in words that follow "all inputs"."""
        if (domain := self._stated.get("domain")) is None and self._result.has_data:
            words = "within the ranges and categories of the data"
        else:
            is_any = domain is None or isinstance(domain, str)
            words = "that the model accepts" if is_any else "in the stated domain"
        return f"{words}, with whole numbers where stated" if "integer" in self._stated else words

    @property
    def quantity(self) -> str:
        """It names the number that the check is about."""
        if (model := self._result.model).classes is None:
            return "prediction"
        is_raw = self._stated.get("score") == "raw" or not gives_probabilities(model)
        return self.probability.replace("probability", "raw score", 1) if is_raw else self.probability

    @property
    def probability(self) -> str:
        """It names the probability that is shown for a classifier."""
        model, names = self._result.model, self._result.names
        if model.has_grades:
            return "probability behind the grade"
        if "target" not in self._stated and scored_classes(model) > 2:
            return "probability of any class"
        target = names.class_of(self._stated.get("target", list(names.words)[-1]))
        return f"probability of “{names.word(target)}”"

    @cached_property
    def requirement(self) -> str:
        demand = {
            ROBUSTNESS: self._robustness,
            MONOTONICITY: self._monotonicity,
            INVARIANCE: self._invariance,
            AGREEMENT: self._agreement,
            RULE: self._rule,
            EFFECT: self._effect,
            DIFFERENCE: self._difference,
        }[self._check.kind]()
        if self._result.whole is not None:
            return f"{demand[0].upper()}{demand[1:]}."
        if self._check.at_least == 1:
            return f"In every row, {demand}."
        groups = " and by ".join(map(column_name, self._result.groups))
        of_each = f" of each group, by {groups}" if self._check.each_group else ""
        return f"In at least {number(100 * self._check.at_least, 10)}% of the rows{of_each}, {demand}."

    @cached_property
    def finding(self) -> str:
        result = self._result
        if result.whole is None:
            return self._share_found()
        if isinstance(result.whole, Effect):
            return self._size_found(result.whole)
        if result.passed:
            return f"Proved for all inputs {self.scope}."
        if result.verdict == UNPROVEN:
            return f"It could be neither proved nor broken, within the limits, for all inputs {self.scope}."
        return " ".join(filter(None, [self._rows_affected(), self._worst_found()]))

    @cached_property
    def caveats(self) -> list[str]:
        """They say what a reader of the verdict alone would miss."""
        found = [] if self._result.whole is not None else list(self._caveats_of_rows())
        if self._result.whole is not None and (constraints := parsed(self._stated.get("constraints"))):
            found.append(note_of_constraints(constraints))  # the region may hold some as its ranges
        if self._result.whole is None and not isinstance(self._stated.get("domain", ""), str):
            found.append("The columns take only values in the stated domain.")
        if self._stated.get("score") == "raw" and self._result.model.n_outputs > 1:
            found.append(
                "This is about the class's raw score. Its probability can still fall, as others rise."
            )
        decisive = self._result.rows if self._result.whole is None else self._result.whole
        assert decisive is not None
        found += [note for note in decisive.model.notes if note.startswith(MATCHED_IN_ORDER)]
        if unread := self._unread_columns():
            found.append(
                f"The model does not read {shortened(unread)}, but other columns can stand in for it."
            )
        return found

    def upper_bound(self, size: float) -> str:
        """It is rounded up."""
        return number(float(Context(6, ROUND_CEILING).create_decimal(repr(float(size)))), 6)

    @property
    def flipped_decision(self) -> str:
        if "target" not in self._stated:
            return "another decision"
        names = self._result.names
        return f"the decision “{names.word(names.class_of(self._stated['target']))}”"

    @property
    def flip_limits(self) -> str:
        """What narrows the claim that no change flips a row."""
        is_to_one_class = "target" in self._stated and "within" not in self._stated
        words = f" to {self.flipped_decision}" if is_to_one_class else ""
        has_limits = bool(self._stated.keys() & _LIMITS)
        assert self._result.rows is not None
        has_limits |= bool(self._result.rows.region.held_by_gaps().any())
        return f"{words}, within the stated limits" if has_limits else words

    @cached_property
    def changed_decisions(self) -> Bools:
        """These rows get another decision at their counterexample."""
        rows = self._result.rows
        assert rows is not None
        if self._check.kind == AGREEMENT or rows.model.classes is None:
            return np.zeros(len(rows), dtype=bool)
        frame = rows.to_frame().iloc[:, rows.region.table.extras().shape[1] :]
        differs = frame["counterexample_label"].to_numpy() != frame["prediction"].to_numpy()
        return np.asarray(differs & (rows.verdicts == VIOLATED))

    @cached_property
    def zeros(self) -> dict[str, Bools]:
        """For each column that moves by a share, these rows are at 0, and so cannot move in it."""
        assert self._result.rows is not None
        region = self._result.rows.region
        if (moves := region.perturbation) is None or region.is_domain:
            return {}
        shares = np.flatnonzero(moves.is_share & (moves.up + moves.down > 0) & region.table.movable)
        if not len(shares):
            return {}
        is_zero = np.vstack([region.table.rows(part)[:, shares] == 0 for part in region.table.parts()])
        names = (column_name(region.table.names[index]) for index in shares.tolist())
        return {name: rows for name, rows in zip(names, is_zero.T, strict=True) if rows.any()}

    def _robustness(self) -> str:
        assert self._result.rows is not None
        names, has_labels = self._result.names, self._result.rows.question.asked.labels is not None
        if "within" in self._stated:
            demand = f"the {self.quantity} must stay within {self._within} of the row's own"
        elif "target" in self._stated:
            target = names.word(names.class_of(self._stated["target"]))
            demand = f"the decision must not {'wrongly be' if has_labels else 'turn into'} “{target}”"
        else:
            demand = f"the decision must {'match the true label' if has_labels else 'stay the same'}"
        return f"{demand} {self._allowed_changes()}"

    def _allowed_changes(self) -> str:
        region = self._result.region
        changes = [f"{names} {text}" for names, text in region.describe() if "may " in text]
        text = " and ".join(changes)
        is_short = changes and len(text) <= _LONGEST_CHANGES and region.ball is None
        return f"when {text}" if is_short else "under the allowed changes"

    def _monotonicity(self) -> str:
        tolerance = self._stated.get("tolerance")
        slack = f" by more than {self._amount(float(tolerance))}" if tolerance else ""
        demands = [
            f"{'fall' if way == 'up' else 'rise'}{slack} as {column_name(column)} rises"
            if isinstance(way, str)
            else f"fall{slack} as {column_name(column)} goes through {shortened(list(map(exact, way)))}"
            for column, way in self._stated["directions"].items()
        ]
        return f"the {self.quantity} must not {', nor '.join(demands)}"

    def _invariance(self) -> str:
        if (confidence := self._stated.get("confidence")) is not None:
            demand = (
                f"take a probability from {number(1 - confidence, 10)} or less to {exact(confidence)} or more"
            )
        elif "within" in self._stated:
            share = " of its value" if parse_within(self._stated["within"]).is_share else ""
            demand = f"move the {self.quantity} by more than {self._within}{share}"
        else:
            demand = "change the decision"
        return f"a change to {self._columns} alone must not {demand}"

    def _agreement(self) -> str:
        if "within" not in self._stated:
            demand = "the decision must be the same as the old model's"
        elif self._check.is_one_sided:
            side = "below" if self._stated["direction"] == "up" else "above"
            demand = f"the {self.quantity} must be at most {self._within} {side} the old model's"
        else:
            demand = f"the {self.quantity} must be within {self._within} of the old model's"
        changes = self._result.whole is None and any(
            "may " in text for _, text in self._result.region.describe()
        )
        return f"{demand} {self._allowed_changes()}" if changes else demand

    def _rule(self) -> str:
        then = self._stated["then"]
        condition = f"whenever {self._stated['when']}" if "when" in self._stated else "for every input"
        if (simple := _ONE_COMPARISON.fullmatch(then)) is None:
            meant = f", where that is the {self.quantity}" if "probability" in then else ""
            return f"{condition}, the model must give {then}{meant}"
        subject, comparison, value = simple.groups()
        if subject != "label":
            return f"{condition}, the {self.quantity} must {_COMPARISONS[comparison]} {value}"
        value = value[1:-1] if value[0] in "'\"" else value
        words = {str(label): word for label, word in self._result.names.words.items()}
        return f"{condition}, the decision must {_COMPARISONS[comparison]} “{words.get(value, value)}”"

    def _effect(self) -> str:
        epsilon, step = self._stated.get("epsilon"), ""
        if isinstance(epsilon, dict):
            step = f" of up to {' and '.join(f'{exact(by)} in {name}' for name, by in epsilon.items())}"
        elif epsilon is not None:
            step = f" of up to {exact(epsilon) if pd.api.types.is_scalar(epsilon) else 'the stated epsilon'}"
        change = f"a change{step}" if isinstance(epsilon, dict) else f"a change{step} to {self._columns}"
        return f"{change} alone must not move the {self.quantity} by more than {self._limit}"

    def _difference(self) -> str:
        return f"the {self.quantity} must be within {self._limit} of the old model's"

    @property
    def _columns(self) -> str:
        return shortened(list(map(column_name, self._named_columns)))

    @property
    def _named_columns(self) -> list[Any]:
        names = self._result.region.table.names
        return [
            names[index] for index in np.flatnonzero(names.mask(self._stated["columns"], "columns")).tolist()
        ]

    @property
    def _within(self) -> str:
        within = parse_within(self._stated["within"])
        return str(within) if within.is_share else self._amount(within.amount)

    @property
    def _limit(self) -> str:
        assert self._check.at_most is not None
        return self._amount(self._check.at_most)

    def _amount(self, size: float, digits: int = 12) -> str:
        """Write a change in the check's quantity."""
        if self._check.is_relative:
            return f"{number(100 * size, digits)}%"
        if self.quantity.startswith("probability"):
            points = number(100 * size, digits)
            return f"{points} percentage point{'' if points == '1' else 's'}"
        return number(size, digits)

    def _share_found(self) -> str:
        counts, at_least = self._result.counts, self._check.at_least
        verified, rows = checked_rows(counts)
        share = share_beside(verified, rows, at_least)
        found = f"It is proved for {verified:,} of {counted(rows, 'row')} ({share})"
        if (missing := math.ceil(Fraction(repr(at_least)) * rows) - verified) > 0 and at_least < 1:
            found += f", which is {missing:,} too few"
        found += f", and fails for {counts[VIOLATED]:,}." if counts[VIOLATED] else "."
        if counts["misclassified"] and self._check.kind == ROBUSTNESS:
            found += f" In {counts['misclassified']:,} of those the model is wrong before any change."
        if counts[UNPROVEN]:
            are = "is unproven, and counts" if counts[UNPROVEN] == 1 else "are unproven, and count"
            found += f" {counted(counts[UNPROVEN], 'row')} {are} against the share."
        if not self._result.passed and self._result.is_enough(counts):
            found += " That is enough in all, but not in each group."
        return found

    def _size_found(self, effect: Effect) -> str:
        lower, upper = (
            self._beside_the_limit(effect.lower),
            self._beside_the_limit(effect.upper, is_a_bound=True),
        )
        if self._result.passed:
            return f"Proved for all inputs {self.scope}: it is at most {upper}."
        if self._result.verdict == VIOLATED:
            return f"It reaches {'' if effect.exact else 'at least '}{lower}, among inputs {self.scope}."
        bound = f"the proof only shows at most {upper}" if np.isfinite(effect.upper) else "no bound is proved"
        return f"It is not proved: the largest found is {lower}, but {bound}."

    def _beside_the_limit(self, size: float, *, is_a_bound: bool = False) -> str:
        """Write enough digits to show on which side of the limit a size lies. A bound is rounded up."""
        limit = self._check.at_most
        assert limit is not None
        for digits in (3, 6, 9, 17):
            context = Context(digits, ROUND_CEILING if is_a_bound else None)
            if ((short := float(context.create_decimal(repr(size)))) > limit) == (size > limit):
                break
        return self._amount(short, digits)

    def _worst_found(self) -> str:
        if (size := self._size_of_the_witness()) is not None:
            noun = "difference" if self._check.kind == AGREEMENT else "move"
            return f"The {noun} reaches at least {self._amount(size, 3)} among inputs {self.scope}."
        rule = self._result.rule_on_rows
        fails_in_rows = (
            self._result.counts[VIOLATED] if self._result.rows else rule and rule.rows_breaking.any()
        )
        return "" if fails_in_rows else f"There are inputs {self.scope} that break it."

    def _size_of_the_witness(self) -> float | None:
        """If the check is about one number, return how far that moves or differs."""
        whole = self._result.whole
        if whole is None or (inputs := whole.encoded_witness()) is None:
            return None
        if isinstance(whole, Monotonicity) and not self.quantity.startswith("probability"):
            return float(whole.to_frame()["largest_fall"].max())
        if not (isinstance(whole, Monotonicity) or "within" in self._stated):
            return None
        outputs = whole.outputs(inputs)
        if self._result.model.classes is None:
            names = ["prediction", "old", "new"]
        else:
            names = ["probability", "old_probability", "new_probability"]
        values = [value for name in names for value in outputs.get(name, ())]
        return float(np.ptp(values)) if values else None

    def _rows_affected(self) -> str:
        if (rule := self._result.rule_on_rows) is not None:
            if not rule.rows_meeting.any():
                return "It applies to none of the rows."
            meeting = counted(int(rule.rows_meeting.sum()), "row")
            return f"It fails for {rule.rows_breaking.sum():,} of the {meeting} that it applies to."
        if (rows := self._result.rows) is None:
            return ""
        found = f"It fails for {self._result.counts[VIOLATED]:,} of the {counted(len(rows), 'row')}"
        if self._result.counts[VIOLATED] and (decisions := self.decisions_affected):
            return f"{found}, {decisions}."
        return f"{found}."

    @property
    def decisions_affected(self) -> str:
        """If the check is about a number, this says in how many rows the decision changes too."""
        rows = self._result.rows
        is_about_a_number = isinstance(rows, Falls) or "within" in self._stated
        if (
            rows is None
            or self._check.kind == AGREEMENT
            or rows.model.classes is None
            or not is_about_a_number
        ):
            return ""
        # Each row has one counterexample, and another might change its decision.
        count = int(self.changed_decisions.sum())
        return (
            f"and changes the decision in at least {count:,}" if count else "with no changed decision found"
        )

    def _caveats_of_rows(self) -> Iterator[str]:
        result, rows = self._result, self._result.rows
        assert rows is not None
        below, unchecked = self._weak_groups()
        if below:
            yield f"Below the required share: {shortened(below)}."
        if unchecked and self._check.each_group:
            yield f"No row could be checked in: {shortened(unchecked)}."
        if count := int(np.sum(result.has_the_target & result.is_left_out)):
            yield f"In {counted(count, 'more row')} that is the class already; those do not count."
        if count := int(np.sum(result.is_left_out & ~result.has_the_target)):
            yield f"In {counted(count, 'more row')} nothing could move; those do not count."
        if count := int(np.sum(rows.held_by_gaps & ~result.is_left_out)):
            cause = "has no place in the order" if self._check.kind == MONOTONICITY else "is blank"
            yield f"In {counted(count, 'row')} a value {cause}, so it was not moved."
        zeros = {name: at for name, at in self.zeros.items() if (at & ~result.is_left_out).any()}
        if count := int(np.sum(np.any(list(zeros.values()), axis=0) & ~result.is_left_out)):
            names = shortened(list(zeros))
            yield f"In {counted(count, 'row')} a value of {names} is 0, which a percentage does not move."
        yield from rows.region.notes()

    def _weak_groups(self) -> tuple[list[str], list[str]]:
        """Return the groups below the share, from the lowest, and those with no row that counts."""
        shares, unchecked = {}, []
        for name, counts in self._result.groups.items():
            for value, line in counts.iterrows():
                group, (verified, rows) = f"{column_name(name)} = {exact(value) or BLANK}", checked_rows(line)
                if not rows:
                    unchecked.append(group)
                elif not self._result.is_enough(line):
                    shares[f"{group} ({verified:,} of {rows:,})"] = verified / rows
        return sorted(shares, key=shares.__getitem__), unchecked

    def _unread_columns(self) -> list[str]:
        if "columns" not in self._stated or self._result.verdict != VERIFIED:
            return []
        region = self._result.region
        table, unread = region.table, []
        for index in np.flatnonzero(table.names.mask(self._stated["columns"], "columns")).tolist():
            reached = [index, *following(table.columns, [index])]
            if not (table.traits.used[reached].any() or index in region.choices.dummies):
                unread.append(column_name(table.names[index]))
        return unread
