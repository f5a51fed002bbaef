"""A model whose table has raw columns, from which formulas derive some of those that it reads."""

import itertools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Bools, Floats
from boxwood.errors import FormulaMismatchError, InputError, ModelError
from boxwood.formulas.parser import read_number_formula, within_limits
from boxwood.formulas.terms import COLUMN, INEXACT, TEXT, Formula, Term
from boxwood.importers.forms import require_trees
from boxwood.importers.hints import Hints
from boxwood.model.columns import Column, is_number, loose_name, numpy_dtype_of
from boxwood.model.floats import FLOAT64_MAX
from boxwood.model.merge import common_column
from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.tree_model import TreeModel

MAX_FORMULAS = 200
_INEXACT_SHARE = 1e-15


def read_derived(given: Any) -> dict[str, Formula | None]:
    """Return each formula in terms of raw columns alone, and None for a column that is independent."""
    if not isinstance(given, Mapping) or not all(isinstance(name, str) for name in given):
        raise InputError('derived must map column names to formulas, as in {"DTI": "Debt / Income"}')
    if len(given) > MAX_FORMULAS:
        raise InputError(f"derived has {len(given):,} formulas, and the limit is {MAX_FORMULAS}")
    typed = {
        loose_name(name): read_number_formula(text, f"derived, column {name!r}")
        for name, text in given.items()
        if text is not None and text != ""
    }
    _refuse_twins([*given, *(name for formula in typed.values() for name in formula.term.columns())])
    written_out: dict[str, Term] = {}
    while waiting := typed.keys() - written_out.keys():
        is_ready = {key: waiting.isdisjoint(map(loose_name, typed[key].term.columns())) for key in waiting}
        if not any(is_ready.values()):
            name = next(name for name in given if loose_name(name) in waiting)
            raise InputError(
                f"derived, column {name!r}: it depends on itself; give the raw column another name"
            )
        for key in filter(is_ready.get, waiting):
            term = typed[key].term.substituted(
                lambda name: written_out.get(loose_name(name), Term(COLUMN, value=name))
            )
            written_out[key] = within_limits(term, f"derived, column {key!r}")
    return {
        name: Formula(typed[key].text, written_out[key]) if (key := loose_name(name)) in typed else None
        for name in given
    }


def _refuse_twins(names: Sequence[str]) -> None:
    first_spelling: dict[str, str] = {}
    for name in names:
        if (first := first_spelling.setdefault(loose_name(name), name)) != name:
            raise InputError(f"derived names both {first!r} and {name!r}; spell them alike, or further apart")


def with_derived_columns(model: Model, formulas: Mapping[str, Formula], step: Any = None) -> Model:
    """`step` is the Pipeline's step that adds these columns, if they are not worked out before it."""
    model = require_trees(model, "derived columns are for")
    places, columns = _places(model.columns), list(model.columns)
    # One that the model does not read is a column too, since a constraint may name it.
    made = [name for name in formulas if step is None or loose_name(name) in places]
    columns = _with_inputs(columns, [(name, None) for name in made], as_numbers=False)
    read = {
        index: formula
        for name, formula in formulas.items()
        if (index := _places(columns).get(loose_name(name))) is not None
    }
    columns = _with_inputs(
        columns, [use for formula in read.values() for use in _uses(formula.term)], as_numbers=True
    )
    for name in getattr(step, "feature_names_in_", ()):
        if loose_name(name) not in _places(columns):
            columns.append(Column(str(name), ignored=True))
    for index, formula in read.items():
        where = f"derived, column {columns[index].name!r}"
        if (
            (target := _as_a_number(columns[index])).categories is not None
            or target.held_by
            or target.formula
        ):
            raise ModelError(
                f"{where}: it is derived already, or is not read as a number, or by a step that is mirrored"
            )
        columns[index] = replace(target, dtype=None, formula=bound(formula, columns, _places(columns), where))
    inputs = {index for column in columns if column.formula for index in column.formula.term.columns()}
    given = {loose_name(name) for name in getattr(step, "feature_names_in_", [c.name for c in columns])}
    for index in sorted(inputs):
        if columns[index].formula or loose_name(columns[index].name) not in given:
            raise ModelError(
                f"column {columns[index].name!r}: a step or an earlier `derived` may read only raw columns; "
                "state all formulas at once, and work them out either before the model or in its first step"
            )
    added = {name: formulas[name] for name in formulas if step is not None and loose_name(name) in places}
    adapt = (
        partial(_through_step, step, tuple(columns), added)
        if step is not None
        else partial(_with_formulas, tuple(columns), model.columns)
    )
    return _on_columns(model, columns, adapt)


OTHER_LAST_BITS = (
    "the table and the formula differ in the last digits, and the model tells them apart; write the "
    "operations in the order in which the table was made, or drop a column that was saved rounded"
)


def are_told_apart(model: TreeModel, index: int, theirs: Floats, ours: Floats) -> Bools:
    """Say which of a column's values are equal but for rounding, and yet have a threshold between them."""
    cuts = np.unique(model.trees.threshold[model.trees.column == index])
    return np.asarray(
        np.isclose(theirs, ours, 1e-9, 0) & (cuts.searchsorted(theirs) != cuts.searchsorted(ours))
    )


def check_shown_formula(model: Model, index: int, shown: Hints) -> None:
    """Raise if the table given as `like` holds this derived column with other values than its formula's."""
    column = model.columns[index]
    assert column.formula is not None
    inputs = {i: shown.columns(model.columns[i].name, i) for i in column.formula.term.columns()}
    for stored in shown.columns(column.name, index):
        refuse_rounded_column(model, index, stored.dtype)
        if all(inputs.values()):
            values = {i: found[0].to_numpy(object, na_value=np.nan) for i, found in inputs.items()}
            theirs = pd.to_numeric(stored, errors="coerce").to_numpy(np.float64, na_value=np.nan)
            ours = column.formula.term.evaluate(values.__getitem__)
            if isinstance(model, TreeModel) and are_told_apart(model, index, theirs, ours).any():
                raise InputError(f"column {column.name!r} of like: {OTHER_LAST_BITS}")
            if not np.allclose(theirs, ours, 1e-6, 0, equal_nan=True):
                raise InputError(
                    f"column {column.name!r} of the table given as like is not {column.formula.text}; "
                    "correct the formula, with any round(), or drop the column"
                )


def refuse_rounded_column(model: Model, index: int, stored_as: Any) -> None:
    """A derived column is searched in float64, so a table may round it only if the model cannot tell."""
    dtype = numpy_dtype_of(stored_as)
    if isinstance(model, TreeModel) and (
        dtype == np.float16 or (dtype == np.float32 and _tells_float32_apart(model, index))
    ):
        raise InputError(
            f"column {model.columns[index].name!r} is derived and stored as {dtype}, which the model tells "
            "from its formula's value; compute and store it as float64, both here and where the model runs"
        )


def _tells_float32_apart(model: TreeModel, index: int) -> bool:
    """Whether rounding can carry a value across a threshold, or change a linear term."""
    cuts = model.trees.threshold[model.trees.column == index]
    cuts = cuts[np.abs(cuts) < FLOAT64_MAX]
    crosses = (in_float32(cuts) > cuts) | (in_float32(np.nextafter(cuts, np.inf)) <= cuts)
    return bool(crosses.any()) or any(term.column == index for term in model.terms)


def in_float32(values: Floats) -> Floats:
    with np.errstate(over="ignore"):
        return values.astype(np.float32).astype(np.float64)


def with_further_columns(model: Model, terms: Sequence[Term], available: set[str]) -> Model:
    """Return the model on a table that also has those of the available columns which these terms name."""
    uses = [use for term in terms for use in _uses(term) if loose_name(use[0]) in available]
    columns = _with_inputs(model.columns, uses, as_numbers=False)
    for index, column in enumerate(columns):
        if not column.ignored and (index >= len(model.columns) or model.columns[index].ignored):
            columns[index] = replace(column, only_in_constraints=True)
    changed = [column for column, old in itertools.zip_longest(columns, model.columns) if column is not old]
    if changed and (key := repr(changed)) not in model.remembered:
        raw = [column for column in model.columns if not column.formula]
        again = model.with_table and partial(_again, model.with_table, terms, available)
        wider = _on_columns(model, columns, partial(_only, raw))
        model.remembered[key] = replace(wider, with_table=again, users_object=None)
    return model.remembered[repr(changed)] if changed else model


def with_names(model: Model, names: Sequence[str]) -> Model:
    columns = [replace(column, name=name) for column, name in zip(model.columns, names, strict=True)]
    return replace(_on_columns(model, columns, partial(_without_names, names)), with_table=None)


def _without_names(names: Sequence[str], frame: pd.DataFrame) -> Any:
    return frame[names].to_numpy()


def _again(
    with_table: Callable[[Any], Model], terms: Sequence[Term], available: set[str], table: Any
) -> Model:
    return with_further_columns(with_table(table), terms, available)


def bound(
    formula: Formula, columns: Sequence[Column], places: Mapping[str, int], where: str, unseen: Any = None
) -> Formula:
    """Return the formula on columns' indices, once it is clear that it reads each as what it holds."""
    for name, text in _uses(formula.term):
        index = places[loose_name(name)]
        if (categories := columns[index].categories) is None:
            if isinstance(text, str):
                raise InputError(
                    f"{where}: it compares {name!r} with text, but the model takes it as a number"
                )
            continue
        known = [value for value in (*categories, *(unseen or {}).get(index, ())) if value is not None]
        if isinstance(text, str) and text not in categories:
            shown = ", ".join(map(repr, categories[:8]))
            raise InputError(
                f"{where}: the model does not know {text!r} as a category of {name!r}; it has {shown}"
            )
        if text is _AS_A_NUMBER and not all(map(is_number, known)):
            raise InputError(f"{where}: {name!r} holds categories; compare it with one in quotes, as in 'a'")
    return formula.moved(lambda name: places[loose_name(name)])


_AS_A_NUMBER = object()


def _uses(term: Term) -> Iterable[tuple[Any, Any]]:
    """Yield each column with the text that it is compared with, None for `isna`, or else `_AS_A_NUMBER`."""
    if term.operator == COLUMN:
        yield term.value, _AS_A_NUMBER
    elif (
        term.operands
        and term.operands[0].operator == COLUMN
        and (term.operator == "isna" or term.operands[-1].operator == TEXT)
    ):
        yield term.operands[0].value, None if term.operator == "isna" else term.operands[-1].value
    else:
        for operand in term.operands:
            yield from _uses(operand)


def columns_read_as_numbers(term: Term) -> set[Any]:
    return {name for name, use in _uses(term) if use is _AS_A_NUMBER}


def _places(columns: Sequence[Column]) -> dict[str, int]:
    if columns[0].name is None:
        raise ModelError(
            "formulas name columns, and this model has no names; fit it on a DataFrame, or give one as like="
        )
    return {loose_name(column.name): index for index, column in enumerate(columns)}


def _with_inputs(
    given: Sequence[Column], uses: Sequence[tuple[Any, Any]], *, as_numbers: bool
) -> list[Column]:
    """A column that the model does not read holds categories if it is compared with text."""
    columns = list(given)
    for key, name in {loose_name(name): name for name, _ in uses}.items():
        of_column = [use for other, use in uses if loose_name(other) == key]
        texts = tuple(dict.fromkeys(use for use in of_column if isinstance(use, str)))
        if (index := _places(columns).get(key)) is None:
            columns.append(Column(str(name), texts or None, stores_categories=False, only_in_formulas=True))
        elif columns[index].ignored:
            columns[index] = Column(
                columns[index].name, texts or None, stores_categories=False, only_in_formulas=True
            )
        elif (
            (known := columns[index]).only_in_formulas and known.categories and {*texts} - known.category_set
        ):
            columns[index] = replace(known, categories=tuple(dict.fromkeys([*known.categories, *texts])))
        elif as_numbers and _AS_A_NUMBER in of_column:
            columns[index] = _as_a_number(columns[index])
        if as_numbers and None in of_column:  # `isna` makes a gap one of the values that the model knows
            index = _places(columns)[key]
            columns[index] = replace(columns[index], gap_is_category=True)
    return columns


def _as_a_number(column: Column) -> Column:
    """Unseen numbers act alike on an encoder, but not on a formula."""
    is_coded = column.categories is not None and all(is_number(v) or v is None for v in column.categories)
    return common_column([column, Column(column.name)]) if is_coded else column


def _on_columns(model: Model, columns: Sequence[Column], adapt: Callable[[Any], Any]) -> Model:
    library = model.library and model.library.wrapped(lambda call: partial(_after, adapt, call))
    derived = model.derived and replace(model.derived, compute=partial(_after, adapt, model.derived.compute))
    habits = replace(model.habits, reads_by_position=False, takes_more_columns=False, sparse_rows="refused")
    if any(column.only_in_formulas and not column.only_in_constraints for column in columns):
        habits = replace(habits, has_no_order=True)  # the formulas' inputs were added in their own order
    wider = replace(model.with_columns(columns), library=library, derived=derived, habits=habits)
    if isinstance(wider, NetworkModel) and wider.as_trees:
        return replace(wider, as_trees=partial(_trees_on_columns, model, columns, adapt))
    return wider


def _trees_on_columns(linear: Model, columns: Sequence[Column], adapt: Callable[[Any], Any]) -> Model:
    trees = require_trees(linear)
    known = [replace(new, doubtful=old.doubtful) for new, old in zip(columns, trees.columns, strict=False)]
    return replace(_on_columns(trees, [*known, *columns[len(known) :]], adapt), with_table=None)


def _after(adapt: Callable[[Any], Any], function: Callable[[Any], Any], table: Any) -> Any:
    return function(adapt(table if isinstance(table, pd.DataFrame) else table.to_pandas()))


def _only(columns: Sequence[Column], frame: pd.DataFrame) -> pd.DataFrame:
    return frame[[column.name for column in columns if column.name in frame or not column.ignored]]


def _values_of(formula: Formula, names: Callable[[Any], Any], frame: pd.DataFrame) -> Any:
    return formula.term.evaluate(lambda key: frame[names(key)].to_numpy(object, na_value=np.nan))


def _with_formulas(columns: Sequence[Column], read: Sequence[Column], frame: pd.DataFrame) -> pd.DataFrame:
    derived: dict[Any, Any] = {
        c.name: _values_of(c.formula, lambda i: columns[i].name, frame) for c in columns if c.formula
    }
    return _only([column for column in read if not column.formula], frame.assign(**derived))


def _through_step(
    step: Any, columns: Sequence[Column], added: Mapping[str, Formula], frame: pd.DataFrame
) -> Any:
    """Every call of the model also holds the step to its formulas, and to leaving the other columns alone."""
    raw = [c.name for c in columns if not c.formula and c.name in frame and c.name not in added]
    # LightGBM puts underscores in place of the spaces that the step knows.
    spelled_as = {loose_name(name): name for name in frame.columns}
    taken, kind = list(getattr(step, "feature_names_in_", raw)), type(step).__name__
    frame = frame[[name if name in frame else spelled_as.get(loose_name(name), name) for name in taken]]
    with np.errstate(all="ignore"):
        output = step.transform(frame.set_axis(taken, axis=1).copy())
    if not isinstance(output, pd.DataFrame) or len(output) != len(frame):
        raise FormulaMismatchError(
            f"the step {kind} must return a DataFrame, with a row for each that it gets"
        )
    made = {loose_name(name): name for name in output.columns}
    for column in columns:
        if column.ignored or loose_name(column.name) not in made:
            continue
        name = column.name if column.name in output else made[loose_name(column.name)]
        theirs = output[name].to_numpy(object, na_value=np.nan)
        if column.formula:
            ours, stated = (
                _values_of(column.formula, lambda i: columns[i].name, frame),
                repr(column.formula.text),
            )
            share = _INEXACT_SHARE * any(term.operator in INEXACT for term in column.formula.term.walk())
            is_same = np.isclose(theirs.astype(np.float64), ours, rtol=share, atol=0, equal_nan=True)
        else:
            ours, stated = frame[column.name].to_numpy(object, na_value=np.nan), "the table"
            is_same = (theirs == ours) | (pd.isna(theirs) & pd.isna(ours))
        if not is_same.all():
            row = int(is_same.argmin())
            inputs = (
                {columns[i].name: frame[columns[i].name].tolist()[row] for i in column.formula.term.columns()}
                if column.formula
                else "some rows"
            )
            raise FormulaMismatchError(
                f"column {column.name!r}: the step {kind} gives {theirs[row]!r} for {inputs}, "
                f"where {stated} gives {ours.tolist()[row]!r}; `derived` must say just what the step adds, "
                "operation for operation"
            )
    return output
