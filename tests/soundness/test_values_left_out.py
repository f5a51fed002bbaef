"""Values that a model accepts and a question allows are searched. The library says what is true."""

import itertools

import category_encoders as ce
import numpy as np
import pandas as pd
import polars as pl
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier, VotingClassifier
from sklearn.feature_selection import VarianceThreshold
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import FeatureUnion, make_pipeline, make_union
from sklearn.preprocessing import (
    Binarizer,
    FunctionTransformer,
    KBinsDiscretizer,
    MaxAbsScaler,
    OneHotEncoder,
    QuantileTransformer,
    StandardScaler,
)
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import boxwood as bw

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning")


def tree():
    return DecisionTreeClassifier(random_state=0)


def booster():
    return XGBClassifier(n_estimators=4, max_depth=3, n_jobs=1)


def catboost(**options):
    quiet = {"verbose": 0, "thread_count": 1, "allow_writing_files": False, "random_seed": 0}
    return CatBoostClassifier(20, depth=3, **quiet, **options)


def encoding(column, encoder=None):
    encoder = encoder or OneHotEncoder(handle_unknown="ignore")
    return make_column_transformer((encoder, [column]), remainder="passthrough")


def assert_exact(model, rows, variants, **options):
    """`variants` are tables like the rows, which between them reach every label in each row's box."""
    flips = np.any([model.predict(variant) != model.predict(rows) for variant in variants], axis=0)
    result = bw.verify(model, rows, **options)
    assert flips.any() and not flips.all()
    assert result.verdicts.tolist() == np.where(flips, "violated", "verified").tolist()
    assert (model.predict(result.counterexamples[flips]) != model.predict(rows[flips])).all()


def shifted(rows, column, reach, count=41):
    dtype = rows[column].dtype
    return [
        rows.assign(**{column: (rows[column] + d).astype(dtype)}) for d in np.linspace(-reach, reach, count)
    ]


@pytest.fixture
def children():
    X = pd.DataFrame(itertools.product([0.0, 1, 2, 4, 6, 9], [0.0, 1.0]), columns=["n", "z"])
    return X, ((X.n == 2) | ((X.n > 5) & (X.z > 0))).astype(int)


@pytest.fixture
def towns():
    random = np.random.default_rng(3)
    X = pd.DataFrame({"town": random.choice(list("abcde"), 400), "x": random.normal(size=400).round(1)})
    effect = X.town.map({"a": 1.5, "b": 1.0, "c": 1.2, "d": 0.8, "e": 2.0})
    return X, (X.x + effect + random.normal(size=400) > 2).to_numpy().astype(int)


@pytest.mark.parametrize("where", ["branches", "members", "native"])
def test_a_column_that_is_encoded_and_a_number_moves_as_a_number(children, where):
    X, y = children
    both = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["n"]), ("passthrough", ["n", "z"])
    )
    twice = make_column_transformer(("passthrough", ["n"]), (StandardScaler(), ["n", "z"]))
    native = HistGradientBoostingClassifier(categorical_features=[0], min_samples_leaf=1, max_iter=20)
    members = [("a", make_pipeline(encoding("n"), tree())), ("b", tree())]
    model = {
        "branches": make_pipeline(both, tree()),
        "members": VotingClassifier(members, voting="soft", weights=[2, 3]),
        "native": make_pipeline(twice, native),
    }[where].fit(pd.concat([X] * 20), np.tile(y, 20))
    assert_exact(model, X, shifted(X, "n", 1.25, 51), epsilon={"n": 1.25})
    with pytest.raises(bw.InputError, match="give it an epsilon"):
        bw.verify(model, X, free=["n"])


def test_a_strict_encoder_leaves_only_its_own_numbers_in_a_box(children):
    X, y = children
    steps = make_column_transformer((OneHotEncoder(), ["n"]), ("passthrough", ["n", "z"]))
    model = make_pipeline(steps, tree()).fit(X, y)
    near = [X.assign(n=np.where(abs(X.n - value) <= 1.5, value, X.n)) for value in X.n.unique()]
    assert_exact(model, X, near, epsilon={"n": 1.5})


def test_two_models_are_compared_between_the_categories_of_one(children):
    X, y = children
    old, new = make_pipeline(encoding("n"), tree()).fit(X, y), tree().fit(X, y)
    assert (old.predict(X) == new.predict(X)).all()
    result = bw.verify_agreement(old, new, domain={"n": (0, 9), "z": (0, 1)})
    assert result.verdict == "violated"
    assert old.predict(result.witness) != new.predict(result.witness)
    assert bw.verify_agreement(old, new, domain={"n": [0, 1, 2, 4], "z": [0, 1, 1]}).verdict == "verified"


def test_codes_that_a_member_reads_as_numbers_move_only_as_listed():
    X = np.repeat([0.0, 1, 2, 7], 40)[:, None]
    y = np.isin(X[:, 0], (1, 7)).astype(int)
    codes = LGBMClassifier(n_estimators=2, verbose=-1, min_data_per_group=5, n_jobs=1)
    codes.fit(X[:120], y[:120], categorical_feature=[0])
    members = [("a", FrozenEstimator(codes)), ("b", FrozenEstimator(tree().fit(X, y)))]
    model = bw.load_model(VotingClassifier(members, voting="soft").fit(X, y))
    for options in ({"free": [0]}, {"epsilon": 8}, {"free": {0: [7]}}):
        with pytest.raises(bw.InputError, match="column 0"):
            bw.verify(model, X[:1], **options)
    assert bw.verify(model, X[:1], free={0: [2]}).verdicts.tolist() == ["verified"]


def test_catboost_statistics_cover_any_other_category(towns):
    X, y = towns
    model = catboost(cat_features=["town"]).fit(X, y)
    known, other = [X.assign(town=town) for town in "abcde"], X.assign(town="elsewhere")
    is_same = np.ptp([model.predict(rows) for rows in known], axis=0) == 0
    only_other_flips = is_same & (model.predict(other) != model.predict(X))
    assert only_other_flips.any()
    assert_exact(model, X, [*known, other], free=["town"])
    domain = {"x": [X.x[only_other_flips].iloc[0]]}
    assert bw.verify_invariance(bw.load_model(model, like=X), ["town"], domain=domain).verdict == "violated"


def test_a_catboost_member_keeps_the_categories_that_another_knows(towns):
    X, _ = towns
    members = [
        ("a", make_pipeline(encoding("town"), tree())),
        ("b", catboost(cat_features=("town",), ignored_features=(0,))),
    ]
    model = VotingClassifier(members, voting="soft", weights=[2, 1]).fit(X, (X.x > 0) | (X.town == "e"))
    rows = X[X.town == "a"][:20]
    assert_exact(model, rows, [rows.assign(town=town) for town in "bcdez"], free=["town"])


def test_an_imputers_fill_is_one_of_catboosts_categories(towns):
    X, _ = towns
    X = X.assign(town=X.town.mask(X.index % 4 == 0))
    fill = SimpleImputer(strategy="constant", fill_value="none")
    model = make_pipeline(encoding("town", fill), catboost(cat_features=[0], one_hot_max_size=9))
    model.fit(X, (X.x > 0.5) | X.town.isna())
    rows = X.dropna()[:20]
    assert_exact(model, rows, [rows.assign(town=pd.Series(np.nan, rows.index, object))], may_blank=["town"])


@pytest.mark.parametrize("trained_gap", [None, np.nan])
def test_a_gap_is_covered_in_each_spelling(trained_gap):
    """The spelling that training lacked is an unseen category, which this model treats as it does "b"."""
    X = pd.DataFrame(
        {"c": pd.Series(["a", "b", trained_gap] * 20, dtype=object), "x": np.repeat([0, 1.0], 30)}
    )
    encoder = OneHotEncoder(handle_unknown="ignore", drop=["b"])
    model = make_pipeline(encoding("c", encoder), tree()).fit(X, (X.c == "b") & (X.x > 0))
    rows = X[X.c == "a"]
    gaps = [rows.assign(c=pd.Series([gap] * len(rows), rows.index, object)) for gap in (None, np.nan)]
    assert_exact(model, rows, gaps, may_blank=["c"])


def test_none_is_read_as_each_member_reads_it():
    X = pd.DataFrame({"c": pd.Series(["a", "b", np.nan] * 20, dtype=object), "x": np.repeat([0.0, 1.0], 30)})
    members = [
        ("a", make_pipeline(encoding("c"), tree())),
        ("b", make_pipeline(ce.OneHotEncoder(["c"]), tree())),
    ]
    model = VotingClassifier(members, voting="soft", weights=[1, 2]).fit(X, X.c.isna() & (X.x > 0))
    rows = pd.DataFrame({"c": pd.Series([None, "a", np.nan], dtype=object), "x": 0.0})
    assert_exact(model, rows, [rows.assign(x=1.0)], epsilon=1)


def test_a_gap_that_an_encoder_may_have_met_is_never_proved_away():
    X = pd.DataFrame({"c": ["a", "b", np.nan] * 20})
    model = make_pipeline(ce.OrdinalEncoder(handle_missing="return_nan"), tree()).fit(X, X.c.isna())
    unsure = bw.verify(model, X[:1], free=["c"])
    assert unsure.verdicts[0] == "unproven" and "may_blank" in unsure.reasons[0]
    assert bw.verify(bw.load_model(model, like=X), X[:1], free=["c"]).verdicts[0] == "violated"
    assert bw.verify(model, X[:1], free={"c": ["b"]}).verdicts[0] == "verified"


def test_a_function_for_unseen_values_is_refused():
    X = pd.DataFrame({"c": ["a", "b"] * 9})
    encoder = ce.OrdinalEncoder(handle_unknown=lambda value, mapping: mapping.get(value.lower(), -1))
    with pytest.raises(bw.ModelError, match="function for unknown"):
        bw.load_model(make_pipeline(encoder, tree()).fit(X, X.c == "a"))


@pytest.mark.parametrize("nested", [False, True])
def test_free_adds_no_category_that_the_model_refuses(nested):
    X = pd.DataFrame({"c": ["lo", "mid", "hi"] * 12, "x": np.repeat([0.0, 1.0], 18)})
    mapping = [{"col": "c", "mapping": {"lo": 1, "mid": 2, "hi": 3}}]
    model = make_pipeline(ce.OrdinalEncoder(mapping=mapping, handle_unknown="error"), tree())
    if nested:
        inner = GridSearchCV(make_pipeline(encoding("c", OneHotEncoder()), tree()), {}, cv=2)
        model = make_pipeline(SimpleImputer(strategy="most_frequent").set_output(transform="pandas"), inner)
    model.fit(X, (X.c != "lo") | (X.x > 0))
    assert_exact(model, X, [X.assign(c=c) for c in X.c.unique()], free=["c"])


@pytest.mark.parametrize(
    "through", [VarianceThreshold(), SimpleImputer(strategy="most_frequent"), "passthrough"]
)
def test_short_integers_are_refused_wherever_they_reach_a_function(through):
    X = np.arange(100, dtype=np.int8)[:, None]
    model = make_pipeline(through, FunctionTransformer(np.log1p), booster()).fit(X, X[:, 0] >= 61)
    with pytest.raises(bw.InputError, match="int8"):
        bw.verify(bw.load_model(model), X, epsilon=1, integer=[0])


@pytest.mark.parametrize("sentinel", [-99_999_999, -9999.9])
def test_a_sentinel_is_compared_in_float32(sentinel):
    X = np.float32([[sentinel], [1.01 * sentinel], [1], [2], [3]] * 4)
    model = make_pipeline(SimpleImputer(missing_values=sentinel, strategy="median"), tree()).fit(
        X, X[:, 0] < 1.005 * sentinel
    )
    rows, near = X[[0, 2]], np.float32([[sentinel * 1.015], [1]])
    assert_exact(model, rows, [near], epsilon="2%")


@pytest.mark.parametrize("dtype", ["float32", "Float32", "float32[pyarrow]"])
@pytest.mark.parametrize("step", [StandardScaler(), FunctionTransformer(np.sqrt)])
def test_each_kind_of_float32_is_mirrored_in_its_own_precision(dtype, step):
    X = pd.DataFrame({"x": np.sort(np.random.default_rng(1).normal(100, 9, 60))}).astype(dtype)
    model = make_pipeline(step, booster()).fit(X, np.arange(60) >= 25)
    reach = float(X.x[25]) - float(X.x[24])
    result = bw.verify(model, X[24:25], epsilon=reach)
    assert result.verdicts[0] == "violated" and result.counterexamples.x.dtype == X.x.dtype
    assert model.predict(result.counterexamples).tolist() == [1]
    assert bw.verify(model, X[24:25], epsilon=0.99 * reach).verdicts[0] == "verified"


@pytest.mark.parametrize("container", [pd.DataFrame, pl.from_pandas])
def test_a_table_that_was_shrunk_goes_into_a_scaler(container):
    X = pd.DataFrame({"age": np.arange(20, 80, dtype=np.int8), "pay": np.arange(60, dtype=np.float32) % 9})
    model = make_pipeline(StandardScaler(), booster()).fit(container(X), (X.pay > 4) | (X.age > 70))
    older = container(X.assign(age=X.age + np.int8(2)))
    result = bw.verify(model, container(X), epsilon={"age": 2}, direction={"age": "up"}, integer=["age"])
    flips = model.predict(older) != model.predict(container(X))
    assert flips.any() and ((result.verdicts == "violated") == flips).all()


def test_large_integers_may_stay_fixed():
    X = pd.DataFrame({"at": 1_600_000_000_000_000_001 + 10**14 * np.arange(40), "x": np.arange(40.0) % 9})
    model = tree().fit(X, (X.x > 4) & (X.index > 9))
    assert_exact(model, X, shifted(X, "x", 1), epsilon={"x": 1})
    examples = bw.verify(model, X, epsilon={"x": 1}).counterexamples.dropna()
    assert examples["at"].tolist() == X["at"][examples.index].tolist()
    with pytest.raises(bw.InputError, match="`fixed`"):
        bw.verify(model, X, epsilon=1)


@pytest.mark.parametrize("last", [tree, booster, LogisticRegression])
def test_booleans_with_gaps_held_as_objects_can_be_free(last):
    X = pd.DataFrame(
        {"b": pd.Series([True, False, np.nan] * 20, dtype=object), "x": np.repeat([0.0, 1.0], 30)}
    )
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), last())
    model.fit(X, ((X.b == True) | (X.x > 0)).astype(int))  # noqa: E712
    variants = [X.assign(b=pd.Series([value] * len(X), dtype=object)) for value in (False, True)]
    assert_exact(model, X, variants, free=["b"])


def test_a_derived_feature_that_is_split_only_on_its_gaps_counts():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"h": np.where(random.random(200) < 0.4, np.nan, 1.0), "x": random.normal(size=200)})
    last = HistGradientBoostingClassifier(max_iter=5, max_depth=2, learning_rate=1)
    model = make_pipeline(encoding("h", FunctionTransformer(np.sin)), last)
    model.fit(X, np.where(X.h.isna(), X.x > 1, X.x > -1))
    assert_exact(model, X[:40], shifted(X[:40], "x", 0.5), epsilon={"x": 0.5})


def centred(table):
    return table - table.mean()


def filled(table):
    return table.fillna(table.mean())


@pytest.mark.parametrize(("step", "rows"), [(filled, [1, 0, 2]), (filled, [0]), (centred, [1])])
def test_a_step_that_depends_on_its_batch_is_refused(step, rows):
    X = pd.DataFrame({"h": [np.nan, *range(19)], "x": np.tile([0.0, 1.0], 10)})
    model = make_pipeline(encoding("h", FunctionTransformer(step)), tree()).fit(X, (X.h > 4) & (X.x > 0))
    with pytest.raises(bw.ModelError, match="another batch"):
        bw.verify(model, X.iloc[rows], epsilon={"x": 1})


MIXED = VotingClassifier([("a", booster()), ("b", RandomForestClassifier(3, random_state=0))], voting="soft")


@pytest.mark.parametrize("last", [booster(), MIXED])
@pytest.mark.parametrize(
    "step",
    [
        MaxAbsScaler(),
        SimpleImputer(strategy="constant", add_indicator=True),
        FunctionTransformer(np.log1p),
        QuantileTransformer(n_quantiles=9),
    ],
)
def test_steps_on_sparse_features(step, last):
    random = np.random.default_rng(0)
    X = pd.DataFrame({"c": random.choice(list("abcdefghijkl"), 200), "x": random.integers(0, 5, 200) * 1.0})
    model = make_pipeline(encoding("c"), step, last).fit(X, X.c.isin(["a", "b"]) | (X.x == 0))
    rows = X[:30]
    variants = [rows.assign(x=(rows.x + d).clip(lower=0)) for d in (-1, -0.999, -0.5, 1e-9, 0.5, 1)]
    assert_exact(model, rows, variants, epsilon=1, clip=(0, None))


@pytest.mark.parametrize(
    "steps",
    [
        [KBinsDiscretizer(encode="ordinal", strategy="uniform", dtype=np.float32)],
        [make_union(Binarizer(), FunctionTransformer(np.log))],
        [FeatureUnion([("a", "drop"), ("b", StandardScaler())])],
    ],
)
def test_ordinary_steps_load(steps):
    X = pd.DataFrame({"x": np.linspace(-2, 2, 40)})
    model = make_pipeline(*steps, tree()).fit(X, X.x > 0.4)
    assert_exact(model, X, shifted(X, "x", 0.13), epsilon=0.13)


def test_a_bin_that_an_encoder_refuses_is_left_out_of_a_box():
    X = pd.DataFrame({"x": [*np.linspace(0, 0.9, 20), 10]})
    bins = KBinsDiscretizer(10, encode="ordinal", strategy="uniform")
    model = make_pipeline(bins, OneHotEncoder(), tree()).fit(X, X.x > 5)
    assert bw.verify(model, X[:1], epsilon=8.9).verdicts[0] == "verified"
    assert bw.verify(model, X[:1], epsilon=9.1).verdicts[0] == "violated"


def test_float32_reaches_a_nested_pipeline():
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(60, 2)), columns=["a", "b"], dtype=np.float32)
    inner = CalibratedClassifierCV(make_pipeline(StandardScaler(), tree()), cv=2)
    model = make_pipeline(SimpleImputer(), inner).fit(X, X.a > 0)
    assert_exact(model, X, shifted(X, "a", 0.3), epsilon={"a": 0.3})


def test_a_domain_may_list_a_column_that_the_model_drops(towns):
    X, _ = towns
    model = make_pipeline(make_column_transformer((StandardScaler(), ["x"])), tree()).fit(X, X.x > 0)
    assert bw.verify_monotonicity(model, {"x": "up"}, domain={"town": ["a", "b"]}).verdict == "verified"


def test_none_passes_an_imputer_that_fills_nan():
    X = pd.DataFrame({"c": pd.Series(["a", "a", "b", np.nan] * 9, dtype=object)})
    steps = SimpleImputer(strategy="most_frequent"), ce.OrdinalEncoder(cols=[0], handle_missing="return_nan")
    model = make_pipeline(*steps, booster()).fit(X, (X.c == "b").astype(int))
    rows = pd.DataFrame({"c": pd.Series([None, np.nan], dtype=object)})
    assert model.predict(rows).tolist() == [1, 0]
    assert bw.verify(model, rows, free={"c": ["a"]}).verdicts.tolist() == ["violated", "verified"]
    assert bw.verify(model, X[:1], may_blank=["c"]).verdicts.tolist() == ["violated"]


def objects(**columns):
    return pd.DataFrame({name: pd.Series(values, dtype=object) for name, values in columns.items()})


def with_none_apart(categories):
    """The imputer fills NaN and lets None through to the encoder, for which it is an unseen category."""
    steps = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder(handle_unknown="ignore"))
    model = make_pipeline(steps, tree()).fit(objects(t=categories * 2), [0, 1] * 2)
    model[-1].fit([[1, 0], [0, 1], [0, 0]], [0, 0, 1])
    assert model.predict(objects(t=[categories[0], np.nan, None])).tolist() == [0, 0, 1]
    return model


@pytest.mark.parametrize("categories", [["a", "b"], [1, 2]])
def test_none_is_searched_wherever_it_is_allowed(categories):
    model, row = with_none_apart(categories), objects(t=categories[:1])
    for options in ({"may_blank": ["t"]}, {"free": {"t": [None]}}, {"free": {"t": {"gap": True}}}):
        assert bw.verify(model, row, **options).counterexamples.t.tolist() == [None]
    assert bw.verify(model, row, free={"t": [np.nan]}).verdicts[0] == "verified"
    assert (
        bw.verify_invariance(model, ["t"], domain={"t": {"values": [categories[0], None]}}).verdict
        == "violated"
    )


def test_none_among_numbers_that_an_imputer_lets_through_is_refused():
    X = objects(t=["a", "b"] * 20, x=[*np.arange(30.0), *[np.nan] * 10]).to_numpy()
    model = make_pipeline(SimpleImputer(strategy="most_frequent"), encoding(0), booster())
    model.fit(X, np.arange(40) % 30 > 20)
    with_none, with_nan = (model.predict(np.array([["a", gap]], dtype=object)) for gap in (None, np.nan))
    assert with_none != with_nan
    with pytest.raises(bw.ModelError, match="takes None"):
        bw.verify(model, X[:20], may_blank=[1])


def test_fractions_that_only_one_model_cuts_down_to_codes_are_not_left_out():
    X = pd.DataFrame({"k": [0.0, 1, 2, 3] * 60})
    old = LGBMClassifier(n_estimators=20, verbose=-1).fit(X, X.k == 2, categorical_feature=["k"])
    new = make_pipeline(encoding("k"), tree()).fit(X, X.k == 2)
    assert old.predict(X[2:3] + 0.5) != new.predict(X[2:3] + 0.5)
    for domain in (None, {"k": (0, 3)}):
        with pytest.raises(bw.InputError, match="name the column in `integer`"):
            bw.verify_agreement(old, new, domain=domain)
        assert bw.verify_agreement(old, new, domain=domain, integer=["k"]).verdict == "verified"


def test_short_integers_that_a_weight_would_wrap_around_are_refused():
    X = pd.DataFrame({"x": np.arange(13), "z": 0}, dtype=np.int8)
    steps = make_column_transformer(("passthrough", ["x", "z"])).set_params(
        transformer_weights={"passthrough": 10}
    )
    model = make_pipeline(steps, tree()).fit(X, X.x > 5)
    assert model.predict(X[12:]) != model.predict(X[12:] + np.int8([1, 0]))
    with pytest.raises(bw.InputError, match="is int8"):
        bw.verify(model, X, epsilon=1)


def test_an_encoded_boolean_that_is_also_a_number_is_not_held_among_floats():
    X = pd.DataFrame({"flag": [False, True] * 2, "x": [0.0, 0, 5, 5]})
    steps = make_column_transformer((OneHotEncoder(), ["flag"]), (StandardScaler(), ["flag", "x"]))
    model = make_pipeline(steps, tree()).fit(X, X.flag)
    assert set(bw.verify(model, X, epsilon=1).verdicts) == {"verified"}
    with pytest.raises(bw.InputError, match="reads its categories as numbers"):
        bw.verify(model, X.astype(float), epsilon=1)


@pytest.mark.parametrize("dtype", [pl.Float32, pl.Int16])
def test_narrow_polars_columns_are_scaled_in_float64(dtype):
    X = pl.DataFrame({"x": [*range(0, 90, 3), None], "z": range(31)}).cast(dtype)
    model = make_pipeline(StandardScaler(), booster()).fit(X, np.arange(31) > 14)
    low, high = (model.predict(X.with_columns(pl.col("x") + step)) for step in (-4, 4))
    violated = bw.verify(model, X, epsilon={"x": 4}).verdicts == "violated"
    assert violated.any() and (violated == (low != high)).all()
