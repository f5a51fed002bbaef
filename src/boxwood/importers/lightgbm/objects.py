"""LightGBM's wrappers and its Booster, both through the text that they save."""

from dataclasses import replace
from functools import partial
from typing import Any

from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.lightgbm.model import import_stored, output_of
from boxwood.importers.lightgbm.text import read_text
from boxwood.importers.rounds import Rounds
from boxwood.model.model import Library
from boxwood.model.tree_model import TreeModel

_RAW_NOTE = "With a custom objective, an LGBMClassifier predicts raw scores, so it is read as a regressor."


def import_wrapper(wrapper: Any, hints: Hints) -> TreeModel:
    kind = type(wrapper).__name__
    if wrapper.get_params().get("pred_early_stop"):
        raise ModelError("LightGBM's pred_early_stop is not supported")
    stored = read_text(wrapper.booster_.model_to_string())
    model = import_stored(stored, replace(hints, rounds=None))
    gives_raw_scores = kind.endswith("Classifier") and callable(wrapper.objective_)
    classifies = kind.endswith("Classifier") and not gives_raw_scores
    if (model.classes is not None) != classifies or (gives_raw_scores and stored.objective != "custom"):
        raise ModelError(f"an {kind} with the objective {wrapper.objective_} is not supported")
    if model.classes is not None and (len(wrapper.classes_) != len(model.classes) or model.n_outputs == 2):
        raise ModelError(f"this {kind}'s objective does not fit its {len(wrapper.classes_)} classes")
    # The wrapper converts an array of objects to float64, where its Booster would take float32.
    scores = partial(_scores, wrapper.predict, model.link.divisor)
    predict = scores if gives_raw_scores else wrapper.predict  # the same numbers, without a warning each time
    return replace(
        model,
        kind=kind,
        classes=wrapper.classes_ if classifies else None,
        library=output_of(stored, hints).library(Library(predict, scores)),
        habits=replace(model.habits, reads_by_position=True),
        notes=(_RAW_NOTE,) if gives_raw_scores else (),
    )


def import_booster(booster: Any, hints: Hints) -> TreeModel:
    rounds = Rounds(booster.current_iteration(), max(booster.best_iteration, 0), stops_at_best=True)
    stored = read_text(booster.model_to_string(num_iteration=hints.rounds and -1))
    model = import_stored(stored, hints)
    predict = partial(booster.predict, num_iteration=hints.rounds)
    labels = predict if model.classes is None else partial(_booster_labels, predict)
    library = output_of(stored, hints).library(Library(labels, partial(_scores, predict, model.link.divisor)))
    habits = replace(model.habits, reads_by_position=True)
    notes = rounds.notes(hints.rounds)
    return replace(model, kind="LightGBM Booster", library=library, habits=habits, notes=notes)


def _scores(predict: Any, rounds: float, rows: Any) -> Any:
    return predict(rows, raw_score=True) / rounds


def _booster_labels(predict: Any, rows: Any) -> Any:
    """A Booster returns no labels, so its output is read as the wrapper reads it."""
    probabilities = predict(rows)
    return probabilities.argmax(axis=1) if probabilities.ndim == 2 else probabilities > 0.5
