"""optbinning's Scorecard: a binning process, and a model of what that makes of the rows."""

import copy
from dataclasses import replace
from functools import partial
from typing import Any

from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.importers.sklearn.pipeline import import_steps
from boxwood.model.model import Model


def import_scorecard(scorecard: Any, hints: Hints) -> Model:
    """It is read as `predict()` computes it. The points of `score()` may be rounded, and so differ."""
    if not scorecard._is_fitted:
        raise ModelError("this Scorecard is not fitted; call fit() first")
    # The scorecard has its own values for special codes and gaps, which it passes to the process.
    process = copy.copy(scorecard.binning_process_)
    metrics = {"metric_special": scorecard._metric_special, "metric_missing": scorecard._metric_missing}
    process.transform = partial(scorecard._transform, metric=None, **metrics)
    model = import_steps([process, scorecard.estimator_], hints)
    return replace(model, kind=model.kind.replace("Pipeline", "Scorecard", 1))
