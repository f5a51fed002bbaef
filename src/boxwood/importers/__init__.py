"""One module a library: the only code that knows a library's habits."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from scipy import sparse

from boxwood.errors import ModelError
from boxwood.importers.check import check_against_library, check_network
from boxwood.importers.files import read_model_file
from boxwood.importers.hints import Hints
from boxwood.importers.objects import import_object
from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.tree_model import TreeModel


def load_model(
    source: Any,
    *,
    like: Any = None,
    trust_pickle: bool = False,
    base_score: float | Sequence[float] | None = None,
    n_classes: int | None = None,
) -> Model:
    """Import a fitted estimator or a model file once, to query it many times.

    Args:
        source: An estimator, the path of a model file, or a model that is loaded already.
        like: A table that the model runs on, for what some models do not store about their columns.
        trust_pickle: Allow a pickle or joblib file. Loading one runs the code inside it.
        base_score: For an XGBoost dump, the `base_score` with which it was trained.
        n_classes: For an XGBoost dump, its number of classes.

    Raises:
        ModelError: The model is unfitted or damaged, or cannot be mirrored exactly.
    """
    if isinstance(source, Model):
        return source.with_table(like) if source.with_table and _changes_import(like, source) else source
    hints = Hints(base_score=base_score, n_classes=n_classes, trust_pickle=trust_pickle)
    return _load(source, hints, like)


def model_for_table(source: Any, table: Any) -> Model:
    return load_model(source, like=table)


def _changes_import(table: Any, model: Model) -> bool:
    if table is None:
        return False
    return model.habits.depends_on_table or sparse.issparse(table) != (model.habits.sparse_rows == "required")


def _load(source: Any, hints: Hints, like: Any) -> Model:
    if like is not None:
        hints = replace(hints, tables=(*hints.tables, like))
    found = read_model_file(source, hints) if isinstance(source, str | os.PathLike) else source
    try:
        model = found if isinstance(found, Model) else import_object(found, hints)
    except (AttributeError, IndexError, KeyError, TypeError) as error:
        raise ModelError(
            f"this {type(found).__name__} is damaged or comes from an unsupported release: {error!r}"
        ) from error
    if isinstance(model, TreeModel):
        if model.habits.depends_on_table or model.habits.sparse_rows != "allowed":
            model = replace(model, with_table=partial(_load, source, hints))
        check_against_library(model)
    elif isinstance(model, NetworkModel):
        check_network(model)
    return model
