"""skops files, and the types in them that cannot run code of the file's choosing."""

import importlib
import io
import json
import zipfile
from typing import Any

from boxwood.errors import ModelError

_NA = ("pandas.api.typing.NAType", "pandas._libs.missing.NAType")
_NEIGHBOUR_INDEXES = ("sklearn.neighbors._kd_tree.KDTree", "sklearn.neighbors._ball_tree.BallTree")
# skops asks about the first two because a damaged one can crash scikit-learn. The importer checks them first.
_TRUSTED = (
    "sklearn.tree._tree.Tree",
    "sklearn.ensemble._hist_gradient_boosting.predictor.TreePredictor",
    # Plain data, and a check on arrays, that scikit-learn's own estimators hold.
    "numpy.dtype",
    "functools.partial",
    "sklearn.utils.validation.check_array",
    "sklearn.compose._column_transformer.make_column_selector",
    "sklearn.compose._column_transformer._RemainderColsList",
    "sklearn.metrics._scorer._CurveScorer",
    "sklearn.neural_network._stochastic_optimizers.AdamOptimizer",
    "sklearn.neural_network._stochastic_optimizers.SGDOptimizer",
    "sklearn.metrics._scorer._PassthroughScorer",
    "sklearn.metrics._scorer._Scorer",
    "sklearn.utils._metadata_requests.MetadataRequest",
    "sklearn.utils._metadata_requests.MethodMetadataRequest",
    "sklearn.calibration._CalibratedClassifier",
    "sklearn.calibration._SigmoidCalibration",
    "sklearn.utils._bunch.Bunch",
    "sklearn.model_selection._search_successive_halving.HalvingGridSearchCV",
    "sklearn.model_selection._search_successive_halving.HalvingRandomSearchCV",
    "sklearn.metrics._scorer._MultimetricScorer",
    *("builtins.object", "builtins.range", "numpy.clip", "numpy.round", "numpy.around"),
    *(f"numpy.{kind}" for kind in ("number", "integer", "signedinteger", "floating", "inexact")),
    *_NA,
    "imblearn.pipeline.Pipeline",
    "imblearn.ensemble._forest.BalancedRandomForestClassifier",
    "imblearn.ensemble._bagging.BalancedBaggingClassifier",
    "imblearn.ensemble._weight_boosting.RUSBoostClassifier",
    "collections.OrderedDict",
    "boxwood.train.estimators.RobustTreeClassifier",
    "boxwood.train.estimators.RobustForestClassifier",
    "boxwood.train.tree.Tree",
    # Each holds a model in its library's own format, which that library parses.
    "xgboost.core.Booster",
    *(
        f"xgboost.sklearn.XGB{kind}"
        for kind in ("Classifier", "Regressor", "RFClassifier", "RFRegressor", "Ranker")
    ),
    "lightgbm.basic.Booster",
    *(f"lightgbm.sklearn.LGBM{kind}" for kind in ("Classifier", "Regressor", "Ranker")),
    *(f"catboost.core.CatBoost{kind}" for kind in ("", "Classifier", "Regressor", "Ranker")),
)
# Scores, splitters and samplers: they act only in training, and call nothing that is not listed too.
_TRUSTED_MODULES = (
    *(f"sklearn.metrics.{m}" for m in ("_classification", "_ranking", "_regression", "cluster._supervised")),
    "sklearn.model_selection._split",
    "sklearn.feature_selection._univariate_selection",
    "sklearn.feature_selection._mutual_info",
)
_SAMPLERS = ("imblearn.over_sampling._", "imblearn.under_sampling._", "imblearn.combine._")


def read_skops(content: bytes, trusted: bool) -> Any:
    import skops.io

    needed = skops.io.get_untrusted_types(data=content)
    if any(name in _NA or name.startswith(_SAMPLERS) for name in needed):
        content = _repaired(content, drop_indexes=not trusted)
        needed = skops.io.get_untrusted_types(data=content)
    if not trusted and (foreign := [name for name in needed if not _is_trusted(name)]):
        raise ModelError(
            f"loading it could run code from {', '.join(foreign)}; if you trust its author, "
            "pass --trust-pickle (trust_pickle=True in Python)"
        )
    return skops.io.loads(content, trusted=needed)


def _is_trusted(name: str) -> bool:
    """Of a trusted module, only what it defines counts, and not what it imports."""
    module, _, member = name.rpartition(".")
    if name in _TRUSTED or not (module in _TRUSTED_MODULES or module.startswith(_SAMPLERS)):
        return name in _TRUSTED
    try:
        return getattr(getattr(importlib.import_module(module), member, None), "__module__", None) == module
    except ImportError:
        return False


def _repaired(content: bytes, drop_indexes: bool) -> bytes:
    """skops gives `pd.NA` a state that it refuses. A sampler's index of neighbours is unsafe, and unused."""

    def repair(node: dict[str, Any]) -> dict[str, Any]:
        name = f"{node.get('__module__')}.{node.get('__class__')}"
        if name in _NA and node.get("__loader__") == "ObjectNode":
            return node | {"content": None}
        if name in _NEIGHBOUR_INDEXES and drop_indexes:
            return {"__class__": "str", "__module__": "builtins", "__loader__": "JsonNode", "content": "null"}
        return node

    with zipfile.ZipFile(io.BytesIO(content)) as old, zipfile.ZipFile(buffer := io.BytesIO(), "w") as new:
        for name in old.namelist():
            member = old.read(name)
            if name == "schema.json":
                member = json.dumps(json.loads(member, object_hook=repair)).encode()
            new.writestr(name, member)
    return buffer.getvalue()
