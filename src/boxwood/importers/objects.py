"""Chooses the importer for an estimator."""

import pkgutil
from typing import Any

from boxwood.errors import ModelError
from boxwood.importers.hints import Hints
from boxwood.model.model import Model

LINEAR_MODELS = (
    "LogisticRegression LogisticRegressionCV LinearSVC SGDClassifier RidgeClassifier RidgeClassifierCV "
    "Perceptron LinearRegression Ridge RidgeCV Lasso LassoCV ElasticNet ElasticNetCV Lars LarsCV LassoLars "
    "LassoLarsCV LassoLarsIC BayesianRidge ARDRegression HuberRegressor QuantileRegressor TheilSenRegressor "
    "SGDRegressor LinearSVR PoissonRegressor GammaRegressor TweedieRegressor"
)
# By exact class, in the package that the importer is named after: a subclass may predict in some other way.
_IMPORTERS = {
    "sklearn.forests.import_forest": (
        "DecisionTreeClassifier DecisionTreeRegressor ExtraTreeClassifier ExtraTreeRegressor "
        "RandomForestClassifier RandomForestRegressor ExtraTreesClassifier ExtraTreesRegressor"
    ),
    "sklearn.forests.import_bagging": "BaggingClassifier BaggingRegressor",
    "sklearn.boosting.import_gradient_boosting": "GradientBoostingClassifier GradientBoostingRegressor",
    "sklearn.boosting.import_hist": "HistGradientBoostingClassifier HistGradientBoostingRegressor",
    "sklearn.isolation.import_isolation_forest": "IsolationForest",
    "sklearn.multioutput.import_multi_output": "MultiOutputRegressor",
    "sklearn.boosting.import_ada_boost": "AdaBoostClassifier",
    "sklearn.wrappers.import_cv": "GridSearchCV RandomizedSearchCV HalvingGridSearchCV HalvingRandomSearchCV",
    "sklearn.wrappers.import_threshold_classifier": "FixedThresholdClassifier TunedThresholdClassifierCV",
    "sklearn.wrappers.import_frozen": "FrozenEstimator",
    "sklearn.committees.import_calibrated": "CalibratedClassifierCV",
    "sklearn.committees.import_voting": "VotingClassifier",
    "sklearn.stacking.import_stacking_classifier": "StackingClassifier",
    "sklearn.stacking.import_stacking_regressor": "StackingRegressor",
    "sklearn.stacking.import_voting_regressor": "VotingRegressor",
    "sklearn.committees.import_one_vs_rest": "OneVsRestClassifier",
    "sklearn.pipeline.import_pipeline": "Pipeline",
    "sklearn.wrappers.import_transformed_target": "TransformedTargetRegressor",
    "sklearn.networks.import_perceptron": "MLPClassifier MLPRegressor",
    "sklearn.linear.import_linear": LINEAR_MODELS,
    "xgboost.document.import_wrapper": "XGBClassifier XGBRegressor XGBRFClassifier XGBRFRegressor XGBRanker",
    "xgboost.document.import_booster": "Booster",
    "lightgbm.objects.import_wrapper": "LGBMClassifier LGBMRegressor LGBMRanker",
    "lightgbm.objects.import_booster": "Booster",
    "catboost.document.import_estimator": "CatBoost CatBoostClassifier CatBoostRegressor CatBoostRanker",
    "interpret.import_ebm": (
        "ExplainableBoostingClassifier ExplainableBoostingRegressor "
        "DPExplainableBoostingClassifier DPExplainableBoostingRegressor"
    ),
    "optbinning.import_scorecard": "Scorecard",
    "onnx.graph.import_onnx": "ModelProto",
    "boxwood.import_trepan": "TrepanClassifier",
    "boxwood.import_robust": "RobustTreeClassifier RobustForestClassifier",
}
# imbalanced-learn's estimators differ from these only in training.
_PREDICTS_AS = {
    "Pipeline": "Pipeline",
    "BalancedRandomForestClassifier": "RandomForestClassifier",
    "BalancedBaggingClassifier": "BaggingClassifier",
    "EasyEnsembleClassifier": "BaggingClassifier",
    "RUSBoostClassifier": "AdaBoostClassifier",
}


def import_object(estimator: Any, hints: Hints) -> Model:
    package, name = type(estimator).__module__.partition(".")[0], type(estimator).__name__
    if package == "imblearn" and name in _PREDICTS_AS:
        package, name = "sklearn", _PREDICTS_AS[name]
    for importer, classes in _IMPORTERS.items():
        if package == importer.partition(".")[0] and name in classes.split():
            _check_fitted(estimator)
            model: Model = pkgutil.resolve_name(f"{__package__}.{importer}")(estimator, hints)
            return model
    raise ModelError(f"{package}'s {name} is not a supported model; docs/models.md lists those that are")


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
