"""What a certificate says about a model: the same for writing one and for comparing one with a model."""

import json
from collections.abc import Container, Mapping
from typing import Any, TypeGuard

import numpy as np
import orjson

from boxwood.arrays import Array, Floats
from boxwood.errors import InputError
from boxwood.model.columns import FIRST_CATEGORY_CODE, Column
from boxwood.model.model import Model
from boxwood.model.recoding import Recoding
from boxwood.model.scoring import Argmax, Contest, Link
from boxwood.model.tree_model import TreeModel
from boxwood.proof.checker import NODE

Hidden = Mapping[int, Container[int]]
"""By column, the codes whose words a certificate leaves out."""


def can_be_certified(model: Model) -> TypeGuard[TreeModel]:
    return (
        isinstance(model, TreeModel)
        and model.scoring.adds_up
        and not (model.has_formulas or model.terms or model.has_grades)
    )


def certifiable(model: Model) -> TreeModel:
    if model.has_formulas:
        raise InputError("a certificate does not cover `derived` columns; leave it out for this model")
    if model.has_grades:
        raise InputError("a certificate covers one cut, not grades; give `threshold` one number")
    if not can_be_certified(model):
        raise InputError(
            f"a certificate covers trees whose leaves add up to a score, unlike this {model.kind}"
        )
    return model


def private_codes(model: TreeModel, boxes: Floats, allowed: Mapping[int, Any]) -> Hidden:
    """The categories that came from the user's tables, and that the claims about these boxes do not need.

    A claim needs its row's own category if trees or derived columns read it, and the others in its box
    that the model tells from an unseen one. `allowed` has the codes that some columns may change to.
    """
    hidden, is_used = {}, model.used_columns()
    for index, column in enumerate(model.columns):
        is_given = column.passed_as == "given"
        if not (is_given or column.recognises) or all(isinstance(c, bool) for c in column.categories or ()):
            continue
        is_unread = (is_given and model.derived is None) or not is_used[index]
        needed = set() if is_unread else set(boxes[:, 2, index].tolist())
        categories = dict(enumerate(column.categories or (), FIRST_CATEGORY_CODE))
        if (moves := boxes[:, 0, index] < boxes[:, 1, index]).any() and column.recognises:
            low, high = boxes[moves, 0, index].min(), boxes[moves, 1, index].max()
            needed |= {
                code
                for code in categories.keys() & set(allowed.get(index, categories))
                if low <= code <= high and column.recognises(categories[code])  # type: ignore[arg-type]
            }
        hidden[index] = categories.keys() - needed
    return hidden


def model_contents(
    model: TreeModel, recoding: Recoding, contest: Contest | None, hidden: Hidden
) -> tuple[dict[str, Any], dict[str, Array]]:
    """The header's `model`, and the arrays."""
    trees, scoring, link = recoding.trees(model.trees), model.scoring, model.link
    nodes = np.empty(len(trees.column), NODE)
    for field, _ in NODE:
        nodes[field] = getattr(trees, field)
    is_unscaled = link.scale == 1 and not np.any(link.bias)
    is_plain_argmax = isinstance(scoring.rule, Argmax) and is_unscaled and contest and contest.pairwise
    header = {
        "kind": model.kind,
        "stated": model.stated,
        "columns": _columns(model, recoding, hidden),
        "held": [i for i in range(model.width) if i >= len(model.columns) or model.columns[i].held_by],
        "recoding": dict(recoding._asdict()),
        "leaf_width": trees.values.shape[1],
        "float32": bool(scoring.in_float32.any()),
        "fixed_order": bool(scoring.fixed_order),
        "classes": None if model.classes is None else list(map(word_for, model.classes)),
        "class_outputs": contest and contest.output,
        "argmax_divisor": link.divisor if is_plain_argmax and link.squash == "none" else None,
        "link": None if contest else _link(link),
    }
    if np.any(scoring.doubt):
        header["doubt"] = float(np.max(scoring.doubt))
    if scoring.variant and scoring.variant.values is None:
        header["other_base"] = scoring.variant.base.astype(np.float64)
    arrays = {"nodes": nodes, "roots": trees.roots, "outputs": trees.outputs, "values": trees.values}
    arrays |= {"base": scoring.base, "leads": contest.lead if contest else np.zeros(0)}
    return json.loads(header_bytes(header)), arrays


def _link(link: Link) -> dict[str, Any]:
    return {"scale": link.scale / link.divisor, "bias": np.ravel(link.bias)[0], "is_raw": bool(link.inverse)}


def header_bytes(header: Mapping[str, Any]) -> bytes:
    return orjson.dumps(header, default=lambda value: value.tolist())


def _columns(
    model: TreeModel, recoding: Recoding, hidden: Hidden
) -> list[tuple[str | None, list[Any] | None]]:
    """Each one's name, if it has one, and the word for each of its codes, if it has those."""
    columns = [(column.name, _words(column, hidden.get(i, ()))) for i, column in enumerate(model.columns)]
    columns += [(f"derived from the fixed columns, {n}", None) for n in range(model.width - len(columns))]
    names = [f"column {index}" if name is None else name for index, (name, _) in enumerate(columns)]
    for index in (index for group in recoding.groups for index in group):
        columns[index] = f"{names[index]}, before the 1 moves", None
    columns += [(f"{names[index]} is replaced", ["no", "yes"]) for index in recoding.switched]
    columns += [(f"what replaces {names[index]}", columns[index][1]) for index in recoding.switched]
    return columns + [("the dummy that is 1", [names[index] for index in group]) for group in recoding.groups]


def _words(column: Column, hidden: Container[int]) -> list[Any] | None:
    if column.categories is None:
        return None
    words = ["(a gap)", *map(word_for, column.categories), "(any other)"]
    return [None if code in hidden else word for code, word in enumerate(words)]


def word_for(category: Any) -> Any:
    """As it is, if JSON can hold it."""
    value = category.item() if isinstance(category, np.generic) else category
    fits = isinstance(value, str) or (isinstance(value, int | float) and abs(value) < 2**63)
    return value if fits else str(value)
