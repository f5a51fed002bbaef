"""Chooses the importer for an estimator."""

from importlib import import_module
from typing import Any

from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.model.model import Model

# By package and exact class: a subclass may predict in some other way.
_IMPORTERS = {
    ("sklearn", "sklearn.forests.import_forest"): (
        "DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier ExtraTreeRegressor "
        "RandomForestClassifier RandomForestRegressor ExtraTreesClassifier ExtraTreesRegressor"
    ),
    ("sklearn", "sklearn.boosting.import_gradient_boosting"): (
        "GradientBoostingClassifier GradientBoostingRegressor"
    ),
    ("sklearn", "sklearn.forests.import_bagging"): "BaggingClassifier BaggingRegressor",
    (
        "sklearn",
        "sklearn.boosting.import_hist_gradient_boosting",
    ): "HistGradientBoostingClassifier HistGradientBoostingRegressor",
    ("sklearn", "sklearn.boosting.import_ada_boost"): "AdaBoostClassifier",
    (
        "sklearn",
        "sklearn.wrappers.import_search",
    ): "GridSearchCV RandomizedSearchCV HalvingGridSearchCV HalvingRandomSearchCV",
    (
        "sklearn",
        "sklearn.wrappers.import_threshold_classifier",
    ): "FixedThresholdClassifier TunedThresholdClassifierCV",
    ("sklearn", "sklearn.wrappers.import_frozen"): "FrozenEstimator",
    ("sklearn", "sklearn.pipeline.import_pipeline"): "Pipeline",
    (
        "xgboost",
        "xgboost.document.import_wrapper",
    ): "XGBClassifier XGBRegressor XGBRFClassifier XGBRFRegressor",
    ("xgboost", "xgboost.document.import_booster"): "Booster",
    ("lightgbm", "lightgbm.import_wrapper"): "LGBMClassifier LGBMRegressor",
    ("lightgbm", "lightgbm.import_booster"): "Booster",
    ("sklearn", "sklearn.networks.import_perceptron"): "MLPClassifier MLPRegressor",
    ("onnx", "onnx.network.import_onnx"): "ModelProto",
    ("boxwood", "trepan.import_trepan"): "TrepanClassifier",
    ("catboost", "catboost.import_estimator"): "CatBoost CatBoostClassifier CatBoostRegressor",
}


def import_object(estimator: Any, hints: Hints) -> Model:
    kind = type(estimator)
    for (package, importer), classes in _IMPORTERS.items():
        if kind.__module__.partition(".")[0] == package and kind.__name__ in classes.split():
            _check_fitted(estimator)
            module, function = importer.rsplit(".", 1)
            model: Model = getattr(import_module(f"{__package__}.{module}"), function)(estimator, hints)
            return model
    raise ModelError(f"{kind.__name__} is not a supported model; docs/models.md lists those that are")


def _check_fitted(estimator: Any) -> None:
    from sklearn.base import BaseEstimator
    from sklearn.exceptions import NotFittedError
    from sklearn.utils.validation import check_is_fitted

    try:
        # A FixedThresholdClassifier predicts without being fitted, if its own estimator is.
        if isinstance(estimator, BaseEstimator) and type(estimator).__name__ != "FixedThresholdClassifier":
            check_is_fitted(estimator)
    except NotFittedError:
        raise ModelError(f"this {type(estimator).__name__} is not fitted; call fit() first") from None
