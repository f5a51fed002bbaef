"""Files that are not what they seem, skops files that need no trust, and models with rare settings."""

import io
import json
import struct
import zipfile

import numpy as np
import pandas as pd
import pytest
import skops.io
from catboost import CatBoostClassifier
from imblearn.over_sampling import SMOTE
from imblearn.pipeline import make_pipeline as with_samplers
from lightgbm import LGBMClassifier
from sklearn.compose import TransformedTargetRegressor, make_column_selector, make_column_transformer
from sklearn.ensemble import VotingClassifier
from sklearn.feature_selection import SelectKBest, mutual_info_classif
from sklearn.impute import SimpleImputer
from sklearn.linear_model import SGDClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

import boxwood as bw
from boxwood.files.inputs import Inputs, Sources
from boxwood.model.score import score_of

X = np.random.default_rng(0).random((90, 2))
Y = (X[:, 0] > 0.6) * 1
POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 4096\n"


def cat(**settings):
    return CatBoostClassifier(6, depth=2, verbose=0, thread_count=1, allow_writing_files=False, **settings)


def old_binary(base_score):
    names = b"".join(struct.pack("<Q", len(name)) + name for name in (b"binary:logistic", b"gbtree"))
    return struct.pack("<fI", base_score, 2).ljust(136, b"\0") + names + bytes(160)


@pytest.mark.parametrize(
    ("content", "words"),
    [
        (b"binf" + old_binary(0.5), "old binary format.*save_model"),
        (old_binary(0.5), "old binary format"),
        (b"\x80" + old_binary(0.3)[1:], "old binary format"),
        (POINTER, "Git LFS pointer.*git lfs pull"),
        (b"", "it is empty"),
    ],
    ids=["signed", "bare", "like a pickle", "pointer", "empty"],
)
def test_a_file_that_holds_no_readable_model_says_what_it_is(tmp_path, content, words):
    for name in ("model.bin", "model.pkl", "model.onnx"):
        (tmp_path / name).write_bytes(content)
        with pytest.raises(bw.ModelError, match=words):
            bw.load_model(tmp_path / name)


@pytest.mark.parametrize("suffix", ["csv", "parquet", "npy", "xlsx", "libsvm"])
def test_a_pointer_in_place_of_data(tmp_path, suffix):
    (path := tmp_path / f"rows.{suffix}").write_bytes(POINTER)
    with pytest.raises(bw.InputError, match="Git LFS pointer"):
        Inputs(Sources(DecisionTreeClassifier().fit(X, Y), path))


def test_parquet_shows_which_numbers_were_ordered_categories(tmp_path):
    rows = pd.DataFrame({"x": X[:, 1], "grade": pd.cut(X[:, 0], [0, 0.3, 0.6, 1], labels=[7, 5, 9])})
    fitted = LGBMClassifier(n_estimators=9, verbose=-1, n_jobs=1).fit(rows, Y)
    fitted.booster_.save_model(model := tmp_path / "model.txt")
    rows.to_parquet(data := tmp_path / "rows.parquet")
    inputs = Inputs(Sources(model, data, like=data))
    assert (
        bw.verify(inputs.model, inputs.rows, epsilon={"x": 0.1}).predictions == fitted.predict(rows)
    ).all()


def test_skops_files_of_supported_models_need_no_trust(tmp_path):
    rows, tree = pd.DataFrame(X, columns=["a", "b"]), DecisionTreeClassifier(max_depth=1)
    steps = [
        make_column_transformer(("passthrough", make_column_selector(dtype_include=np.number))),
        SimpleImputer(missing_values=pd.NA),
        FunctionTransformer(np.round, kw_args={"decimals": 1}),
        SelectKBest(mutual_info_classif, k=1),
    ]
    search = GridSearchCV(DecisionTreeRegressor(), {"max_depth": range(1, 2)}, cv=2, scoring="r2")
    for fitted in (make_pipeline(*steps, tree), search, with_samplers(SMOTE(), tree), cat()):
        skops.io.dump(fitted.fit(rows, Y), tmp_path / "model.skops")
        assert bw.load_model(tmp_path / "model.skops").digest() == bw.load_model(fitted).digest()


def test_what_a_trusted_module_imports_is_not_trusted(tmp_path):
    with zipfile.ZipFile(io.BytesIO(skops.io.dumps(mutual_info_classif))) as archive:
        schema = json.loads(archive.read("schema.json"))
    with zipfile.ZipFile(tmp_path / "model.skops", "w") as archive:
        names = {"__module__": "sklearn.model_selection._split", "__class__": "signature"}
        archive.writestr("schema.json", json.dumps(schema | names))
    with pytest.raises(bw.ModelError, match="could run code"):
        bw.load_model(tmp_path / "model.skops")


def test_one_vs_all_probabilities_are_sigmoids():
    labels = np.digitize(X[:, 0], [0.3, 0.6])
    fitted = cat(loss_function="MultiClassOneVsAll").fit(X, labels)
    model = bw.load_model(fitted)
    ours = score_of(model, 2, as_probability=True).values(model.sums(X))
    assert np.allclose(ours, fitted.predict_proba(X)[:, 2], rtol=1e-12)
    vote = VotingClassifier([("a", fitted), ("b", DecisionTreeClassifier(max_depth=1))], voting="soft")
    verdicts = bw.verify(vote.fit(X, labels), X[:20], epsilon=0.1).verdicts
    assert set(verdicts) == {"verified", "violated"}


def test_catboost_with_a_border_at_infinity():
    counts = np.floor(4 * X)
    with np.errstate(divide="ignore"):
        fitted = make_pipeline(FunctionTransformer(np.log), cat()).fit(counts, counts[:, 0] > 0)
        result = bw.verify(fitted, np.array([[1.0, 1.0], [3.0, 1.0]]), epsilon={0: 1})
    assert result.verdicts.tolist() == ["violated", "verified"]


def test_a_threshold_on_logistic_sgd():
    fitted = SGDClassifier(loss="log_loss", alpha=0.1, random_state=0).fit(X, Y)
    result = bw.verify(bw.load_model(fitted, threshold=0.4), X, epsilon=0.01)
    assert (result.predictions == (fitted.predict_proba(X)[:, 1] >= 0.4)).all()


def test_a_square_never_falls():
    fitted = TransformedTargetRegressor(DecisionTreeRegressor(), func=np.sqrt, inverse_func=np.square)
    link = bw.load_model(fitted.fit(X, X[:, 0])).link
    assert link.predictions(np.array([[-9.0], [0.0], [3.0]])).ravel().tolist() == [0, 0, 9]
