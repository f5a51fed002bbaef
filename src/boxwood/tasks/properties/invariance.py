"""Can a change to some columns alone change the label, or move the score too far?"""

import numbers
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from boxwood.backends.base import Backend
from boxwood.errors import InputError, ModelError
from boxwood.importers import model_for_target
from boxwood.model.pair import Pair
from boxwood.region.domain import table_of
from boxwood.region.options import Moves
from boxwood.region.reading import LabelledRegion, require_classifier
from boxwood.search.pairs.properties import ConfidentFlip, LabelsDiffer, PairProperty, ScoresDiffer
from boxwood.search.properties import parse_within
from boxwood.tasks.options import Options
from boxwood.tasks.properties.parts import Part, Setting, Work
from boxwood.tasks.properties.reading import (
    changing_columns,
    name_of,
    refuse_export,
    require_probabilities,
    rows_along,
    target_classes,
    trees_on_domain,
)
from boxwood.tasks.properties.result import PropertyResult
from boxwood.tasks.question import Question
from boxwood.tasks.verify import Verification, verify_question


def verify_invariance(
    model: Any,
    columns: Any,
    *,
    domain: Any = None,
    confidence: float | None = None,
    within: float | str | None = None,
    target: Any = None,
    rows: Any = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    cross_check: bool | str | Backend = False,
    export_to: str | Path | None = None,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    **moves: Unpack[Moves],
) -> PropertyResult | Verification:
    """Prove that no change to these columns alone changes the label, or find two inputs on which one does.

    Args:
        domain: The inputs to cover. None is whatever the model accepts, gaps and unseen categories too. A
            table gives its ranges, categories and gaps. One `(low, high)` holds for all the numbers. A
            mapping gives some columns two numbers as a range, any other list of values, or
            `{"range": (low, high), "values": [...], "gap": True}`.
        confidence: Ask instead whether a class's probability can go from at most `1 - confidence` to at
            least `confidence`.
        within: Ask instead how far a regressor's prediction or a classifier's probability may move: a
            number, or a share such as `"3%"`.
        target: The class whose probability `within` is about: by default the second of two, or else all.
        rows: Give a verdict for each of these rows, as `verify` does. The named columns move within the
            domain, and the others keep the row's values.
        timeout: Seconds for each part of the question.
        export_to: A folder for the MILP and SMT files of the queries.

    The other arguments are `verify`'s. Of those that say what may change, it takes `integer` and `one_hot`.

    Notes:
        **Domains.** A table covers its columns' values in every combination. A column of nothing but gaps
        may hold any number, and the 1 of a `one_hot` group may be any of its dummies. The columns that a
        mapping leaves out are as with None, where CatBoost's categories need a table or a list.
        `(low, high)` has no gaps, and each end may be given like `epsilon`, as in `(X.min(), X.max())`. A
        column that goes through a step which is not mirrored needs a list of one value. A column that the
        question names is an error if it has one value in the domain, since nothing could fail. So is an
        empty domain.

        **Shares.** A share in `within` is of either input's value or, with `rows`, of the row's own. With
        `rows` and more than two classes, `within` needs a `target`.

        **What may stay unproven.** The fast method, difference trees, needs a score that is a sum of
        leaves, or a sigmoid or an exp of one. A probability changes by at most `tanh(d / 4)` for a change
        `d` in log-odds, and a share of an exp is a difference of sums. For a committee, a calibrated
        model, two models with different links, or a booster's probability among three classes, boxes are
        also halved until bounds on the score decide them. On large models that finds violations, but often
        leaves a proof `unproven` or an effect `bounded`. So does a `confidence` just beyond the last one
        at which a pair exists, and agreement between two large, unrelated models that really agree. With
        linear terms, a jump in probability within a share is often only `bounded`.
    """
    if confidence is not None and not (isinstance(confidence, numbers.Real) and 0.5 < confidence < 1):
        raise InputError(f"confidence must be a probability above 0.5 and below 1, not {confidence!r}")
    if confidence is not None and not (within is None and rows is None):
        raise InputError(
            "`confidence` is a question of its own, about all inputs; leave out `within` and `rows`"
        )
    options = Options(backend, timeout, n_jobs, progress, cross_check=cross_check)
    if rows is not None:
        refuse_export(export_to)
        return invariance_on_rows(model, columns, rows, domain, within, target, moves, options)
    model, target = _model_and_target(model, table_of(domain), target, within)
    loaded, region = trees_on_domain(model, domain, moves)
    targets = target_classes(loaded, target)
    property_of: Callable[[Pair], PairProperty] = _keeps_its_label
    if within is not None:
        require_probabilities(loaded, "`within`")
        property_of = partial(ScoresDiffer, within=parse_within(within), targets=targets)
    elif loaded.classes is None:
        raise ModelError(
            f"this {loaded.kind} is a regressor, with no label to keep; give `within`, or use largest_effect"
        )
    elif confidence is not None:
        require_probabilities(loaded, "`confidence`")
        property_of = partial(ConfidentFlip, confidence=confidence)
    changing = changing_columns(loaded, region, columns)
    work = Work(name_of(region, changing), changing, partial(_solve, property_of), property_of=property_of)
    shown = targets if len(targets) == 1 else ()
    return PropertyResult(loaded, region, [work], shown).solve(options, export_to)


def invariance_on_rows(
    model: Any, columns: Any, rows: Any, domain: Any, within: Any, target: Any, moves: Any, options: Options
) -> Verification:
    model, target = _model_and_target(model, rows, target, within)
    along = LabelledRegion(*rows_along(model, rows, columns, domain, moves), None)
    about = {} if target is None else {"target": target}
    return verify_question(Question.of_stability(along, within, **about), options)


def _model_and_target(model: Any, table: Any, target: Any, within: Any) -> tuple[Any, Any]:
    model, target = model_for_target(model, table, target)
    if target is not None and within is None:
        raise InputError("`target` says whose probability must stay `within` an amount; give that too")
    return model, target


def _keeps_its_label(pair: Pair) -> PairProperty:
    return LabelsDiffer(pair, np.arange(len(require_classifier(pair.sides[0].model))))


def _solve(property_of: Callable[[Pair], PairProperty], setting: Setting) -> Part:
    pair = setting.searcher.pair
    part, classes = setting.prove(property_of(pair)), pair.sides[0].model.classes
    if part.witness is not None:
        outcomes = np.ravel(pair.replay_sides(part.witness[None], setting.block.unseen))
        name, values = ("prediction", outcomes) if classes is None else ("label", classes[outcomes])
        part.details = dict(zip((f"first_{name}", f"second_{name}"), values.tolist(), strict=True))
    return part
