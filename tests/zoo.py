"""Small models of every family, and hand-made ones with chosen leaves."""

import json

import category_encoders
import imblearn.ensemble
import imblearn.pipeline
import numpy as np
import pandas as pd
from catboost import CatBoostClassifier
from imblearn.over_sampling import RandomOverSampler
from lightgbm import LGBMClassifier
from sklearn import ensemble, tree
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.feature_selection import SelectKBest
from sklearn.impute import SimpleImputer
from sklearn.model_selection import FixedThresholdClassifier, GridSearchCV, TunedThresholdClassifierCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import FeatureUnion, make_pipeline
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    MinMaxScaler,
    OneHotEncoder,
    OrdinalEncoder,
    PowerTransformer,
    QuantileTransformer,
    RobustScaler,
    StandardScaler,
    TargetEncoder,
)
from xgboost import XGBClassifier, XGBRFClassifier

import boxwood as bw


def xgb(**options):
    return XGBClassifier(
        **{"n_estimators": 5, "max_depth": 3, "min_child_weight": 0.2, "n_jobs": 1} | options
    )


def lgbm(**options):
    small = {"n_estimators": 5, "num_leaves": 6, "min_child_samples": 3, "learning_rate": 0.5}
    return LGBMClassifier(**small | {"verbose": -1, "n_jobs": 1} | options)


def catboost(**options):
    quiet = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
    return CatBoostClassifier(**{"iterations": 5, "depth": 3, "learning_rate": 0.5} | quiet | options)


def forest(**options):
    return ensemble.RandomForestClassifier(**{"n_estimators": 4, "random_state": 0} | options)


def robust(**options):
    small = {"epsilon": 0.3, "n_estimators": 4, "refit_steps": 2, "random_state": 0}
    return bw.RobustForestClassifier(**small | options)


def boosting(**options):
    small = {"n_estimators": 5, "learning_rate": 0.5, "random_state": 0}
    return ensemble.GradientBoostingClassifier(**small | options)


def hist(**options):
    small = {"max_iter": 5, "max_depth": 3, "min_samples_leaf": 3, "learning_rate": 0.5}
    return ensemble.HistGradientBoostingClassifier(**small | options)


def committee(voting, weights):
    members = [("a", xgb()), ("b", make_pipeline(StandardScaler(), forest())), ("c", lgbm())]
    return ensemble.VotingClassifier(members, voting=voting, weights=weights)


def on_two_columns(*steps):
    first = make_column_transformer((make_pipeline(*steps[:-1]), [0, 1]), remainder="passthrough")
    return make_pipeline(first, steps[-1])


# name: (make it, takes gaps, takes three classes)
FAMILIES = {
    "tree": (lambda: tree.DecisionTreeClassifier(random_state=0), True, True),
    "extra tree": (lambda: tree.ExtraTreeClassifier(max_depth=5, random_state=0), True, True),
    "forest": (forest, True, True),
    "shallow forest": (lambda: forest(n_estimators=6, max_depth=3), True, True),
    "extra trees": (lambda: ensemble.ExtraTreesClassifier(4, max_depth=4, random_state=0), True, True),
    "boosting": (boosting, False, True),
    "boosting, exponential": (lambda: boosting(loss="exponential"), False, False),
    "boosting from zero": (lambda: boosting(init="zero"), False, True),
    "histogram": (hist, True, True),
    "ada": (
        lambda: ensemble.AdaBoostClassifier(tree.DecisionTreeClassifier(max_depth=2), n_estimators=6),
        False,
        True,
    ),
    "bagging": (
        lambda: ensemble.BaggingClassifier(
            n_estimators=4, max_samples=12, bootstrap_features=True, random_state=0
        ),
        True,
        True,
    ),
    "robust forest": (robust, True, True),
    "robust tree, scaled": (
        lambda: make_pipeline(StandardScaler(), bw.RobustTreeClassifier(random_state=0)),
        True,
        True,
    ),
    "xgboost": (xgb, True, True),
    "xgboost softmax": (lambda: xgb(objective="multi:softmax", num_class=3), True, "only"),
    "xgboost logitraw": (lambda: xgb(objective="binary:logitraw"), True, False),
    "xgboost hinge": (lambda: xgb(objective="binary:hinge"), True, False),
    "xgboost dart": (lambda: xgb(booster="dart", rate_drop=0.3), True, True),
    "xgboost parallel": (lambda: xgb(n_estimators=3, num_parallel_tree=2, subsample=0.7), True, True),
    "xgboost forest": (lambda: XGBRFClassifier(n_estimators=4, max_depth=3, n_jobs=1), True, True),
    "xgboost vector leaves": (lambda: xgb(multi_strategy="multi_output_tree"), True, "only"),
    "xgboost missing=1": (lambda: xgb(missing=1.0), True, True),
    "lightgbm": (lgbm, True, True),
    "lightgbm zero as missing": (lambda: lgbm(zero_as_missing=True), True, True),
    "lightgbm forest": (lambda: lgbm(boosting_type="rf", subsample=0.7, subsample_freq=1), True, True),
    "lightgbm dart": (lambda: lgbm(boosting_type="dart"), True, True),
    "lightgbm one against all": (lambda: lgbm(objective="multiclassova"), True, "only"),
    "catboost": (catboost, True, True),
    "catboost nested": (lambda: catboost(grow_policy="Depthwise", nan_mode="Max"), True, True),
    "search": (lambda: GridSearchCV(forest(), {"max_depth": [2, 3]}, cv=2), True, True),
    "threshold, forest": (lambda: FixedThresholdClassifier(forest(), threshold=0.25), True, False),
    "threshold, first class": (
        lambda: FixedThresholdClassifier(forest(), threshold=0.75, pos_label=0),
        True,
        False,
    ),
    "threshold, xgboost": (lambda: FixedThresholdClassifier(xgb(), threshold=0.3, pos_label=0), True, False),
    "threshold, catboost": (lambda: FixedThresholdClassifier(catboost(), threshold=0.6), True, False),
    "threshold on scores": (
        lambda: FixedThresholdClassifier(
            boosting(), threshold=0.4, pos_label=0, response_method="decision_function"
        ),
        False,
        False,
    ),
    "tuned threshold": (lambda: TunedThresholdClassifierCV(hist(), cv=2), True, False),
    "calibrated": (lambda: CalibratedClassifierCV(xgb(), cv=2, ensemble=False), True, True),
    "calibrated forest, isotonic": (
        lambda: CalibratedClassifierCV(forest(), cv=2, method="isotonic", ensemble=False),
        True,
        True,
    ),
    "calibrated folds": (lambda: CalibratedClassifierCV(lgbm(), cv=2), True, True),
    "calibrated folds, isotonic": (
        lambda: CalibratedClassifierCV(xgb(), cv=2, method="isotonic"),
        True,
        True,
    ),
    "soft voting": (lambda: committee("soft", [2, 1, 1.5]), True, True),
    "hard voting": (lambda: committee("hard", None), True, True),
    "hard voting with ties": (lambda: committee("hard", [2, 1, 1]), True, True),
    "one against the rest": (lambda: OneVsRestClassifier(xgb()), True, True),
    "one against the rest, forests": (lambda: OneVsRestClassifier(forest()), True, True),
    "one against the rest, scores": (lambda: OneVsRestClassifier(hist()), True, True),
    "threshold, calibrated": (
        lambda: FixedThresholdClassifier(CalibratedClassifierCV(hist(), cv=2, ensemble=False), threshold=0.4),
        True,
        False,
    ),
    "threshold, voting": (
        lambda: FixedThresholdClassifier(committee("soft", None), threshold=0.6, pos_label=0),
        True,
        False,
    ),
    "threshold, one against the rest": (
        lambda: FixedThresholdClassifier(OneVsRestClassifier(xgb()), threshold=0.3),
        True,
        False,
    ),
    "standard scaler": (lambda: make_pipeline(StandardScaler(), forest()), True, True),
    "two scalers": (
        lambda: make_pipeline(RobustScaler(), MaxAbsScaler(), lgbm(zero_as_missing=True)),
        True,
        True,
    ),
    "clipping scaler": (lambda: make_pipeline(MinMaxScaler(clip=True), xgb()), True, True),
    "imputer": (
        lambda: make_pipeline(SimpleImputer(add_indicator=True), StandardScaler(), boosting()),
        True,
        True,
    ),
    "imputer of ones": (
        lambda: make_pipeline(SimpleImputer(missing_values=1, add_indicator=True), hist()),
        False,
        True,
    ),
    "log, undefined below zero": (lambda: on_two_columns(FunctionTransformer(np.log), lgbm()), True, True),
    "falling steps": (
        lambda: on_two_columns(
            FunctionTransformer(np.negative), FunctionTransformer(np.exp), StandardScaler(), xgb()
        ),
        True,
        False,
    ),
    "power": (lambda: make_pipeline(PowerTransformer(), lgbm()), True, False),
    "quantiles": (
        lambda: make_pipeline(QuantileTransformer(n_quantiles=9, output_distribution="normal"), hist()),
        True,
        False,
    ),
    "sparse bins": (
        lambda: make_pipeline(StandardScaler(), KBinsDiscretizer(4, strategy="uniform"), xgb()),
        False,
        False,
    ),
    "union": (
        lambda: make_pipeline(
            FeatureUnion(
                [
                    ("signs", make_pipeline(SimpleImputer(), Binarizer(threshold=0.5), TargetEncoder())),
                    ("sizes", FunctionTransformer(np.abs)),
                ],
                transformer_weights={"sizes": -0.3},
            ),
            forest(),
        ),
        True,
        True,
    ),
    "selector": (lambda: make_pipeline(RobustScaler(), SelectKBest(k=2), forest()), False, False),
    "sampler": (
        lambda: imblearn.pipeline.make_pipeline(
            SimpleImputer(missing_values=pd.NA), RandomOverSampler(random_state=0), xgb()
        ),
        True,
        False,
    ),
    "balanced forest": (
        lambda: imblearn.ensemble.BalancedRandomForestClassifier(4, random_state=0),
        False,
        True,
    ),
    "balanced bagging": (
        lambda: imblearn.ensemble.BalancedBaggingClassifier(n_estimators=3, random_state=0),
        False,
        False,
    ),
}


def numeric_data(seed, n_classes=2, gaps=False, n_rows=60):
    """Three columns on a coarse grid, so that votes tie and zero is a common value."""
    random = np.random.default_rng(seed)
    X = random.integers(-4, 5, size=(n_rows, 3)) / 2
    score = X[:, 0] + X[:, 1] * np.sign(X[:, 2]) + random.normal(0, 0.7, n_rows)
    y = np.argsort(np.argsort(score)) * n_classes // n_rows
    if gaps:
        X[random.random(X.shape) < 0.1] = np.nan
    return X, y


def people(seed=0, n_rows=300, gaps=True):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "age": random.integers(20, 30, n_rows),
            "job": random.choice(["clerk", "cook", "nurse", "pilot", "smith"], n_rows),
            "pay": random.integers(0, 5, n_rows) / 2,
            "zone": random.choice([10, 20, 30], n_rows),
            "owner": random.random(n_rows) < 0.5,
        }
    )
    score = (
        (frame.age - 25) / 3
        + frame.job.isin(["cook", "pilot"])
        + frame.pay
        + (frame.zone == 20)
        + frame.owner
    )
    labels = (score + random.normal(0, 0.4, n_rows) > 2).astype(int)
    if gaps:
        frame.loc[random.random(n_rows) < 0.1, "job"] = np.nan
        frame.loc[random.random(n_rows) < 0.1, "pay"] = np.nan
    return frame, labels


def xgboost_document(trees, n_features=1, objective="binary:logistic", base_score=0.5, n_classes=0):
    """Each tree is a leaf's value or (feature, threshold, left, right). Classes take turns."""

    def flat(index, root):
        nodes, left = [root], []
        for node in nodes:
            left.append(len(nodes) if isinstance(node, tuple) else -1)
            nodes.extend(node[2:] if isinstance(node, tuple) else ())
        parents = [2**31 - 1] * len(nodes)
        for parent, child in enumerate(left):
            if child > 0:
                parents[child] = parents[child + 1] = parent
        return {
            "id": index,
            "left_children": left,
            "right_children": [child + (child > 0) for child in left],
            "parents": parents,
            "split_indices": [node[0] if isinstance(node, tuple) else 0 for node in nodes],
            "split_conditions": [float(node[1] if isinstance(node, tuple) else node) for node in nodes],
            **{key: [0] * len(nodes) for key in ("default_left", "split_type")},
            **{key: [0.0] * len(nodes) for key in ("base_weights", "loss_changes", "sum_hessian")},
            **{f"categories{key}": [] for key in ("", "_nodes", "_segments", "_sizes")},
            "tree_param": {
                "num_deleted": "0",
                "num_feature": str(n_features),
                "num_nodes": str(len(nodes)),
                "size_leaf_vector": "1",
            },
        }

    a_round = max(1, n_classes)
    model = {
        "gbtree_model_param": {"num_parallel_tree": "1", "num_trees": str(len(trees))},
        "iteration_indptr": list(range(0, len(trees) + 1, a_round)),
        "tree_info": [index % a_round for index in range(len(trees))],
        "trees": [flat(index, root) for index, root in enumerate(trees)],
    }
    parameters = {
        "base_score": base_score,
        "num_class": n_classes,
        "num_feature": n_features,
        "num_target": 1,
    }
    learner = {
        "attributes": {},
        "feature_names": [],
        "feature_types": [],
        "gradient_booster": {"name": "gbtree", "model": model},
        "learner_model_param": {key: str(value) for key, value in parameters.items()},
        "objective": {
            "name": objective,
            "reg_loss_param": {"scale_pos_weight": "1"},
            "softmax_multiclass_param": {"num_class": str(n_classes)},
        },
    }
    return {"learner": learner, "version": [3, 0, 0]}


def hand_made(trees, **options):
    model = XGBClassifier(n_jobs=1)
    model.load_model(bytearray(json.dumps(xgboost_document(trees, **options)).encode()))
    return model


def hard_case(seed=0, n_trees=300, depth=6, n_features=30, offset=1.25):
    """Random trees whose best sum is far below the sum of their best leaves: no backend decides it soon."""
    random = np.random.default_rng(seed)

    def grow(levels):
        if not levels:
            return random.normal()
        return (
            int(random.integers(n_features)),
            random.integers(1, 16) / 16,
            grow(levels - 1),
            grow(levels - 1),
        )

    model = hand_made([-offset * n_trees, *(grow(depth) for _ in range(n_trees))], n_features=n_features)
    return model, np.zeros((1, n_features)), np.ones((1, n_features))


def encoded(encoder, model, *, sparse=False, numbers="passthrough"):
    columns = make_column_transformer(
        (encoder, ["job", "zone"]),
        (numbers, ["age", "pay"]),
        remainder="passthrough",
        sparse_threshold=float(sparse),
    )
    return make_pipeline(columns, model)


NAMED = ["job", "zone"]
AS_CATEGORY = dict.fromkeys(NAMED, "category")
TABLE_MODELS = {
    "one-hot forest": (lambda: encoded(OneHotEncoder(), forest(max_depth=5), numbers=StandardScaler()), {}),
    "one-hot, dropped and rare levels": (
        lambda: encoded(
            OneHotEncoder(drop="first", max_categories=4, handle_unknown="infrequent_if_exist"), hist()
        ),
        {},
    ),
    "sparse into a forest": (
        lambda: encoded(OneHotEncoder(), forest(max_depth=4), sparse=True, numbers=SimpleImputer()),
        {},
    ),
    "calibrated pipelines": (lambda: CalibratedClassifierCV(encoded(OneHotEncoder(), xgb()), cv=2), {}),
    "members that encode differently": (
        lambda: ensemble.VotingClassifier(
            [
                ("a", encoded(OneHotEncoder(), forest(max_depth=5))),
                (
                    "b",
                    encoded(
                        OrdinalEncoder(
                            categories=[["smith", "cook", "pilot", "clerk", "nurse", np.nan], [10, 20, 30]]
                        ),
                        xgb(),
                    ),
                ),
            ],
            voting="soft",
        ),
        {},
    ),
    "sparse into xgboost": (lambda: encoded(OneHotEncoder(), xgb(), sparse=True), {}),
    "sparse, scaled, into xgboost": (
        lambda: make_pipeline(encoded(OneHotEncoder(), MaxAbsScaler(), sparse=True), xgb()),
        {},
    ),
    "imputed ordinal": (
        lambda: encoded(
            make_pipeline(SimpleImputer(strategy="most_frequent"), OrdinalEncoder()),
            lgbm(),
            numbers=SimpleImputer(),
        ),
        {},
    ),
    "target encoder": (lambda: encoded(TargetEncoder(random_state=0), lgbm()), {}),
    "weight of evidence": (lambda: make_pipeline(category_encoders.WOEEncoder(cols=NAMED), xgb()), {}),
    "ordinal into native": (lambda: encoded(OrdinalEncoder(), hist(categorical_features=[0, 1])), {}),
    "pandas output into native": (
        lambda: encoded("passthrough", xgb(enable_categorical=True), numbers=StandardScaler()).set_output(
            transform="pandas"
        ),
        AS_CATEGORY,
    ),
    "xgboost": (lambda: xgb(enable_categorical=True, max_cat_to_onehot=1), AS_CATEGORY),
    "xgboost one-hot": (lambda: xgb(enable_categorical=True, max_cat_to_onehot=9), AS_CATEGORY),
    "lightgbm": (lambda: lgbm(min_data_per_group=2, cat_smooth=1, max_cat_to_onehot=1), AS_CATEGORY),
    "lightgbm ordered": (lgbm, {"job": "category", "zone": pd.CategoricalDtype([30, 10, 20], ordered=True)}),
    "histogram": (lambda: hist(categorical_features="from_dtype"), AS_CATEGORY),
    "catboost": (lambda: catboost(cat_features=NAMED, one_hot_max_size=9, iterations=10), {}),
    "catboost statistics": (
        lambda: catboost(cat_features=NAMED, iterations=12, max_ctr_complexity=3, boosting_type="Ordered"),
        {},
    ),
    "native tree": (
        lambda: tree.DecisionTreeClassifier(categorical_features=NAMED, max_depth=6),
        AS_CATEGORY,
    ),
    "native forest": (lambda: forest(categorical_features=NAMED, max_depth=4, n_estimators=8), AS_CATEGORY),
    "native extra trees": (
        lambda: ensemble.ExtraTreesClassifier(4, categorical_features=NAMED, max_depth=5, random_state=0),
        {},
    ),
}
if "categorical_features" not in tree.DecisionTreeClassifier().get_params():  # before scikit-learn 1.10
    TABLE_MODELS = {name: entry for name, entry in TABLE_MODELS.items() if not name.startswith("native")}
