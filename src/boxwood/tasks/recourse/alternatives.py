"""Different ways from one row to the wanted outcome, cheapest first."""

import heapq
import itertools
import threading
from typing import NamedTuple

import numpy as np

from boxwood.arrays import Floats
from boxwood.region.region import Block
from boxwood.run.records import Examples
from boxwood.run.runner import JobFactory

Fields = frozenset[int]


class Alternatives(NamedTuple):
    examples: list[Examples]
    """One record each. Its `lower` bounds all the inputs that differ from the earlier ones as they must."""
    reason: str
    """If there are fewer than were asked for: why more are not ruled out. Empty if they are."""


def find_alternatives(make_job: JobFactory, block: Block, first: Examples, count: int) -> Alternatives:
    """Each example leaves alone one of the fields that each earlier one changes.

    A node holds some fields, and has the nearest example that does. If that changes all the fields of an
    earlier example, each of those fields is held in a node of its own.
    """
    found, used, seen = list[Examples](), list[Fields](), {Fields()}
    order, unsolved = itertools.count(), list[Examples]()
    nodes: list[tuple[float, int, Fields, Examples | None]] = [(first.upper[0], next(order), Fields(), first)]
    while nodes and len(found) < count:
        _, _, held, nearest = heapq.heappop(nodes)
        if nearest is None:
            nearest = _solve(make_job, block.holding(np.isin(block.fields, list(held))))
            heapq.heappush(nodes, (nearest.upper[0], next(order), held, nearest))
            continue
        if not nearest.has_example[0]:
            unsolved += [nearest] if nearest.reason[0] else []
            continue
        changed = _changed_fields(block, nearest.example)
        if (repeated := min((each for each in used if each <= changed), key=len, default=None)) is None:
            others = [*unsolved, *(node[3] for node in nodes if node[3] is not None)]
            found.append(_bounded_by(nearest, others))
            used.append(repeated := changed)
        for child in {held | {field} for field in repeated} - seen:
            seen.add(child)
            heapq.heappush(nodes, (nearest.lower[0], next(order), child, None))
    return Alternatives(found, unsolved[0].reason[0] if unsolved and len(found) < count else "")


def _solve(make_job: JobFactory, block: Block) -> Examples:
    job = make_job(block, threading.Event())
    records: Examples = job.replay(np.concatenate(list(job.decide()))).records
    return records


def _changed_fields(block: Block, example: Floats) -> Fields:
    return frozenset(block.fields[block.changed(np.zeros(1, np.intp), example)[0]].tolist())


def _bounded_by(example: Examples, others: list[Examples]) -> Examples:
    """Where a search was left open, it may hide a nearer example."""
    example = example.take([0])
    for other in others:
        if other.reason[0] and other.lower[0] < example.lower[0]:
            example.lower[0], example.reason[0] = other.lower[0], other.reason[0]
    return example
