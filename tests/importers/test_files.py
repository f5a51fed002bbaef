import json
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from catboost import Pool
from oracle import assert_matches_brute_force, awkward_boxes
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler
from zoo import FAMILIES, catboost, forest, lgbm, numeric_data, people, xgb, xgboost_document

import boxwood as bw
from boxwood.importers.catboost.features import hash_of

SAVERS = {
    "xgboost.json": ("xgboost", lambda model, path: model.save_model(path)),
    "xgboost.ubj": ("xgboost dart", lambda model, path: model.save_model(path)),
    "lightgbm.txt": ("lightgbm", lambda model, path: model.booster_.save_model(path)),
    "catboost.json": ("catboost", lambda model, path: model.save_model(str(path), format="json")),
    "catboost.cbm": ("catboost", lambda model, path: model.save_model(str(path))),
    "forest.skops": ("forest", skops.io.dump),
    "boosting.skops": ("imputer", skops.io.dump),
    "histogram.skops": ("histogram", skops.io.dump),
    "search.skops": ("search", skops.io.dump),
}


def saved(name, folder, n_classes=3):
    family, save = SAVERS[name]
    X, y = numeric_data(0, n_classes, gaps=True)
    model = FAMILIES[family][0]().fit(X, y)
    save(model, folder / name)
    return model, X, folder / name


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("name", SAVERS)
def test_a_file_gives_its_objects_verdicts(name, n_classes, tmp_path):
    model, X, path = saved(name, tmp_path, n_classes)
    assert_matches_brute_force(
        model, *awkward_boxes(model, X[:20], np.random.default_rng(0)), ["box"], model=path
    )


def test_files_load_without_their_libraries(tmp_path):
    paths = [
        str(saved(name, tmp_path)[2])
        for name in ("xgboost.json", "xgboost.ubj", "lightgbm.txt", "catboost.json")
    ]
    script = (
        "import sys; sys.modules.update(xgboost=None, lightgbm=None, catboost=None); import boxwood as bw\n"
        f"print([len(bw.verify(path, [[0.0, 0, 0]], epsilon=1)) for path in {paths}])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[1, 1, 1, 1]"


@pytest.mark.parametrize("name", SAVERS)
@pytest.mark.parametrize("share", [0, 0.1, 0.5])
def test_a_truncated_file_is_refused(name, share, tmp_path):
    path = saved(name, tmp_path)[2]
    path.write_bytes(path.read_bytes()[: int(share * path.stat().st_size)])
    with pytest.raises(bw.ModelError, match=name):
        bw.load_model(path)


@pytest.mark.parametrize(
    ("field", "values", "message"),
    [
        ("left_children", [1, 0, -1, -1, -1], "its own descendant"),
        ("left_children", [0, 3, -1, -1, -1], "its own descendant"),
        ("right_children", [2, 99, -1, -1, -1], "outside the tree"),
        ("right_children", [-5, 4, -1, -1, -1], "outside the tree"),
        ("split_indices", [0, 7, 0, 0, 0], "column that the model lacks"),
        ("split_indices", [-1, 0, 0, 0, 0], "column that the model lacks"),
        ("split_conditions", [0.5, 0.2, float("inf"), 1, 1], "not finite"),
        ("split_conditions", [float("nan"), 0.2, 1, 1, 1], "no threshold"),
        ("default_left", [0], "damaged"),
    ],
)
def test_a_damaged_tree_is_refused(field, values, message, tmp_path):
    document = xgboost_document([(0, 0.5, (0, 0.2, 1.0, 2.0), 3.0)])
    document["learner"]["gradient_booster"]["model"]["trees"][0][field] = values
    (tmp_path / "model.json").write_text(json.dumps(document))
    with pytest.raises(bw.ModelError, match=message):
        bw.load_model(tmp_path / "model.json")


def test_a_damaged_sklearn_tree_is_refused_before_it_is_run():
    model = forest().fit(*numeric_data(0))
    model.estimators_[1].tree_.children_left[1] = 0
    with pytest.raises(bw.ModelError, match="tree 1 is damaged"):
        bw.load_model(model)


@pytest.mark.parametrize("name", ["model.joblib", "model.json"])
def test_a_pickle_needs_trust_whatever_its_name(name, tmp_path):
    joblib.dump(forest().fit(*numeric_data(0)), tmp_path / name)
    with pytest.raises(bw.ModelError, match="--trust-pickle"):
        bw.load_model(tmp_path / name)
    assert bw.load_model(tmp_path / name, trust_pickle=True).kind == "RandomForestClassifier"


def test_a_skops_file_may_not_bring_its_own_functions(tmp_path):
    skops.io.dump(make_pipeline(FunctionTransformer(json.dumps), forest()), tmp_path / "model.skops")
    with pytest.raises(bw.ModelError, match=r"json\.dumps"):
        bw.load_model(tmp_path / "model.skops")


def test_a_skops_file_needs_trust_only_for_types_that_are_not_known(tmp_path):
    X, y = numeric_data(0)
    for last in (xgb(), lgbm()):
        skops.io.dump(make_pipeline(StandardScaler(), last).fit(X, y), tmp_path / "model.skops")
        assert bw.load_model(tmp_path / "model.skops").kind == f"Pipeline of {type(last).__name__}"
    model = make_pipeline(StandardScaler(), xgb()).fit(X, y)
    model.note = numeric_data
    skops.io.dump(model, tmp_path / "model.skops")
    with pytest.raises(bw.ModelError, match="--trust-pickle"):
        bw.load_model(tmp_path / "model.skops")
    loaded = bw.load_model(tmp_path / "model.skops", trust_pickle=True)
    assert (bw.verify(loaded, X, epsilon=0).predictions == model.predict(X)).all()


@pytest.mark.parametrize("model", [forest(), xgb(), lgbm(), catboost(), make_pipeline(forest())])
def test_an_unfitted_model_is_refused(model):
    with pytest.raises(bw.ModelError, match="not fitted"):
        bw.load_model(model)


@pytest.mark.parametrize("family", ["xgboost", "lightgbm"])
@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_booster_gives_its_wrappers_verdicts(family, n_classes):
    X, y = numeric_data(0, n_classes, gaps=True)
    model = FAMILIES[family][0]().fit(X, y)
    booster = model.get_booster() if family == "xgboost" else model.booster_
    assert_matches_brute_force(
        model, *awkward_boxes(model, X[:20], np.random.default_rng(0)), ["box"], model=booster
    )


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_dump_needs_what_it_does_not_store(n_classes, tmp_path):
    X, y = numeric_data(0, n_classes, gaps=True)
    model, path = xgb(base_score=0.3).fit(X, y), tmp_path / "dump.json"
    model.get_booster().dump_model(path, dump_format="json")
    with pytest.raises(bw.ModelError, match="--base-score and --classes"):
        bw.load_model(path)
    dump = bw.load_model(path, base_score=0.3, n_classes=n_classes, plain_trees=True)
    assert_matches_brute_force(
        model, *awkward_boxes(model, X[:20], np.random.default_rng(0)), ["box"], model=dump
    )
    wider = bw.verify(dump, np.pad(X, ((0, 0), (0, 2))), epsilon=0.5)
    assert (wider.verdicts == bw.verify(model, X, epsilon=0.5).verdicts).all()


def test_city_hash_is_catboosts(tmp_path):
    names = ["".join(chr(97 + (7 * i + size) % 26) for i in range(size)) for size in range(200)] + ["naïve"]
    pool = Pool(pd.DataFrame({"name": names}), [0, 1] * 100 + [0], cat_features=["name"])
    catboost(one_hot_max_size=255).fit(pool).save_model(
        str(tmp_path / "model.json"), format="json", pool=pool
    )
    hashes = json.loads((tmp_path / "model.json").read_bytes())["features_info"]["cat_features_hash"]
    assert {e["value"]: e["hash"] for e in hashes} == {name: hash_of(name) for name in names}


def test_catboost_categories_come_from_the_table(tmp_path):
    frame, labels = people(gaps=False)
    model = catboost(cat_features=["job", "zone"], one_hot_max_size=9, iterations=20).fit(frame, labels)
    model.save_model(str(tmp_path / "model.json"), format="json")
    loaded = bw.load_model(tmp_path / "model.json")
    expected = bw.verify(model, frame, epsilon=0, free=["job"]).verdicts
    assert (bw.verify(loaded, frame, epsilon=0, free=["job"]).verdicts == expected).all()
    with pytest.raises(bw.InputError, match="like="):
        bw.verify(loaded, frame[:1], epsilon=0, free=["job"])
    assert (
        bw.verify(bw.load_model(loaded, like=frame), frame[:1], epsilon=0, free=["job"]).verdicts
        == expected[0]
    )


@pytest.mark.parametrize("labels", [["no", "yes"], [False, True], [7, -3], [0.5, 2.0]])
@pytest.mark.parametrize("make", [forest, lgbm, catboost])
def test_labels_are_the_models_own(make, labels):
    X, y = numeric_data(0)
    labels = [label * 2 if isinstance(label, float) else label for label in labels]
    y = np.array(labels)[y]
    result = bw.verify(make().fit(X, y), X, y, epsilon=1)
    flipped = result.verdicts == "violated"
    assert set(result.counterexample_labels[flipped]) == set(labels)
    assert (result.counterexample_labels[flipped] != y[flipped]).all()


def test_a_loaded_model_can_be_sent_to_another_process():
    X, y = numeric_data(0, gaps=True)
    model = bw.load_model(FAMILIES["imputer"][0]().fit(X, y))
    copy = pickle.loads(pickle.dumps(model))
    assert (bw.verify(copy, X, epsilon=0.5).verdicts == bw.verify(model, X, epsilon=0.5).verdicts).all()
