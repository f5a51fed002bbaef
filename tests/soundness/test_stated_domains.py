"""A domain means the columns, the order and the dtypes that the user has in front of them."""

import zipfile

import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from lightgbm import LGBMClassifier
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import Binarizer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

import boxwood as bw


def every(**values):
    return pd.MultiIndex.from_product(values.values(), names=list(values)).to_frame(index=False)


def fitted(X, y, *steps):
    return make_pipeline(*steps, DecisionTreeClassifier(random_state=0)).fit(X, np.asarray(y) * 1)


def encoding(name):
    return make_column_transformer((OneHotEncoder(handle_unknown="ignore"), [name]), remainder="passthrough")


def keeping(*names):
    return make_column_transformer(("passthrough", list(names)))


def test_two_numbers_are_a_range_in_a_nullable_array_and_not_beside_text():
    X = every(income=[0, 50, 100], sex=[0, 1])
    model = DecisionTreeClassifier().fit(X, (X.income == 50) & (X.sex == 1))
    assert bw.verify_invariance(model, ["sex"], domain={"income": pd.array([0, 100])}).verdict == "violated"
    for ends in ([0, "9e4"], ["1e1", "90_000"], (None, "9e4")):
        with pytest.raises(bw.InputError, match="holds text"):
            bw.verify_invariance(model, ["sex"], domain={"income": ends})
    with pytest.raises(bw.InputError, match="a value and a gap"):
        bw.verify(model, X, may_fill={"income": [1, None]})


def test_a_model_without_names_is_not_given_the_other_models_order():
    X = every(a=[0.0, 1.0], b=[0.0, 1.0])
    old, new = DecisionTreeClassifier().fit(X.to_numpy(), X.a), fitted(X[["b", "a"]], X.b, keeping("a", "b"))
    with pytest.raises(bw.InputError, match="the table's order"):
        bw.verify_agreement(old, new, X, epsilon=0.1)
    with pytest.raises(bw.InputError, match="the table's order"):
        bw.audit(model=new, data=X, check={"kind": "agreement", "old": old, "domain": "any"})


def test_an_audits_ends_are_in_the_datas_order():
    X = every(age=[20.0, 60.0], income=[0.0, 500.0, 1000.0], sex=[0.0, 1.0])
    model, data = fitted(X, (X.income > 700) & (X.sex > 0), keeping(*X)), X[["income", "age", "sex"]]
    for domain in ((data.min().values, data.max().values), [data.min().tolist(), data.max().tolist()]):
        check = {"kind": "invariance", "columns": ["sex"], "domain": domain}
        assert bw.audit(model=model, data=data, check=check).verdict == "violated"
    check = {"kind": "invariance", "columns": [0], "domain": "any"}
    assert bw.audit(model=model, data=data, check=check).verdict == "violated"


def test_two_lists_of_ends_are_no_table_and_an_order_is_no_mapping():
    X = every(term=[12, 36, 60], sex=[0, 1])
    model = fitted(X, (X.term == 36) & (X.sex == 1), encoding("term"))
    assert bw.verify_invariance(model, ["sex"], domain=[[12, 0], [60, 1]]).verdict == "violated"
    with pytest.raises(bw.InputError, match="could be a range"):
        bw.verify_invariance(model, ["sex"], domain={"term": (12, "60")})
    with pytest.raises(bw.InputError, match="its direction must be"):
        bw.verify_monotonicity(model, {"term": {60: 3, 12: 1, 36: 2}})


def test_an_audits_numbered_column_is_not_read_as_a_position():
    X = every(a=[0.0, 1.0], b=[0.0, 1.0]).set_axis([1, 2], axis=1)
    model, check = DecisionTreeClassifier().fit(X, X[1]), {"kind": "invariance", "columns": [1]}
    assert bw.audit(model=model, data=X, check=check).verdict == "violated"
    for domain in ("any", (0, 1), X[[2, 1]], X.set_axis([1, "other"], axis=1)):
        assert bw.audit(model=model, data=X, check=check | {"domain": domain}).verdict == "violated"


def test_an_audits_domain_is_computed_in_the_datas_dtype():
    X = every(x=[0.0, 0.1, 0.2, 0.3])
    old, new = (fitted(X, X.x > 0.1, Binarizer(threshold=cut)) for cut in (0.1, np.float64(0.1)))
    data, check = X.astype("float32"), {"kind": "agreement", "old": old, "domain": "any"}
    assert (
        bw.audit(model=new, data=data, check=check).passed == (old.predict(data) == new.predict(data)).all()
    )


def test_a_boolean_of_the_data_stays_one_in_a_stated_domain():
    X = every(age=[20.0, 60.0], owner=[False, True])
    model = DecisionTreeClassifier().fit(X, (X.age > 40) & ~X.owner)
    found = bw.audit(
        model=model, data=X, check={"kind": "invariance", "columns": ["age"], "domain": [18, 65]}
    )
    assert [line["owner"] for line in found.to_dict()["checks"][0]["witness"]] == [False, False]


@pytest.mark.parametrize(("gap", "other"), [(None, np.nan), (np.nan, None)])
def test_a_gap_in_a_domains_table_is_the_one_that_the_model_knows(gap, other):
    X = every(job=range(3), sex=[0, 1]).assign(job=pd.Series(["a", "a", "b", "b", gap, gap], dtype=object))
    model = fitted(X, X.job.isna() & (X.sex == 1), encoding("job"))
    for domain in (X.to_numpy(), X[["sex", "job"]], X.assign(job=X.job.where(X.job.notna(), other))):
        check = {"kind": "invariance", "columns": ["sex"], "domain": domain}
        assert bw.audit(model=model, data=X[:4], check=check).verdict == "violated"


def test_a_domains_table_must_have_the_datas_precision():
    X = every(x=[0.0, 0.1, 0.2, 0.3])
    model, check = fitted(X, X.x > 0.1, Binarizer(threshold=0.1)), {"kind": "invariance", "columns": ["x"]}
    for data, domain in ((X, X.astype("float32")), (X.astype("float32"), X)):
        with pytest.raises(bw.InputError, match="float32 in only one"):
            bw.audit(model=model, data=data, check=check | {"domain": domain})


def test_a_domains_table_must_keep_the_datas_order():
    X = every(g=[1, 2, 3])
    data = X.astype(pd.CategoricalDtype([3, 2, 1], ordered=True))
    check = {"kind": "monotonicity", "directions": {"g": "up"}, "domain": X}
    with pytest.raises(bw.InputError, match="only the data orders it"):
        bw.audit(model=fitted(data, X.g > 1, encoding("g")), data=data, check=check)
    with pytest.raises(bw.InputError, match="only `domain` orders it"):
        bw.audit(
            model=fitted(X, X.g > 1, encoding("g")), data=X, check=check | {"domain": data, "at_least": 0.9}
        )


def test_lightgbms_rare_codes_have_their_place_in_an_order():
    X = pd.DataFrame({"grade": np.repeat(range(5), [500, 500, 500, 2, 1])})
    model = LGBMClassifier(n_estimators=5, verbose=-1).fit(X, X.grade >= 2, categorical_feature=["grade"])
    assert bw.verify_monotonicity(model, {"grade": "up"}, domain={"grade": (0, 4)}).verdict == "violated"
    with pytest.raises(bw.InputError, match="rare codes"):
        bw.verify_monotonicity(model, {"grade": "up"})
    with pytest.raises(bw.InputError, match="give whole ends"):
        bw.verify_monotonicity(model, {"grade": "up"}, domain={"grade": (0.5, 4)})


def test_a_domains_gap_covers_the_datas_none_and_an_arrays_order():
    X = every(job=range(3), sex=[0, 1]).assign(job=pd.Series(["a", "a", "b", "b", None, None], dtype=object))
    steps = make_pipeline(
        SimpleImputer(strategy="constant", fill_value="a"),
        OneHotEncoder(categories=[["a", "b"]], handle_unknown="ignore"),
    )
    columns = make_column_transformer((steps, ["job"]), remainder="passthrough")
    model = fitted(X.fillna("other"), X.job.isna() & (X.sex == 1), columns)
    check = {"kind": "invariance", "columns": ["sex"], "domain": X.fillna(np.nan)}
    assert model.predict(X[4:]).tolist() == [0, 1]
    assert bw.audit(model=model, data=X, check=check).verdict == "violated"

    X = every(age=[20, 60], sex=[0, 1])
    check = {"kind": "invariance", "columns": [1], "domain": X[["sex", "age"]]}
    assert bw.audit(model=fitted(X, X.sex), data=X.to_numpy(), check=check).verdict == "violated"


def test_lightgbms_list_of_numbers_is_not_given_to_a_column_of_codes():
    X = (
        every(region=range(3), term=[12, 36, 60], copy=range(10))
        .drop(columns="copy")
        .astype({"term": pd.CategoricalDtype([12, 36, 60, 84])})
    )
    model = LGBMClassifier(n_estimators=3, verbose=-1).fit(X, X.term == 36, categorical_feature=["region"])
    assert bw.verify_invariance(model, ["term"], domain=X).verdict == "violated"
    with pytest.raises(bw.ModelError, match="like="):
        bw.verify_invariance(model, ["term"], domain={"term": {"values": [12, 36, 60]}})


def test_catboosts_numbered_columns_and_its_later_threshold_are_not_missed():
    X = every(a=range(4), b=range(5)).set_axis([0, 1], axis=1)
    model = CatBoostClassifier(3, 0.1, 1, verbose=0, allow_writing_files=False).fit(X, (X[0] > 1) * 1)
    loaded = bw.load_model(model)
    with pytest.raises(bw.InputError, match="out of order"):
        bw.verify(loaded, X[[1, 0]], epsilon=1)
    model.set_probability_threshold(0.99)
    with pytest.raises(bw.ModelError, match="has changed"):
        bw.verify(loaded, X, epsilon=1)


def test_a_csv_file_does_not_lose_a_categorys_leading_spaces(tmp_path):
    X, path = every(job=["  1", "10", "11"], sex=[0, 1]), tmp_path / "rows.csv"
    check = {"kind": "invariance", "columns": ["sex"]}
    X.to_csv(path, index=False)
    model = CatBoostClassifier(9, 1, 2, verbose=0, cat_features=["job"], allow_writing_files=False)
    model.set_params(one_hot_max_size=3).fit(X, (X.job == "  1") & (X.sex == 1))
    assert model.predict(X).any()
    assert not bw.audit(model=model, data=path, check=check).passed
    twins = X.replace({"10": "1"})
    twins.to_csv(path, index=False)
    with pytest.raises(bw.InputError, match="with and without leading spaces"):
        bw.audit(model=fitted(twins, X.sex, encoding("job")), data=path, check=check)


def test_the_ends_hold_for_encoded_and_dropped_columns():
    X = every(term=[12, 36, 60], sex=[0, 1])
    model, seen = fitted(X, (X.term == 60) & (X.sex == 1), encoding("term")), X[X.term <= 36]
    witness = bw.verify_invariance(model, ["sex"], domain=(seen.min(), seen.max())).witness
    assert witness is None or witness.term.between(12, 36).all()
    witness = bw.verify_invariance(
        fitted(X, X.sex, keeping("sex")), ["sex"], domain={"term": (12, 36)}
    ).witness
    assert "term" not in witness or witness.term.between(12, 36).all()


def test_a_page_holds_no_dropped_column_and_no_other_rows_category(tmp_path):
    X = every(x=[0.0, 1.0], town=["a", np.nan]).assign(number=123456789 + np.arange(4))
    first = make_column_transformer(
        (SimpleImputer(), ["x"]), remainder="passthrough", verbose_feature_names_out=False
    )
    second = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), ["town"]), ("passthrough", ["x"])
    )
    model = fitted(X, X.x, first.set_output(transform="pandas"), second)
    checks = [
        {"kind": "invariance", "columns": ["x"], "domain": X},
        {"kind": "robustness", "may_fill": ["town"]},
    ]
    bw.audit(
        model=model,
        data=X.assign(town=["a", np.nan, "secret", np.nan]),
        check=checks,
        out=tmp_path / "a.html",
    )
    text = (tmp_path / "a.html").read_text() + (tmp_path / "a.json").read_text()
    assert "may become" in text
    assert "12345678" not in text
    assert "secret" not in text


def test_a_certificate_holds_no_category_that_the_trees_do_not_read(tmp_path):
    X = every(name=["secret 1", "secret 2"], x=[0.0, 1.0])
    model = CatBoostClassifier(
        3, verbose=0, cat_features=["name"], ignored_features=["name"], allow_writing_files=False
    )
    bw.verify(model.fit(X, X.x), X, epsilon=0.1, certificate=tmp_path / "proof.zip")
    assert bw.check_certificate(tmp_path / "proof.zip", bw.load_model(model, like=X)).valid
    with zipfile.ZipFile(tmp_path / "proof.zip") as stored:
        assert not any(b"secret" in stored.read(name) for name in stored.namelist())
