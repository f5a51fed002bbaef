"""What a reader needs to act on a check that did not pass: where it fails, and the usual remedies."""

from collections.abc import Iterator

import numpy as np
import pandas as pd

from boxwood.report.outcome import CheckResult
from boxwood.report.plan import AGREEMENT, DIFFERENCE, EFFECT, INVARIANCE, MONOTONICITY, ROBUSTNESS, RULE
from boxwood.report.shares import checked_rows
from boxwood.run.records import UNPROVEN, VIOLATED
from boxwood.tasks.properties.monotonicity import Monotonicity
from boxwood.texts import BLANK, column_name, counted, exact, number, share, shortened

_SECONDS_FOR_A_BOX = 5.0
_MOST_NAMED = 3
_REMEDIES = {
    ROBUSTNESS: [
        "Send the rows that a small change flips to a person, or verify the values that flip them.",
        "Retrain with shallower trees or stronger regularisation, so that fewer rows lie near a jump.",
    ],
    MONOTONICITY: [
        "Retrain with a monotone constraint on the column, and on any column that is derived from it.",
        "If moves of this size do not matter, agree on a tolerance and state it in the check.",
    ],
    INVARIANCE: [
        "Retrain without the column, and then look for other columns that stand in for it.",
        "If its use is justified, record why, and set a limit on its effect instead.",
    ],
    AGREEMENT: [
        "Review the rows on which the models differ, and compare their true outcomes.",
        "Run both models side by side before switching, or set the threshold to match the old decisions.",
    ],
    RULE: [
        "Enforce the rule outside the model, before its decision is used.",
        "Retrain with examples from where it fails, or narrow the rule if it asks too much.",
    ],
    EFFECT: [
        "Retrain with stronger regularisation, or without the column.",
        "If the case is not realistic, state the realistic inputs as the check's domain or constraints.",
    ],
    DIFFERENCE: [
        "Review the case, to see which model is wrong there.",
        "If it is not a realistic one, state the realistic inputs as the check's domain or constraints.",
    ],
}
_IF_UNPROVEN = [
    "Nothing was found that settles it, so it may well hold. Run it again with a longer timeout.",
    "Ask about fewer inputs or smaller changes, which are quicker to decide.",
]


def remedies(result: CheckResult) -> list[str]:
    if result.verdict == UNPROVEN:
        return _IF_UNPROVEN
    found = _REMEDIES[result.check.kind]
    if result.check.kind == ROBUSTNESS and result.counts["misclassified"]:
        return ["To ask about the changes alone, and not about accuracy too, set label = false.", *found]
    return found


def places(result: CheckResult) -> Iterator[str]:
    """Yield sentences that say where a violated check fails."""
    whole, check = result.whole, result.check
    if isinstance(whole, Monotonicity):
        for column, steps in whole.thresholds.items():
            at = [number(step, 6) if isinstance(step, float) else f"{step[0]} to {step[1]}" for step in steps]
            if at:
                yield f"The score can move the wrong way as {column_name(column)} passes {shortened(at, 6)}."
    elif whole is not None and check.kind in (RULE, INVARIANCE, AGREEMENT):
        box = whole.where(timeout=min(check.running.timeout or np.inf, _SECONDS_FOR_A_BOX))
        if box.condition:
            yield f"Every failure has {box.condition}. Everywhere else it is proved."
        else:
            yield "The failures could not be confined to one range of any column."
    elif whole is not None:
        yield "The case is the largest that was found. It need not be like any real row."
    if result.rows is not None and check.kind in (ROBUSTNESS, MONOTONICITY):
        changes = result.rows.changes()
        for name, count in result.rows.column_counts().iloc[:_MOST_NAMED].items():
            values = pd.to_numeric(changes["from"][changes["column"] == name], errors="coerce").dropna()
            ends = (
                dict.fromkeys(number(float(end), 4) for end in (values.min(), values.max()))
                if len(values)
                else {}
            )
            span = f", in which it is {' to '.join(ends)}" if len(values) == count and ends else ""
            yield f"A change to {column_name(name)} is part of the failure in {counted(count, 'row')}{span}."
    for name, counts in result.groups.items():
        failing = {
            value: (line[VIOLATED], checked_rows(line)[1])
            for value, line in counts.iterrows()
            if line[VIOLATED]
        }
        worst = sorted(failing.items(), key=lambda item: -item[1][0] / item[1][1])[:_MOST_NAMED]
        if named := [
            f"{exact(value) or BLANK} ({n:,} of {rows:,}, {share(n, rows)})" for value, (n, rows) in worst
        ]:
            yield f"By {column_name(name)}, it fails most often for {', '.join(named)}."
