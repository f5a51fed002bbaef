"""A certificate holds no value of a row that it does not cover."""

import numpy as np
import pandas as pd
import pytest
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from zoo import catboost

import boxwood as bw

ROWS = pd.DataFrame(
    {"size": np.arange(40.0) % 7, "note": [f"{('calm', 'angry')[n % 2]} client{n}x" for n in range(40)]}
)
LABELS = ROWS.index.to_numpy() % 2


def on_text():
    columns = make_column_transformer((TfidfVectorizer(), "note"), ("passthrough", ["size"]))
    return make_pipeline(columns, DecisionTreeClassifier(random_state=0))


@pytest.mark.parametrize(
    "make",
    [
        on_text,
        lambda: catboost(cat_features=["note"]),
        lambda: catboost(cat_features=["note"], one_hot_max_size=50),
    ],
)
@pytest.mark.parametrize("hides_all", [False, True])
def test_the_text_of_other_rows_is_left_out(make, hides_all, tmp_path, monkeypatch):
    estimator, path = make().fit(ROWS, LABELS), tmp_path / "proof.zip"
    labels = np.ravel(estimator.predict(ROWS)) ^ (hides_all | (ROWS.index % 3 == 0))
    result = bw.verify(estimator, ROWS, labels, epsilon={"size": 0.1}, certificate=path)
    is_shown = [note.encode() in path.read_bytes() for note in ROWS.note]
    is_read = not hasattr(estimator, "get_feature_importance") or estimator.get_feature_importance()[1] > 0
    assert is_shown == list((result.verdicts == "verified") & is_read)
    model = bw.load_model(estimator, like=ROWS)
    assert bw.check_certificate(path, model).valid

    # Earlier certificates of the same version have every word.
    monkeypatch.setattr("boxwood.tasks.certify.private_codes", lambda *_: {})
    bw.verify(estimator, ROWS, labels, epsilon={"size": 0.1}, certificate=path)
    assert bw.check_certificate(path, model).valid


def test_a_free_column_shows_only_what_the_model_knows(tmp_path):
    rows, path = ROWS.assign(note=np.where(LABELS, "angry", "calm")), tmp_path / "proof.zip"
    estimator = catboost(cat_features=["note"]).fit(rows, rows["size"] + LABELS > 3)
    rows.loc[0, "note"] = "private"
    labels = np.ravel(estimator.predict(rows)).astype(bool) ^ (rows.index == 0)
    bw.verify(estimator, rows, labels, free=["note"], certificate=path)
    assert b"private" not in path.read_bytes()
    found = bw.check_certificate(path, bw.load_model(estimator, like=rows))
    assert found.valid
    assert "'(not shown)', 'angry', 'calm'" in found.text()
