"""How far apart can two models' predictions or probabilities be?"""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from boxwood.backends.base import Backend
from boxwood.errors import InputError
from boxwood.region.options import Moves
from boxwood.search.cross_check import reconcile
from boxwood.search.goals import Within
from boxwood.search.pairs.difference import LargestDifference
from boxwood.search.pairs.properties import ScoresDiffer
from boxwood.tasks.options import Options
from boxwood.tasks.properties.agreement import MatchedPair, pair_on_domain
from boxwood.tasks.properties.effect import BOUNDED, EXACT, Effect
from boxwood.tasks.properties.parts import Part, Setting, Work


def largest_difference(
    old: Any,
    new: Any,
    *,
    domain: Any = None,
    relative: bool = False,
    target: Any = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    cross_check: bool | str | Backend = False,
    export_to: str | Path | None = None,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    **moves: Unpack[Moves],
) -> "Difference":
    """How far `new`'s prediction or probability can be from `old`'s, with the input at which it is.

    Args:
        relative: Measure it as a share of `old`'s value, so that 0.1 is 10%.
        target: The class whose probability is meant: by default the second of two, or the largest on any.

    The other arguments are `verify_agreement`'s.
    """
    if not isinstance(relative, bool | np.bool_):
        raise InputError(f"relative must be True or False, not {relative!r}")
    options = Options(backend, timeout, n_jobs, progress, cross_check=cross_check)
    pair, region = pair_on_domain(old, new, domain, moves)
    compared = MatchedPair.of(pair, target)
    work = Work(
        "the difference, as a share of the old value" if relative else "the difference",
        [],
        partial(_solve, compared.scores_within, bool(relative)),
        Part(BOUNDED, details={"lower": 0.0, "upper": np.inf}),
    )
    compared.scores_within(Within(0.0, False))  # so that a model without probabilities is refused at once
    return Difference(compared.pair, region, [work], compared.shown).solve(options, export_to)


class Difference(Effect):
    """`lower` is the size of the difference at the witness, which is one input. None exceeds `upper`."""


def _solve(agreement: Callable[[Within], ScoresDiffer], is_share: bool, setting: Setting) -> Part:
    searcher = setting.searcher
    searches = [
        LargestDifference(searcher, searcher.boxes.row(0), agreement, is_share) for _ in setting.attempts
    ]
    brackets = [search.minimise(attempt) for search, attempt in zip(searches, setting.attempts, strict=True)]
    found = reconcile(brackets, setting.attempts, setting.name)
    assert found.point is not None
    part = Part(BOUNDED if found.reason else EXACT, found.reason, setting.inputs(found.point))
    nearly = -found.upper - max(search.resolution for search in searches)
    if 0 < nearly < np.inf:
        part = setting.with_witness(part, found.point, agreement(Within(nearly, is_share)))
    assert part.witness is not None
    size = agreement(Within(0.0, is_share)).size_on_replay(part.witness, setting.block.unseen)
    return replace(part, details={"lower": size, "upper": max(size, -found.lower)})
