"""One module a library: the only code that knows a library's habits."""

import os
from typing import Any

from boxwood.errors import ModelError
from boxwood.importers.check import check_against_library
from boxwood.importers.files import read_model_file
from boxwood.importers.objects import import_object
from boxwood.model.model import Model


def load_model(source: Any, *, like: Any = None, trust_pickle: bool = False) -> Model:
    """Import a fitted estimator or a model file once, to query it many times.

    Args:
        source: An estimator, the path of a model file, or a model that is loaded already.
        like: A table that the model runs on, for what some models do not store about their columns.
        trust_pickle: Allow a pickle or joblib file. Loading one runs the code inside it.

    Raises:
        ModelError: The model is unfitted or damaged, or cannot be mirrored exactly.
    """
    if isinstance(source, Model):
        return source
    if isinstance(source, str | os.PathLike):
        source = read_model_file(source, trust_pickle=trust_pickle)
    try:
        model = source if isinstance(source, Model) else import_object(source, like)
    except (AttributeError, IndexError, KeyError, TypeError) as error:
        raise ModelError(
            f"this {type(source).__name__} is damaged or comes from an unsupported release: {error!r}"
        ) from error
    check_against_library(model)
    return model
