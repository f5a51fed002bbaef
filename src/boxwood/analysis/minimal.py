"""What is the closest input with another label?"""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from boxwood.analysis.adversarials import Adversarials
from boxwood.analysis.block import Setting
from boxwood.analysis.minimal_job import MinimalJob
from boxwood.analysis.options import Options
from boxwood.analysis.question import Columns, Question, question_around, require_classifier
from boxwood.analysis.results import Pending, blank_examples
from boxwood.analysis.searcher import Metric
from boxwood.arrays import Ints
from boxwood.backends.base import Backend
from boxwood.errors import InputError
from boxwood.model.network_model import NetworkModel
from boxwood.query.tables import read_labels

TOLERANCE = 0.01
_NORMS = {"inf": np.inf, "0": 0.0, "1": 1.0, "2": 2.0}


def minimal_adversarial(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    norm: str | float = "inf",
    target: Any = None,
    tolerance: float = TOLERANCE,
    clip: Any = None,
    scale: Any = None,
    reference: Any = None,
    direction: Mapping[Hashable, str] | None = None,
    fixed: Columns = None,
    free: Any = None,
    integer: Columns = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    presolve: bool = True,
    cross_check: bool | str | Backend = False,
    n_jobs: int | None = 1,
    progress: bool | None = None,
) -> Adversarials:
    """For each row, the closest input that the model gives another label, with a proof that none is closer.

    Args:
        norm: `"inf"`, 0, 1 or 2.
        target: The class that the example must get: one for all rows, or one a row.
        tolerance: For a network, a row is solved once `lower` is within this share of `upper`.
        scale: A column's change is divided by this. Columns that a mapping leaves out stay fixed.
        free: Changing one of these counts in the L0 norm, and costs nothing in the others.

    The other arguments are `verify`'s.
    """
    options = Options.check(backend, timeout, presolve=presolve, cross_check=cross_check)
    moves = {"clip": clip, "scale": scale, "reference": reference, "direction": direction, "fixed": fixed}
    attack = attack_on(
        model, X, y, norm=norm, target=target, tolerance=tolerance, free=free, integer=integer, **moves
    )
    return plan_attack(attack, options).run(n_jobs, progress)


@dataclass(frozen=True, eq=False)
class Attack:
    unit: Question
    """The rows in their boxes of radius 1."""
    metric: Metric
    targets: Ints | None

    @cached_property
    def question(self) -> Question:
        """Its boxes reach as far as the rows may move at all."""
        return self.within(np.inf)

    def within(self, radius: float) -> Question:
        return self.unit.within(radius)

    def take(self, rows: Ints) -> "Attack":
        return Attack(self.unit.take(rows), self.metric, None if self.targets is None else self.targets[rows])


def plan_attack(attack: Attack, options: Options) -> Pending[Adversarials]:
    question, n_rows = attack.question, len(attack.question.boxes.table)
    fields = {"lower": np.zeros(n_rows), "upper": np.full(n_rows, np.inf), **blank_examples(question)}
    job = MinimalJob(Setting.of(question, options), attack.metric, attack.targets)
    return Pending(Adversarials(question, fields, attack.metric.norm), job)


def attack_on(
    model: Any,
    X: Any,
    y: Any,
    *,
    norm: str | float,
    target: Any = None,
    tolerance: float = TOLERANCE,
    **moves: Any,
) -> Attack:
    return attack_in(question_around(model, X, y, None, **moves), norm, target, tolerance)


def attack_in(unit: Question, norm: str | float, target: Any = None, tolerance: float = TOLERANCE) -> Attack:
    """A distance of 1 reaches the edge of the question's boxes."""
    order = _NORMS.get(str(norm).lower().removeprefix("l").removesuffix(".0"))
    if order is None:
        raise InputError(f"norm must be 'inf', 0, 1 or 2, not {norm!r}")
    if not (isinstance(tolerance, float) and 0 < tolerance < 1):
        raise InputError(f"tolerance must be a share between 0 and 1, not {tolerance!r}")
    classes, n_rows = require_classifier(unit.model), len(unit.boxes.table)
    if isinstance(unit.model, NetworkModel) and order != np.inf:
        raise InputError("for a network, distances are found in the L-infinity norm only; use norm='inf'")
    targets = None
    if target is not None:
        targets = read_labels(target if np.ndim(target) else [target] * n_rows, classes, n_rows)
    assert unit.boxes.perturbation is not None
    return Attack(unit, Metric(order, unit.boxes.perturbation.units, tolerance), targets)
