"""Pictures of results. Each function draws on `ax`, or on a new figure, and returns the axes."""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError("boxwood.plot needs matplotlib; install Boxwood with its `plot` extra") from error

from boxwood.plot.backends import cactus, scatter
from boxwood.plot.explanations import precision_curves, surrogate_tree
from boxwood.plot.properties import score_along
from boxwood.plot.regions import decision_regions
from boxwood.plot.robustness import accuracy_curve, column_use, image_example, reason_mask, score_ranges

__all__ = [
    "accuracy_curve",
    "cactus",
    "column_use",
    "decision_regions",
    "image_example",
    "precision_curves",
    "reason_mask",
    "scatter",
    "score_along",
    "score_ranges",
    "surrogate_tree",
]
