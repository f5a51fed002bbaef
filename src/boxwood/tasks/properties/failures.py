"""Where a property of a domain fails, and on how much of it."""

import threading
from collections.abc import Iterator, Sequence

import numpy as np

from boxwood.arrays import Bools, Floats
from boxwood.backends.base import Deadline
from boxwood.errors import InputError
from boxwood.model.model import Model
from boxwood.region.extents import extents_of, narrowed_by_constraints, with_extents
from boxwood.region.region import Region
from boxwood.search.attempt import Attempt
from boxwood.tasks.options import Solving
from boxwood.tasks.properties.breaches import Breaches
from boxwood.tasks.properties.hull import Hull
from boxwood.tasks.properties.parts import Work, opened
from boxwood.tasks.properties.where import Where, around, nowhere
from boxwood.tasks.sampling import Sample, count_failures, read_count


def where_it_fails(model: Model, region: Region, open_parts: Sequence[Work], solving: Solving) -> Where:
    """The `open_parts` are those that were not proved. They share the time limit."""
    region, hulls = with_extents(region, extents_of(region)), list[Hull]()
    whole = Attempt(solving.backends[0], Deadline(solving.timeout, threading.Event()), solving.presolve)
    changing = list[int]()
    solving.prepare()
    for done, (breaches, changing) in enumerate(_breaches_of(model, region, open_parts)):  # noqa: B007
        hull, attempt = Hull(breaches), whole.share(1 / (len(open_parts) - done))
        breaches.replay_later()  # a call of the model takes longer than most of these searches
        hull.shrink(attempt)
        if not breaches.replay_now():  # a near-tie may have kept an end too far out
            hull = Hull(breaches)
            hull.shrink(attempt)
        hulls += [] if hull.is_empty else [hull]
    return around(hulls, region, changing) if hulls else nowhere(region)


def failing_share(model: Model, region: Region, parts: Sequence[Work], count: int, seed: int) -> Sample:
    """For a property of two inputs, the second's changing columns are drawn as the first's are."""
    each, changing = zip(*_breaches_of(model, narrowed_by_constraints(region), parts), strict=True)

    def are_broken(inputs: Floats) -> Bools:
        return np.asarray(np.any([breaches.are_confirmed(inputs) for breaches in each], axis=0))

    count = read_count(count)
    failures = count_failures(each[0].block, are_broken, count, np.random.default_rng(seed))
    return Sample(count, failures, are_pairs=any(changing))


def _breaches_of(model: Model, region: Region, parts: Sequence[Work]) -> Iterator[tuple[Breaches, list[int]]]:
    for work in parts:
        if work.property_of is None:
            raise InputError("`where` and `sample` are for a rule, an invariance or an agreement")
        searcher, block, changing = opened(model, region, work)
        yield Breaches(searcher, work.property_of(getattr(searcher, "pair", model)), block), changing
