"""From a call's model, rows and options to the model as imported, its region and the rows' labels."""

import contextlib
import math
import numbers
from collections.abc import Hashable, Mapping
from dataclasses import replace
from decimal import Decimal
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from boxwood.arrays import Ints
from boxwood.data.as_given import check_derived_alone, check_reading
from boxwood.data.containers import unpack
from boxwood.data.derived_values import check_derived_values, refuse_misspelt_texts, refuse_rounded_columns
from boxwood.data.names import Names, is_mapping, is_per_column, split_shares
from boxwood.data.reading import read_labels, read_table
from boxwood.data.tables import Table
from boxwood.data.traits import traits_of
from boxwood.errors import InputError, ModelError
from boxwood.importers import load_model, model_for_table
from boxwood.importers.forms import is_a_deep_network, require_trees
from boxwood.importers.hints import ListedCategories
from boxwood.model.columns import Unseen
from boxwood.model.model import Model
from boxwood.model.tree_model import TreeModel
from boxwood.region import remembered
from boxwood.region.boxes import around_rows, between_bounds
from boxwood.region.categories import named_categories, refuse_strangers
from boxwood.region.choices import Asked, booleans_with_gaps, read_asked, read_choices, read_free, read_groups
from boxwood.region.constraints import check_rows, with_constrained_columns
from boxwood.region.options import Moves, checked
from boxwood.region.perturbation import ONE_UNIT, Perturbation
from boxwood.region.region import Region
from boxwood.region.relations import refuse_unstated_relations

_NORMS = {"inf": np.inf, "0": 0.0, "1": 1.0, "2": 2.0}


class LabelledRegion(NamedTuple):
    model: Model
    region: Region
    labels: Ints | None
    """Class indices, one a row."""


def read_norm(model: Model, norm: Any) -> float:
    order = _NORMS.get(str(norm).lower().removeprefix("l").removesuffix(".0"))
    if order is None:
        raise InputError(f"norm must be 'inf', 0, 1 or 2, not {norm!r}")
    if order != np.inf and is_a_deep_network(model):
        raise InputError("for a network, distances are found in the L-infinity norm only; use norm='inf'")
    return order


def read_rows(
    source: Any, data: Any, labels: Any, most: int | None = None, *, import_again: bool = True
) -> tuple[Model, Table, Ints | None]:
    """`most` limits the rows on which the model's own reading of the table is checked."""
    model: Model = model_for_table(source, without_labels(data, labels)) if import_again else source
    if model.habits.takes_more_columns:
        container = unpack(data, model.habits)
        width = math.prod(container.shape[1:]) - (_label_column(labels) is not None)
        # A name that no tree reads, after the last that one does, may be an id's as well as a feature's.
        is_named = container.frame is not None and isinstance(container.frame.columns[-1], str)
        model = model.widened(width, ignored=is_named)
    table = _read_table(model, data, labels, most=most)
    return model, table, _class_indices(model, table, labels)


def with_categories_of(model: Model, table: Table, asked: Asked) -> Model:
    """The model, ready for these columns to change. One that stores only hashes learns the listed names."""
    if not (asked and model.habits.depends_on_table and model.with_table):
        return model
    named = {
        index: named_categories(values, f"column {table.names[index]!r}")
        if table.columns[index].recognises
        else []
        for index, values in asked.items()
    }
    for index, values in asked.items():
        refuse_strangers(values, table.columns[index], f"column {table.names[index]!r}")
    # Only the latest is kept, since each is a whole model.
    if model.remembered.get("free", (None,))[0] != (key := repr(named)):
        model.remembered["free"] = key, model.with_table(ListedCategories(named))
    return model.remembered["free"][1]  # type: ignore[no-any-return]


def region_around(
    source: Any,
    X: Any,
    y: Any,
    epsilon: Any,
    moves: Mapping[str, Any],
    norm: Any = "inf",
    *,
    is_a_unit: bool = False,
) -> LabelledRegion:
    """`epsilon` is the radius. If it is one a column or a share, it is the unit, and the radius is 1.

    A box that `is_a_unit` of distances may hold nothing but its row, as it does with a step above 1.
    """
    given, epsilon = checked(moves), _as_a_float(epsilon)
    source = with_constrained_columns(source, without_labels(X, y), given.get("constraints"))
    model, table, labels, free = _read_free_rows(source, X, y, given)
    known = remembered.recall(model, table, key := remembered.key_of(table, epsilon, norm, given))
    table, choices = (table, known.choices) if known else read_choices(model, table, free, given)
    order = read_norm(model, norm)
    check_rows(table, choices.constraints)

    def perturbation(amounts: Any) -> Perturbation:
        if known:
            return known.perturbation
        resolved = Perturbation.resolve(table, model.habits, choices, amounts, given)
        remembered.remember(model, key, remembered.Reading(choices, resolved))
        return resolved

    if epsilon is None and (order != np.inf or not choices.discrete):
        raise InputError("say what may change: give an `epsilon`, or name columns in `free` or the like")
    is_radius = isinstance(epsilon, numbers.Real)
    if order == 0 and not is_radius:
        raise InputError(
            "with norm=0, epsilon is the number of columns that may change; limit them with `clip`"
        )
    if order != np.inf and is_radius:
        if not epsilon >= 0:
            raise InputError(f"epsilon must be zero or more, not {epsilon}")
        unit = perturbation(1.0)
        if order == 0 and unit.is_share.any():
            table.refuse_values(
                lambda values, columns: unit.is_share[columns] & (values == 0),
                "a share would hold this 0, though in L0 any change counts 1; leave `scale` out",
            )
        region = around_rows(table, unit, choices).at_radius(float(epsilon), order)
    else:
        reach = perturbation(0.0 if epsilon is None else epsilon)
        region = around_rows(
            table, reach, choices, float(epsilon) if is_radius else np.inf if epsilon is None else 1.0
        )
        region = region if order == np.inf else region.at_radius(1.0, order)
    if unread := _unread_columns_named(table, epsilon, given):
        region = replace(region, moves_unread=unread)
    assert region.perturbation is not None
    is_asked = (region.perturbation.down + region.perturbation.up > 0) | table.marked(choices.discrete)
    is_about_unread = region.moves_unread and not (is_asked & ~table.ignored).any()
    if not ((_is_zero(epsilon) and not choices.discrete) or is_about_unread):
        (region.at_radius(np.inf) if is_a_unit or epsilon is ONE_UNIT else region).require_movement()
    return LabelledRegion(model if order == np.inf else require_trees(model), region, labels)


def region_between(
    source: Any, lower: Any, upper: Any, labels: Any, moves: Mapping[str, Any], unperturbed: Any = None
) -> LabelledRegion:
    given, model = checked(moves, "bounds"), source
    model = with_constrained_columns(model, without_labels(lower, labels), given.get("constraints"))
    if not isinstance(model, Model) or model.habits.depends_on_table:  # the bounds may differ in their values
        model = model_for_table(
            model_for_table(model, without_labels(lower, labels)), without_labels(upper, labels)
        )
    if unperturbed is not None:  # they say how the model is run, and may hold values that the bounds lack
        model = load_model(
            model_for_table(model, without_labels(lower, labels)), like=without_labels(unperturbed, labels)
        )
        if sparse.issparse(unperturbed) and model.habits.sparse_rows == "required":
            lower, upper = (sparse.csr_array(bounds) for bounds in (lower, upper))
        if model.has_float32:  # bounds are float64 all the same
            model = replace(model, habits=replace(model.habits, computes_in_input_precision=False))
    model, low, indices, free = _read_free_rows(model, lower, labels, given)
    high = _read_table(model, upper, labels, low.unseen)
    rows = None if unperturbed is None else _read_table(model, unperturbed, labels, high.unseen)
    for table in (low, high) if rows is None else (low, high, rows):
        for name, other in {"lower": lower, "upper": upper, "unperturbed": unperturbed}.items():
            if other is not None:
                table.names.refuse_unnamed(other, name)
    coded, choices = read_choices(
        model, replace(low, unseen=high.unseen) if rows is None else rows, free, given
    )
    region = between_bounds(low, replace(high, unseen=coded.unseen), choices, None if rows is None else coded)
    region = replace(region, moves_unread=_unread_columns_apart(low, high))
    if rows is not None:
        check_rows(coded, choices.constraints)
    if rows is None or all(rows.places[index] is None for index in np.flatnonzero(rows.derived)):
        check_derived_values(low, high)
    are_equal = (np.array_equal(low.rows(part), high.rows(part), equal_nan=True) for part in low.parts())
    if not (region.moves_unread or all(are_equal)):
        region.require_movement()
    for table in (low, high) if rows is None else (rows,):
        refuse_unstated_relations(model, table, region)
    return LabelledRegion(model, region, indices)


def _read_free_rows(
    source: Any, data: Any, labels: Any, moves: Moves
) -> tuple[Model, Table, Ints | None, Asked]:
    """The model comes back with a code for each value that `free` or `may_fill` allows."""
    model, table, indices = read_rows(source, data, labels)
    if not moves.keys() & {"free", "may_fill", "one_hot"}:
        return model, table, indices, {}
    dummies = [index for group in read_groups(table.names, moves.get("one_hot")) for index in group]
    free = read_free(table, moves.get("free"), dummies)
    asked = read_asked(table, moves.get("may_fill"), "may_fill") | dict(free)
    coded = with_categories_of(
        model, table, {i: values for i, values in asked.items() if table.categorical[i]}
    )
    if isinstance(coded, TreeModel) and (booleans := booleans_with_gaps(table, free)):
        coded = coded.with_boolean_categories(booleans)
    return coded, table if coded is model else _read_table(coded, data, labels), indices, free


def _as_a_float(epsilon: Any) -> Any:
    """One number is a radius in any spelling, such as "2" or a Decimal. Anything else comes back as it is."""
    if isinstance(epsilon, str | Decimal) or (isinstance(epsilon, np.ndarray) and not epsilon.ndim):
        with contextlib.suppress(TypeError, ValueError):
            return float(epsilon)
    return epsilon


def _is_zero(epsilon: Any) -> bool:
    """Whether the question is plainly about the rows themselves."""
    if epsilon is None or epsilon is ONE_UNIT or isinstance(epsilon, float):
        return bool(epsilon == 0)
    amounts = split_shares(epsilon)[0]
    values = np.asarray(list(dict(amounts).values()) if is_mapping(amounts) else amounts, dtype=np.float64)
    return bool(values.size and not values.any())


def _unread_columns_named(table: Table, epsilon: Any, moves: Moves) -> frozenset[int]:
    """Such a column does move, although the search has nothing to do for it."""
    if not table.ignored.any():
        return frozenset()
    given = moves.get("scale") if epsilon is ONE_UNIT else epsilon
    amounts = split_shares(given)[0] if is_per_column(given) else 0.0
    is_named = table.names.spread(amounts, "epsilon", default=0.0) > 0
    for option in ("free", "may_blank", "may_fill"):
        is_named |= table.marked(read_asked(table, moves.get(option), option))
    is_named &= ~table.names.mask(moves.get("fixed"), "fixed")
    return frozenset(np.flatnonzero(is_named & table.ignored).tolist())


def _unread_columns_apart(lower: Table, upper: Table) -> frozenset[int]:
    """Those whose bounds differ."""
    unread = [
        i for i in np.flatnonzero(lower.ignored).tolist() if None not in (lower.places[i], upper.places[i])
    ]
    ends = (
        [table.container.column(table.places[i] or 0).to_numpy() for table in (lower, upper)] for i in unread
    )
    return frozenset(
        i for i, (low, high) in zip(unread, ends, strict=True) if not pd.Index(low).equals(pd.Index(high))
    )


def _read_table(
    model: Model, data: Any, labels: Any, unseen: Unseen | None = None, most: int | None = None
) -> Table:
    label = _label_column(labels)
    table = read_table(data, model.columns, model.habits, label=label, unseen=unseen, traits=traits_of(model))
    if model.columns[0].name is None and table.container.frame is not None:
        header, positions = list(map(str, table.names)), list(map(str, range(len(table.names))))
        if header != positions and set(header) == set(positions):  # CatBoost would match these by name
            raise InputError(
                "the model has no column names, and the table's numbered columns are out of order; sort them"
            )
    _refuse_rounded_integers(model, table)
    refuse_rounded_columns(model, table)
    refuse_misspelt_texts(table)
    check_on_the_model(model, table, label, most)
    return replace(table, meets_thresholds=model.has_thresholds)


def check_on_the_model(model: Model, table: Table, label: Hashable | None, most: int | None) -> None:
    """Hold the reading of the table, or of its first `most` rows, to the user's own object."""
    if model.habits.computes_in_input_precision or not model.has_float32:
        check_reading(model, table, label, most)
    check_derived_alone(model, table, most)


def _refuse_rounded_integers(model: Model, table: Table) -> None:
    """The rows may be small enough for float32, and the values that they move to not."""
    if model.habits.casts_integer_arrays_to_float32 and isinstance(model, TreeModel):
        # A Pipeline makes an array of a frame, and may leave its integers as they are.
        is_an_array = table.container.frame is None or model.habits.sparse_rows != "allowed"
        is_of_integers = is_an_array and all(
            table.dtype_of(i).kind in "iu" for i in np.flatnonzero(table.movable).tolist()
        )
        sizes = np.abs(model.ensemble().cell_top) if is_of_integers else np.zeros(0)
        if ((sizes > 2**24) & (sizes < 2**64)).any():
            raise InputError(
                "the table has integers, which the model rounds beyond 2**24, where it has thresholds; "
                "convert it to float64, both here and where the model runs"
            )


def without_labels(data: Any, labels: Any) -> Any:
    """For an importer, which may find its columns by position."""
    if isinstance(data, pd.DataFrame) and (label := _label_column(labels)) is not None:
        place = Names(list(data.columns)).find(label)
        return data.iloc[:, [other for other in range(data.shape[1]) if other != place]]
    return data


def _label_column(labels: Any) -> Hashable | None:
    return labels if isinstance(labels, str | int) else None


def require_classifier(model: Model) -> np.ndarray:
    if model.classes is None:
        raise ModelError(
            f"this {model.kind} is a regressor, with no label to keep; give `within`, or use score_ranges"
            + _if_a_logit(model)
        )
    return model.classes


def _if_a_logit(model: Model) -> str:
    return (
        ". If its output is a logit, state threshold=0.5 (--threshold)"
        if model.kind == "ONNX network"
        else ""
    )


def _class_indices(model: Model, table: Table, labels: Any) -> Ints | None:
    if labels is None:
        return None
    if model.classes is None:
        raise InputError(
            f"this {model.kind} is a regressor, whose own prediction must hold; leave out the labels"
            + _if_a_logit(model)
        )
    if isinstance(labels, str | int):
        frame = table.container.frame
        if frame is None:
            raise InputError(f"the labels name the column {labels!r}, but the rows are not a DataFrame")
        labels = frame.iloc[:, Names(list(frame.columns)).index(labels, "the label option")]
    return read_labels(labels, require_classifier(model), len(table))
