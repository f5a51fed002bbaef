"""Does the model keep its label everywhere in each box?"""

from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

from boxwood.analysis.block import Setting
from boxwood.analysis.options import Options
from boxwood.analysis.question import (
    Columns,
    Question,
    question_around,
    question_between,
    require_classifier,
    required,
)
from boxwood.analysis.results import Pending, blank_examples
from boxwood.analysis.verification import UNPROVEN, Verification
from boxwood.analysis.verify_job import VerifyJob
from boxwood.backends.base import Backend


def verify(
    model: Any,
    X: Any,
    y: Any = None,
    *,
    epsilon: Any,
    clip: Any = None,
    scale: Any = None,
    reference: Any = None,
    direction: Mapping[Hashable, str] | None = None,
    fixed: Columns = None,
    free: Any = None,
    integer: Columns = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    exact: bool = True,
    presolve: bool = True,
    cross_check: bool | str | Backend = False,
    n_jobs: int | None = 1,
    progress: bool | None = None,
) -> Verification:
    """Prove that the model keeps each row's label within `epsilon` of it, or find an input that breaks it.

    Args:
        model: A fitted classifier, a model file, or what `load_model` returned.
        X: An array whose rows flatten to the features, or a table, which is matched by column name.
        y: The labels, or the name of their column. None asks whether the prediction is stable.
        epsilon: A number, one number a column, or a mapping by name; columns left out stay fixed.
        clip: `(low, high)`, each given like `epsilon`, or a mapping from names to such pairs.
        scale: The unit of `epsilon` in each column: `"iqr"`, `"std"`, `"range"`, or numbers.
        reference: The table in which a named `scale` is measured; `X` by default.
        direction: Maps the columns that may move one way only to `"up"` or `"down"`.
        fixed: Numeric columns that do not move.
        free: Categorical or boolean columns that may take any category, or a mapping from such columns
            to the categories that they may take besides the row's own.
        integer: Numeric columns that take whole values only.
        backend: `"auto"`, `"box"`, `"highs"`, `"cbc"`, `"z3"`, or a backend object.
        timeout: Seconds a row, after which it is unproven.
        exact: False stops after the cheap bounds and the climb. That is sound, but may leave rows unproven.
        presolve: False sends the backend even the rows that each tree's best leaf would decide.
        cross_check: Decide each row by both a solver and `box`, or also by the backend named here.
        n_jobs: Threads; -1 for one a core.
        progress: Show a bar. By default one appears on a terminal or in a notebook once a run is slow.

    Raises:
        InputError: The rows, labels or options are wrong. The message names the row or column.
        ModelError: The model cannot be mirrored exactly.
        DisagreementError: With `cross_check`, the two backends disagree.
        Interrupted: Ctrl-C was pressed. Its `result` keeps the finished rows.
    """
    options = Options.check(backend, timeout, presolve=presolve, cross_check=cross_check, exact=exact)
    question = question_around(
        model,
        X,
        y,
        required(epsilon),
        clip=clip,
        scale=scale,
        reference=reference,
        direction=direction,
        fixed=fixed,
        free=free,
        integer=integer,
    )
    return plan_verification(question, options).run(n_jobs, progress)


def verify_boxes(
    model: Any,
    lower: Any,
    upper: Any,
    labels: Any = None,
    *,
    unperturbed: Any = None,
    free: Any = None,
    integer: Columns = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    exact: bool = True,
    presolve: bool = True,
    cross_check: bool | str | Backend = False,
    n_jobs: int | None = 1,
    progress: bool | None = None,
) -> Verification:
    """Like `verify`, for the closed boxes between two tables of bounds, which may be infinite.

    `unperturbed` is the rows that the boxes were drawn around. Without them, no box counts as
    misclassified, and changes have no `from`. `labels` may name a column of `lower`. None asks about
    the prediction at each unperturbed row, or else at each box's centre.
    """
    options = Options.check(backend, timeout, presolve=presolve, cross_check=cross_check, exact=exact)
    question = question_between(model, lower, upper, labels, free, integer, unperturbed)
    return plan_verification(question, options).run(n_jobs, progress)


def plan_verification(question: Question, options: Options) -> Pending[Verification]:
    require_classifier(question.model)
    fields = {"verdict": np.full(len(question.boxes.table), UNPROVEN), **blank_examples(question)}
    return Pending(Verification(question, fields), VerifyJob(Setting.of(question, options)))
