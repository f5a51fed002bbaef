"""LightGBM's categories, and its files from other releases or with parts cut out."""

import re
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import pytest
from typer.testing import CliRunner
from zoo import lgbm, numeric_data

import boxwood as bw
from boxwood.cli import app
from boxwood.importers.check import check_against_library, probe_rows

OPTIONS = {"objective": "binary", "verbose": -1, "min_data_per_group": 5, "cat_smooth": 1, "num_leaves": 4}
RANDOM = np.random.default_rng(0)
X = np.c_[RANDOM.integers(0, 8, 800), RANDOM.normal(size=800)]


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def trained(rows, labels, rounds, categorical=(0,), **options):
    data = lightgbm.Dataset(rows, labels, categorical_feature=list(categorical))
    return lightgbm.train(OPTIONS, data, rounds, **options)


def from_text(text):
    with open("model.txt", "w") as file:
        file.write(text)
    return bw.load_model("model.txt")


@pytest.mark.parametrize("how", ["init_model", "refit"])
@pytest.mark.parametrize("highest", [0, 6])
def test_categories_come_from_the_trees(how, highest):
    first, later = trained(X, X[:, 0] == 7, 40), X[X[:, 0] <= highest]
    labels = later[:, 1] > 2
    if how == "refit":
        booster = first.refit(later, labels, categorical_feature=[0])
    else:
        booster = trained(later, labels, 2, init_model=first)
    model = from_text(booster.model_to_string())
    assert 7 in model.columns[0].categories
    assert not model.columns[0].stores_categories
    assert (bw.verify(model, X, epsilon=0).predictions == (booster.predict(X) > 0.5)).all()
    assert bw.verify(model, [[0, 0.0]], epsilon=0, free=[0]).verdicts[0] == "violated"


def test_codes_that_earlier_trees_split_as_numbers_are_refused():
    booster = trained(X, X[:, 0] == 2, 2, init_model=trained(X, X[:, 0] > 4, 2, categorical=()))
    with pytest.raises(bw.ModelError, match="as numbers"):
        from_text(booster.model_to_string())


def test_a_gap_is_a_category_if_a_split_knows_it():
    rows = np.where(X == 7, np.nan, X)
    assert bw.load_model(trained(rows, X[:, 0] > 5, 2), like=rows).columns[0].gap_is_category is True


def test_the_check_probes_codes_that_the_model_does_not_list():
    rows = X[X[:, 0] < 7]
    model = bw.load_model(trained(rows, rows[:, 0] == 2, 2))

    def scores(table):
        return model.library.scores(table) + (table[:, 0] == 7)

    with pytest.raises(bw.ModelError, match="cannot mirror"):
        check_against_library(replace(model, library=replace(model.library, scores=scores)))


def test_probes_stay_within_a_columns_limits():
    model = bw.load_model(trained(X, X[:, 1] > 0, 2, categorical=()))
    limited = replace(model, columns=tuple(replace(column, limits=(1.0, 2.0)) for column in model.columns))
    rows = probe_rows(limited)
    assert 1 <= np.nanmin(rows) <= np.nanmax(rows) <= 2


def test_early_releases_files_load():
    rows, labels = numeric_data(0, gaps=True)
    booster = lgbm(objective="cross_entropy").fit(rows, labels).booster_
    text = (
        booster.model_to_string().replace("=cross_entropy", "=xentropy").replace("version=v4", "version=v2")
    )
    text = text.partition("end of trees")[0] + "\nfeature importances:\n\npandas_categorical:null\n"
    assert (bw.verify(from_text(text), rows, epsilon=0).predictions == (booster.predict(rows) > 0.5)).all()
    with pytest.raises(bw.ModelError, match="format v5"):
        from_text(text.replace("version=v2", "version=v5"))


@pytest.mark.parametrize(("cut", "sizes"), [("[3-5]", True), ("[0-2]", False), ("5", False)])
def test_a_file_with_trees_cut_out_is_refused(cut, sizes):
    text = lgbm().fit(*numeric_data(0, 3)).booster_.model_to_string(num_iteration=2)
    text = re.sub(rf"(?s)Tree={cut}\n.*?\n\n\n", "", text)
    with pytest.raises(bw.ModelError, match=r"damaged: .*trees"):
        from_text(text if sizes else re.sub("tree_sizes=.*\n", "", text))


@pytest.mark.parametrize("words", ["rows.parquet", "rows.csv --like rows.parquet"])
def test_ordered_categories_are_found_in_a_table(words):
    size = pd.Categorical(["s", "m", "l"] * 100, categories=["s", "m", "l"], ordered=True)
    frame = pd.DataFrame({"x": np.arange(300.0), "size": size})
    model = lgbm().fit(frame, (frame["size"] == "l") | (frame.x > 200))
    model.booster_.save_model("model.txt")
    labelled = frame.assign(y=model.predict(frame) * 1)
    labelled.to_parquet("rows.parquet")
    labelled.to_csv("rows.csv", index=False)
    assert (bw.verify("model.txt", frame, epsilon=0).predictions == labelled.y).all()
    assert CliRunner().invoke(app, f"verify model.txt {words} --label y --epsilon 0").exit_code == 0


def test_one_columns_categories_are_not_given_to_another():
    frame = pd.DataFrame({"code": X[:, 0].astype(int), "size": pd.Categorical((X[:, 1] > 0) * 10 + 10)})
    booster = trained(frame, (X[:, 0] == 7) | (X[:, 1] > 0), 9, categorical=["code"])
    with pytest.raises(bw.ModelError, match="like="):
        from_text(booster.model_to_string())
    assert (bw.verify("model.txt", frame, epsilon=0).predictions == (booster.predict(frame) > 0.5)).all()
