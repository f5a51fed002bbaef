"""The guard alone stops a call when a fault is put back into an importer or an option."""

import dataclasses
import threading
import warnings
from concurrent.futures import ThreadPoolExecutor

import category_encoders as ce
import numpy as np
import pandas as pd
import pytest
from catboost import CatBoostClassifier
from sklearn.compose import make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import VarianceThreshold
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import boxwood as bw
from boxwood.importers.catboost.features import Features
from boxwood.importers.sklearn import encoders, features
from boxwood.model import merge
from boxwood.quiet import quietly
from boxwood.region import guard


def tree():
    return DecisionTreeClassifier(random_state=0)


def one_hot(column):
    return make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore"), [column]), remainder="passthrough"
    )


def short_integers_reach_a_function(patch):
    patch.setattr(features.Lineage, "refuse_short_integers", lambda *_: None)
    X = pd.DataFrame({"n": np.tile(np.arange(100, dtype=np.int8), 8)})
    model = make_pipeline(
        VarianceThreshold(), FunctionTransformer(np.log1p), XGBClassifier(n_estimators=9, n_jobs=1)
    )
    return "n", lambda: bw.verify(model.fit(X, X.n % 2), X, epsilon=1, integer=["n"])


def nullable_floats_are_scaled_in_float32(patch):
    patch.setattr(features, "_common_type", lambda _: np.dtype(np.float32))
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(5, 37, 200)}).astype("Float32")
    model = make_pipeline(StandardScaler(), XGBClassifier(n_estimators=9, n_jobs=1)).fit(
        X, np.arange(200) % 2
    )
    return "x", lambda: bw.verify(model, X, epsilon=3)


def a_sentinel_is_compared_in_float64(patch):
    patch.setattr(features, "is_number", lambda _: False)
    X = pd.DataFrame({"x": [-99_999_999, -2e8, 1, 2, 3] * 4}, dtype=np.float32)
    model = make_pipeline(SimpleImputer(missing_values=-99_999_999, strategy="median"), tree()).fit(
        X, X.x < -1.5e8
    )
    ends = [pd.DataFrame({"x": [end]}, dtype=np.float32) for end in (-99_999_999, 3)]
    model[-1].tree_.threshold[0] = -5
    return "x", lambda: bw.verify_boxes(model, *ends, unperturbed=ends[1])


def unseen_values_are_taken_to_act_alike(patch):
    patch.setattr(encoders, "callable", lambda _: False, raising=False)
    X = pd.DataFrame({"c": ["a", "b"] * 9, "z": 0.0})
    encoder = ce.OrdinalEncoder(cols=["c"], handle_unknown=lambda value, known: known.get(value.lower(), -1))
    model = make_pipeline(encoder, tree()).fit(X, X.c == "b")
    patch.setattr(guard, "_MOST_STAND_INS", 2)  # a gap and any other
    return "c", lambda: bw.verify_invariance(model, ["z"])


def none_is_read_as_one_member_reads_it(patch):
    patch.setattr(merge, "are_plain_numbers", lambda _: True)
    X = pd.DataFrame({"c": pd.Series(["a", "b", np.nan] * 9, dtype=object)})
    members = [("a", make_pipeline(one_hot("c"), tree())), ("b", make_pipeline(ce.OneHotEncoder(), tree()))]
    model = VotingClassifier(members, voting="soft", weights=[1, 2]).fit(X, X.c.isna())
    return "c", lambda: bw.verify(model, X[:2], may_blank=["c"])


def an_encoded_number_shrinks_to_its_categories(patch):
    patch.setattr(merge, "are_plain_numbers", lambda categories: not categories)
    common = merge._common_categories
    patch.setattr(
        merge,
        "_common_categories",
        lambda *given: dataclasses.replace(common(*given), names_all_categories=True),
    )
    X = pd.DataFrame({"n": [0.0, 1, 2] * 9, "z": 0.0})
    old, new = make_pipeline(one_hot("n"), tree()).fit(X, X.n == 2), tree().fit(X, X.n == 2)
    return "n", lambda: bw.verify_agreement(old, new)


def statistics_read_any_other_as_their_last_category(patch):
    hashes = Features.hashes
    patch.setattr(
        Features,
        "hashes",
        lambda *given: np.append(
            hashes(*given)[:-1], hashes(*given)[-2:-1] if len(hashes(*given)) > 1 else 0
        ),
    )
    random = np.random.default_rng(0)
    X = pd.DataFrame({"town": random.choice(list("abcde"), 300), "x": random.normal(size=300)})
    model = CatBoostClassifier(
        9, depth=3, verbose=0, thread_count=1, allow_writing_files=False, cat_features=["town"]
    )
    model.fit(X, X.x + (X.town > "b") + random.normal(size=300) > 1)
    return "town", lambda: bw.verify(model, X, free=["town"])


@pytest.mark.parametrize(
    "fault",
    [
        short_integers_reach_a_function,
        nullable_floats_are_scaled_in_float32,
        a_sentinel_is_compared_in_float64,
        unseen_values_are_taken_to_act_alike,
        none_is_read_as_one_member_reads_it,
        an_encoded_number_shrinks_to_its_categories,
        statistics_read_any_other_as_their_last_category,
    ],
)
def test_the_guard_alone_catches(fault, monkeypatch):
    for check in (
        "boxwood.importers.check_import",
        "boxwood.region.reading.check_reading",
    ):
        monkeypatch.setattr(check, lambda *_: None)
    column, call = fault(monkeypatch)
    with pytest.raises(bw.ModelError, match=f"column '{column}'.*nothing could be proved"):
        call()


def test_a_gap_that_the_users_dtype_spells_otherwise_stops_the_call():
    X = pd.DataFrame({"c": pd.Series(["a", "b", np.nan] * 9, dtype=object)})
    model = make_pipeline(one_hot("c"), tree()).fit(X, X.c.isna())
    with pytest.raises(bw.ModelError, match="column 'c'"):
        bw.verify(model, X[:2].astype("string"), may_blank=["c"])


def test_the_outcome_is_remembered_for_the_same_model_and_options(monkeypatch):
    runs, run = [], guard._Guard.run
    monkeypatch.setattr(guard._Guard, "run", lambda self: runs.append(run(self)))
    X = np.random.default_rng(0).normal(size=(30, 2))
    model = bw.load_model(tree().fit(X, X[:, 0] > 0))
    for rows, epsilon, expected in ((X[:9], 1, 1), (X[9:], 1, 1), (X, 2, 2), (X.astype(np.float32), 2, 3)):
        bw.verify(model, rows, epsilon=epsilon)
        assert len(runs) == expected


def test_calls_from_threads_leave_warnings_alone():
    X = np.random.default_rng(0).normal(size=(30, 2))
    model = make_pipeline(StandardScaler(), tree()).fit(X, X[:, 0] > 0)
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(lambda _: bw.verify(model, X[:2], epsilon=0.1), range(12)))
        with quietly():
            warnings.warn("inside", stacklevel=1)
            (other := threading.Thread(target=warnings.warn, args=["beside"])).start()
            other.join()
        warnings.warn("after", stacklevel=1)
    assert [str(warning.message) for warning in shown] == ["beside", "after"]
