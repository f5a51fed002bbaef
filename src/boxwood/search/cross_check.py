"""What several backends' answers to one question come to. A proof needs them all, and any may refute."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from boxwood.backends.base import Answer, Status
from boxwood.errors import DisagreementError
from boxwood.search.attempt import Attempt
from boxwood.search.bracket import Bracket

AGREEMENT = 1e-5
"""Two backends' distances may differ by this share."""


def reconcile(brackets: Sequence[Bracket], attempts: Sequence[Attempt], subject: str) -> Bracket:
    """Return the lowest find, and the bound that all proved. The first attempt gets all their names."""
    if len(brackets) == 1:
        return brackets[0]
    names = [attempt.effort.backend for attempt in attempts]
    finder, prover = int(np.argmin([b.upper for b in brackets])), int(np.argmax([b.lower for b in brackets]))
    found, proved = brackets[finder], brackets[prover]
    if proved.lower > found.upper + AGREEMENT * abs(found.upper):
        within = f" within {abs(proved.lower)}" if proved.lower < np.inf else ""
        at = f" at {abs(found.upper)}" if found.upper else ""
        raise DisagreementError(
            f"{subject}: {names[prover]} proved that it holds{within}, "
            f"but {names[finder]} found an input that breaks it{at}",
            attempts[finder].effort.query,
        )
    lower, reason = min(bracket.lower for bracket in brackets), brackets[0].reason
    if not reason and (reason := max(bracket.reason for bracket in brackets)):
        reason = f"{names[0]} proved it, but the cross-check did not: {reason}"
    distinct = dict.fromkeys(name for joined in names for name in joined.split("+"))
    attempts[0].effort.backend = "+".join(distinct)
    return replace(found, lower=lower, reason=reason if lower < found.upper else "")


def bracket_of(answer: Answer) -> Bracket:
    """To a verdict, all of the box is at the distance 0."""
    if answer.status is Status.FOUND:
        return Bracket(0.0, 0.0, answer.point)
    return Bracket(np.inf) if answer.status is Status.NONE else Bracket(reason=answer.reason)


def agreed_answer(answers: Sequence[Answer], attempts: Sequence[Attempt], subject: str) -> Answer:
    agreed = reconcile(list(map(bracket_of, answers)), attempts, subject)
    status = Status.FOUND if agreed.point is not None else Status.NONE if agreed.lower else Status.UNKNOWN
    return Answer(status, agreed.point, reason=agreed.reason)
