"""The form in which a question needs its model."""

from boxwood.errors import ModelError
from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.tree_model import TreeModel


def is_a_deep_network(model: Model) -> bool:
    """Whether it has no form as trees, which a linear model has."""
    return isinstance(model, NetworkModel) and model.as_trees is None


def for_probabilities(model: Model) -> Model:
    """A softmax over more than two classes is bounded only in the form as trees."""
    needs_trees = isinstance(model, NetworkModel) and model.as_trees is not None and model.n_outputs > 2
    return require_trees(model) if needs_trees else model


def require_trees(model: Model, what: str = "this question takes") -> TreeModel:
    if isinstance(model, NetworkModel) and model.as_trees is not None:
        if "trees" not in model.remembered:
            model.remembered["trees"] = model.as_trees()
        model = model.remembered["trees"]
    if not isinstance(model, TreeModel):
        raise ModelError(f"{what} tree models and additive ones, and a {model.kind} is read as a network")
    return model
