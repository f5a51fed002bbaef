"""What a model, or each of a pair, gives for some inputs, as the columns of a table."""

from collections.abc import Sequence

from boxwood.arrays import Array, Floats
from boxwood.model.columns import Unseen
from boxwood.model.model import Model
from boxwood.model.pair import Pair
from boxwood.model.score import gives_probabilities, probability_of, replayed, scored_classes

SIDES = ("old", "new")


def outputs_of(model: Model, rows: Floats, unseen: Unseen, targets: Sequence[int] = ()) -> dict[str, Array]:
    """Return `prediction`, or `label` and `probability`. A pair's are `old`, `old_probability` and so on.

    `targets` has, for each model, the class whose probability is meant. Without it that is the second of
    two, and with more classes each gets a column.
    """
    if isinstance(model, Pair):
        found = {}
        for index, (name, side) in enumerate(zip(SIDES, model.sides, strict=True)):
            inputs, strangers = model.rows_for(side, rows, unseen)
            for key, values in outputs_of(side.model, inputs, strangers, targets[index : index + 1]).items():
                found[f"{name}_{key}" if key.startswith("probability") else name] = values
        return {name: found[name] for name in sorted(found, key=lambda name: name not in SIDES)}
    outcomes = model.replay(rows, unseen)
    if model.classes is None:
        return {"prediction": outcomes}
    found = {"label": model.classes[outcomes]}
    if gives_probabilities(model):
        classes = model.classes.tolist()
        shown = targets or ([1] if scored_classes(model) == 2 else range(len(classes)))
        for target in shown:
            name = "probability" if len(shown) == 1 else f"probability_{classes[target]}"
            found[name] = replayed(model, probability_of(model, target), rows, unseen)
    return found
