"""feature-engine's steps."""

import numpy as np
import pytest
from feature_engine import discretisation, encoding, imputation, outliers, scaling, selection, transformation
from feature_engine.wrappers import SklearnTransformerWrapper
from sklearn import preprocessing
from sklearn.feature_selection import SelectKBest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeRegressor
from swept import NUMBERS, WORDS, assert_range, assert_verdicts, booster, loans

import boxwood as bw

pytestmark = pytest.mark.filterwarnings("ignore:::feature_engine")

X, RISK = loans()
ONE_TREE = {"cv": 2, "param_grid": {"max_depth": [3]}, "regression": False}
CHAINS = {
    "rare, then WoE": lambda: [
        encoding.RareLabelEncoder(0.1, n_categories=2),
        encoding.WoEEncoder(),
        discretisation.EqualFrequencyDiscretiser(["pay"]),
    ],
    "caps, then dummies": lambda: [
        outliers.Winsorizer("quantiles", "both", 0.2, add_indicators=True),
        encoding.OneHotEncoder(top_categories=3),
        selection.DropFeatures(["pay", "age_left"]),
    ],
    "bins as categories": lambda: [
        discretisation.EqualWidthDiscretiser(NUMBERS, bins=6, return_boundaries=True),
        encoding.MeanEncoder(unseen="encode"),
        selection.DropConstantFeatures(),
    ],
    "trees": lambda: [
        discretisation.DecisionTreeDiscretiser(NUMBERS, scoring="accuracy", **ONE_TREE),
        encoding.DecisionTreeEncoder(scoring="accuracy", **ONE_TREE),
    ],
    "edges": lambda: [
        discretisation.ArbitraryDiscretiser({"pay": [10, 20, 30, 50]}),
        selection.DropFeatures(["home"]),
        encoding.CountFrequencyEncoder(),
    ],
    "wrapped": lambda: [
        SklearnTransformerWrapper(preprocessing.StandardScaler(), ["age", "pay"]),
        SklearnTransformerWrapper(
            preprocessing.OneHotEncoder(sparse_output=False, handle_unknown="ignore"), WORDS
        ),
        SklearnTransformerWrapper(SelectKBest(k=6)),
    ],
}


@pytest.mark.parametrize("name", CHAINS)
def test_verdicts_are_those_of_brute_force(name):
    assert_verdicts(make_pipeline(*CHAINS[name](), booster()).fit(X, RISK > 0), X)


@pytest.mark.parametrize("last", [booster, LogisticRegression])
def test_gaps(last):
    rows, risk = loans(gaps=True)
    steps = [
        imputation.AddMissingIndicator(),
        imputation.MeanMedianImputer("mean", ["pay"]),
        imputation.EndTailImputer(variables=["age"]),
        imputation.CategoricalImputer(),
        encoding.OrdinalEncoder(unseen="encode"),
        scaling.MeanNormalizationScaler(),
    ]
    assert_verdicts(make_pipeline(*steps, last()).fit(rows, risk > 0), rows, jobs=("a", np.nan))


def test_none_is_a_rare_label_and_nan_is_not():
    rows, risk = loans(gaps=True)
    steps = [
        encoding.RareLabelEncoder(0.1, n_categories=2, missing_values="ignore"),
        encoding.OrdinalEncoder(missing_values="ignore"),
    ]
    model = make_pipeline(*steps, booster()).fit(rows, risk > 0)
    rows = rows.astype({"job": object})
    rows.loc[::3, "job"] = None
    assert_verdicts(model, rows, jobs=(), stranger=None)


CURVES = [
    transformation.LogTransformer(base="10"),
    transformation.LogCpTransformer(C=3),
    transformation.PowerTransformer(exp=-0.5),
    transformation.ReciprocalTransformer(),
    transformation.ArcsinTransformer(),
    transformation.ArcSinhTransformer(loc=0.3, scale=0.1),
    transformation.BoxCoxTransformer(),
    transformation.YeoJohnsonTransformer(),
    outliers.ArbitraryOutlierCapper({"pay": 0.6}, {"pay": 0.3}),
    discretisation.GeometricWidthDiscretiser(),
]


@pytest.mark.parametrize("step", CURVES, ids=lambda step: type(step).__name__)
def test_a_function_of_a_number(step):
    rows = X[["pay"]] / 64
    model = make_pipeline(step, DecisionTreeRegressor(max_depth=4, random_state=0)).fit(rows, RISK)
    assert_range(model, rows.head(1).assign(pay=0.4), np.arange(15, 40) / 64)


@pytest.mark.parametrize(
    ("step", "cause"),
    [
        (imputation.DropMissingData(), "drops rows"),
        (outliers.OutlierTrimmer(), "drops rows"),
        (imputation.RandomSampleImputer(), "batch"),
        (discretisation.ArbitraryDiscretiser({"pay": 4}), "list of edges"),
    ],
)
def test_refusals(step, cause):
    with pytest.raises(bw.ModelError, match=f"{type(step).__name__}.*{cause}"):
        bw.load_model(make_pipeline(step, booster()).fit(X[NUMBERS], RISK > 0))


def test_float32_that_pandas_widens_in_some_batches_is_refused():
    model = make_pipeline(outliers.Winsorizer(fold=1), booster()).fit(X[NUMBERS], RISK > 0)
    with pytest.raises(bw.InputError, match="convert it to float64"):
        bw.verify(bw.load_model(model), X[NUMBERS].astype(np.float32), epsilon=1)
