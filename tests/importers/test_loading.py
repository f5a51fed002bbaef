"""What a loaded model keeps of its source, and how many of its rounds predict."""

import json
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
import skops.io
import xgboost
from catboost import CatBoostClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

import boxwood as bw

X = np.random.default_rng(0).normal(size=(200, 2))
Y = (X[:, 0] > 0) * 1


def scaled_tree():
    return make_pipeline(StandardScaler(), DecisionTreeClassifier())


@pytest.mark.parametrize("suffix", ["cbm", "json", "skops", "pkl"])
def test_a_loaded_model_outlives_its_file(tmp_path, suffix):
    path = tmp_path / f"model.{suffix}"
    if suffix in ("cbm", "json"):
        rows = pd.DataFrame({"x": X[:, 0], "side": np.where(X[:, 1] > 0, "north", "south")})
        fitted = CatBoostClassifier(3, verbose=0, thread_count=1, allow_writing_files=False)
        fitted.fit(rows, Y, cat_features=["side"]).save_model(str(path), format=suffix)
    else:
        rows, fitted = X.astype(np.float32), scaled_tree().fit(X, Y)
        path.write_bytes(skops.io.dumps(fitted) if suffix == "skops" else pickle.dumps(fitted))
    loaded = bw.load_model(path, trust_pickle=suffix == "pkl")
    path.unlink()
    result = bw.verify(pickle.loads(pickle.dumps(loaded)), rows[:9], epsilon=0.01)
    assert (result.predictions == fitted.predict(rows[:9])).all()


@pytest.mark.parametrize("fitted", [RandomForestClassifier(5), LogisticRegression(), scaled_tree()])
def test_an_estimator_that_is_fitted_again_is_noticed(fitted):
    loaded = bw.load_model(fitted.fit(X, Y))
    fitted.fit(X, X[:, 0] > 1)
    with pytest.raises(bw.ModelError, match="load it again"):
        bw.verify(loaded, np.array([[-2.0, 0.0]]), epsilon=0.01)


def test_another_table_gets_the_estimator_as_it_was_loaded():
    fitted = scaled_tree().fit(X, Y)
    loaded = bw.load_model(fitted)
    fitted.fit(X, 1 - Y)
    assert (bw.verify(loaded, X[:9].astype(np.float32), epsilon=0.01).predictions == Y[:9]).all()


def margins(model):
    return bw.score_ranges(model, X[:5], epsilon=0.1).unperturbed[:, -1]


@pytest.mark.parametrize("extra", [{}, {"num_parallel_tree": 2}, {"booster": "dart", "rate_drop": 0.5}])
def test_xgboost_rounds(tmp_path, extra):
    booster = xgboost.train({"objective": "binary:logistic", "nthread": 1, **extra}, xgboost.DMatrix(X, Y), 6)
    booster.best_iteration = 1
    booster.save_model(path := tmp_path / "model.json")
    expected = booster.predict(xgboost.DMatrix(X[:5]), output_margin=True, iteration_range=(0, 2))
    for source in (booster, path):
        assert "round 2 of 6; this uses 6" in repr(bw.verify(source, X[:5], epsilon=0.1))
        assert "rounds=2" in repr(bw.verify_invariance(source, [1], domain=X))
        loaded = bw.load_model(source, rounds=2)
        assert np.allclose(margins(loaded), expected)
        summary = bw.verify(loaded, X[:5], epsilon=0.1).summary()
        assert summary.caveats() == ["Stated about the model, and not checked: rounds=2."]
        with pytest.raises(bw.BoxwoodError, match="more than the model's 6"):
            bw.load_model(source, rounds=7)
    keys = {"model": path, "data": X[:5], "check": {"kind": "robustness", "epsilon": 0.1}}
    assert "best_iteration" in bw.audit(**keys).summary()
    assert "best_iteration" not in bw.audit(**keys, rounds=2).summary()
    if not extra:
        path.write_text(json.dumps(booster.get_dump(dump_format="json")))
        dump = bw.load_model(path, base_score=Y.mean(), n_classes=2, plain_trees=True, rounds=2)
        assert len(dump.trees.roots) == 2


@pytest.mark.parametrize("extra", [{}, {"boosting": "rf", "bagging_freq": 1, "bagging_fraction": 0.5}])
def test_lightgbm_rounds(tmp_path, extra):
    settings = {"objective": "binary", "verbose": -1, "num_threads": 1, **extra}
    booster = lightgbm.train(settings, lightgbm.Dataset(X, Y), 6)
    booster.save_model(path := tmp_path / "model.txt")
    booster.best_iteration = 2
    assert "round 2 of 6; this uses 2" in repr(bw.verify(booster, X[:5], epsilon=0.1))
    for source in (booster, path):
        expected = booster.predict(X[:5], num_iteration=4)
        assert np.allclose(1 / (1 + np.exp(-margins(bw.load_model(source, rounds=4)))), expected)


def test_rounds_is_refused_where_it_does_not_apply():
    for fitted in (
        xgboost.XGBClassifier(n_estimators=2),
        lightgbm.LGBMClassifier(n_estimators=2, verbose=-1),
    ):
        with pytest.raises(bw.InputError, match=r"rounds= \(--rounds\) is for"):
            bw.load_model(fitted.fit(X, Y), rounds=1)
    for rounds in (0, 1.5, True):
        with pytest.raises(bw.InputError, match="whole number"):
            bw.load_model(fitted, rounds=rounds)
