"""Every model family against brute force."""

import numpy as np
import pandas as pd
import pytest
import sklearn
from oracle import BACKENDS, assert_matches_brute_force, awkward_boxes, candidates, table_grid
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler, OneHotEncoder, OrdinalEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from zoo import FAMILIES, catboost, forest, hist, lgbm, numeric_data, people, xgb

import boxwood as bw

CASES = [
    (name, n_classes)
    for name, (_, _, multiclass) in FAMILIES.items()
    for n_classes in {True: (2, 3), False: (2,), "only": (3,)}[multiclass]
]


@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_numeric_models_agree_with_brute_force(name, n_classes):
    make, gaps, _ = FAMILIES[name]
    seen = set()
    for seed, backends in enumerate([BACKENDS, ["box"], ["box"]]):
        X, y = numeric_data(seed, n_classes, gaps and seed != 1)
        estimator = make().fit(X, y)
        rows = numeric_data(seed + 10, gaps=gaps, n_rows=12)[0]
        seen.update(
            assert_matches_brute_force(
                estimator, *awkward_boxes(estimator, rows, np.random.default_rng(seed)), backends
            )
        )
    assert seen == {"verified", "violated"}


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
needs_native_categories = pytest.mark.skipif(
    "categorical_features" not in DecisionTreeClassifier().get_params(),
    reason=f"not in scikit-learn {sklearn.__version__}",
)
TABLE_MODELS = {
    "one-hot forest": (lambda: encoded(OneHotEncoder(), forest(max_depth=7), numbers=StandardScaler()), {}),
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
    "native tree": (lambda: DecisionTreeClassifier(categorical_features=NAMED, max_depth=6), AS_CATEGORY),
    "native forest": (lambda: forest(categorical_features=NAMED, max_depth=4, n_estimators=8), AS_CATEGORY),
    "native extra trees": (
        lambda: ExtraTreesClassifier(4, categorical_features=NAMED, max_depth=5, random_state=0),
        {},
    ),
}


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[needs_native_categories] * name.startswith("native"))
        for name in TABLE_MODELS
    ],
)
@pytest.mark.parametrize("free", [[], ["job"], ["job", "zone", "owner"]], ids=len)
def test_table_models_agree_with_brute_force(name, free):
    make, dtypes = TABLE_MODELS[name]
    frame, labels = people(gaps=name != "catboost")
    frame = frame.astype(dtypes)
    estimator = make().fit(frame, labels)
    model, rows = bw.load_model(estimator, like=frame), frame[:24]
    predicted, expected = np.ravel(estimator.predict(rows)), []
    for index in range(len(rows)):
        row = rows.iloc[[index]]
        age, pay = row.age.item(), row.pay.item()
        choices = {"age": range(age - 1, age + 2), "pay": candidates(model, 2, pay - 0.5, pay + 0.5)}
        choices |= {column: [*frame[column].dropna().unique(), row[column].item()] for column in free}
        expected.append(
            "verified"
            if (np.ravel(estimator.predict(table_grid(row, choices))) == predicted[index]).all()
            else "violated"
        )
    assert len(set(expected)) == 2

    for backend in BACKENDS:
        result = bw.verify(
            model, rows, epsilon={"age": 1.5, "pay": 0.5}, integer=["age"], free=free, backend=backend
        )
        assert result.verdicts.tolist() == expected, backend
        violated = result.verdicts == "violated"
        examples = result.counterexamples[violated]
        assert (np.ravel(estimator.predict(examples)) != predicted[violated]).all()
        assert set(result.changes()["column"]) <= {"age", "pay", *free}
        assert ((examples.age - rows.age[violated]).isin([-1, 0, 1])).all()
