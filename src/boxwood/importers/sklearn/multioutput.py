"""MultiOutputRegressor, which holds a model for each output."""

from dataclasses import replace
from typing import Any

from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.objects import import_object
from boxwood.importers.outputs import Output, pick_output
from boxwood.model.model import Library, Model


def import_multi_output(wrapper: Any, hints: Hints) -> Model:
    kind = type(wrapper).__name__
    index = pick_output(len(wrapper.estimators_), kind, hints).index or 0
    member = import_object(wrapper.estimators_[index], replace(hints, target=None))
    if member.classes is not None:
        raise ModelError(f"a {kind} is supported over regressors; load one of its estimators_ instead")
    library = Library(wrapper.predict, wrapper.predict)
    model = Output(index).finish(replace(member, kind=f"{kind} of {member.kind}", library=library))
    if member.link.inverse is None:
        return model
    assert model.library is not None and member.library is not None
    # Only the member shows its score before the link.
    return replace(model, library=replace(model.library, scores=member.library.scores))
