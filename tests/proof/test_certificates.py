"""Certificates cover what was verified, and the checker accepts nothing that brute force refutes."""

import ast
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import joblib
import numpy as np
import pytest
from distributed import Client
from oracle import grid
from sklearn.datasets import load_iris
from sklearn.ensemble import RandomForestRegressor
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from soundness.test_choices import TOWNS, fitted
from xgboost import XGBRegressor
from zoo import (
    FAMILIES,
    TABLE_MODELS,
    committee,
    forest,
    hand_made,
    hard_case,
    lgbm,
    numeric_data,
    people,
    xgb,
)

import boxwood as bw
from boxwood.proof import checker

COMMITTEES = {"calibrated pipelines", "members that encode differently"}
pytestmark = pytest.mark.filterwarnings("error:.*has no proof")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "proof.zip"


def assert_covered(path, model, holds):
    found = bw.check_certificate(path, model)
    assert found.valid and not found.uncovered, found
    assert found.rows.tolist() == np.flatnonzero(holds).tolist()
    return found


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", FAMILIES)
def test_every_family(name, path):
    make, gaps, classes = FAMILIES[name][:3]
    X, y = numeric_data(0, 3 if classes else 2, gaps)
    model = bw.load_model(make().fit(X, y))
    if not getattr(model.scoring.rule, "adds_up", True):
        with pytest.raises(bw.InputError, match="leaves add up"):
            bw.verify(model, X, epsilon=0.7, certificate=path)
        return
    try:
        result = bw.verify(model, X[:25], epsilon=0.7, certificate=path)
    except bw.InputError:  # a column has to stay fixed
        result = bw.verify(model, X[:25], epsilon={2: 0.7}, certificate=path)
    assert_covered(path, model, result.verdicts == "verified")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", sorted(TABLE_MODELS.keys() - COMMITTEES))
@pytest.mark.parametrize("free", [["job", "zone", "owner"], {"job": ["clerk", "smith"]}])
def test_categories(name, free, path):
    make, dtypes = TABLE_MODELS[name]
    frame, labels = people(gaps="catboost" not in name)
    estimator = make().fit(frame := frame.astype(dtypes), labels)
    result = bw.verify(
        estimator, frame[:40], epsilon={"age": 1}, integer=["age"], free=free, certificate=path
    )
    assert_covered(path, result.model, result.verdicts == "verified")
    assert bw.check_certificate(path, bw.load_model(estimator, like=frame[:40])).valid
    if name.startswith("one-hot"):  # its import does not depend on the table
        assert bw.check_certificate(path, estimator).valid


@pytest.mark.parametrize(
    "moves",
    [
        {"may_blank": ["pay", "job"], "may_fill": {"pay": (2, 4), "job": ["pilot"]}, "fixed": TOWNS},
        {"one_hot": [TOWNS], "step": {"age": 3}, "cost": {"west": 2}},
        {"free": {"job": ["cook", "nurse"]}, "cost": {"job": 1.5}, "integer": ["age"], "fixed": TOWNS},
    ],
)
@pytest.mark.parametrize("name", ["forest", "xgboost", "regressor"])
def test_gaps_dummies_steps_and_distances(name, moves, path):
    _, model, frame = fitted(name)
    options = {"within": "20%" if name == "regressor" else None, "certificate": path, **moves}
    result = bw.verify(model, frame[:60], epsilon=1, **options)
    assert_covered(path, model, result.verdicts == "verified")
    nearest = bw.minimal_adversarial(model, frame[:60], **options)
    assert_covered(path, model, nearest.lower > 0)


def test_a_distances_box_ends_just_inside_it(path):
    model = hand_made([(0, 2.0, -1.0, 1.0)])
    nearest = bw.minimal_adversarial(model, [[0.5]], certificate=path)
    (top,) = checker.read(path).boxes[0, 1]
    assert model.predict([[top]]) == 0 and top == pytest.approx(0.5 + nearest.lower[0], abs=1e-15)


def test_a_near_tie_is_settled_in_the_librarys_arithmetic(path):
    # In float32 the tiny leaves vanish, so the sum is 0 and the label holds. Exactly, it is positive.
    model = hand_made([1.0, (0, 0.5, 1e-9, 2e-9), (1, 0.5, 1e-9, -1.0), -1.0], n_features=2)
    assert bw.verify_boxes(model, [[0, 0]], [[1, 1]], [0], certificate=path).verdicts == "verified"
    assert_covered(path, model, [True])
    assert checker.TIE in checker.read(path).arrays["steps"]["kind"]


@pytest.mark.parametrize("options", [{"n_jobs": 2}, {"backend": "z3"}, {"cross_check": True}])
def test_however_the_rows_were_decided(options, path):
    X, y = numeric_data(1, 3)
    model = forest().fit(X, y)
    assert_covered(
        path, model, bw.verify(model, X, y, epsilon=0.6, certificate=path, **options).verdicts == "verified"
    )


def test_a_row_without_a_proof_is_named(path):
    class SaysNone:
        name, accepts = "trusting", staticmethod(bool)
        solve = staticmethod(lambda *_: bw.Answer(bw.Status.NONE))

    model, lower, upper = hard_case()
    with pytest.warns(match="no proof for the rows 0.*time limit"):
        bw.verify_boxes(model, lower, upper, backend=SaysNone(), timeout=0.2, certificate=path)
    found = bw.check_certificate(path)
    assert (
        found.uncovered == {0: "time limit"} and not len(found.rows) and "Row 0 has no proof" in repr(found)
    )
    # Nor does a backend's false proof get one.
    with pytest.warns(match="may go the other way"):
        bw.verify_boxes(
            hand_made([(0, 0.5, -1.0, 1.0)]), [[0]], [[0.9]], backend=SaysNone(), certificate=path
        )
    assert not len(bw.check_certificate(path).rows)


@pytest.mark.filterwarnings("ignore")
def test_a_query_that_it_cannot_cover_is_refused_before_the_run(path):
    X, y = numeric_data(0, 3)
    trees = forest().fit(X, y)
    for call, cause in [
        (lambda: bw.verify(trees, X, epsilon=1, norm=1, certificate=path), "covers boxes"),
        (lambda: bw.minimal_adversarial(trees, X, target=1, certificate=path), "no target"),
        (lambda: bw.verify(MLPClassifier(3).fit(X, y), X, epsilon=1, certificate=path), "covers trees"),
        (
            lambda: bw.verify(committee("soft", None).fit(X, y), X, epsilon=1, certificate=path),
            "covers trees",
        ),
    ]:
        with pytest.raises(bw.InputError, match=cause):
            call()
    path.write_text("my notes")
    with pytest.raises(bw.InputError, match="not a certificate"):
        bw.verify(trees, X, epsilon=1, certificate=path)
    assert path.read_text() == "my notes"


def test_another_model_is_noticed(path):
    X, y = numeric_data(0)
    model = forest().fit(X, y)
    bw.verify(model, X, epsilon=0.1, certificate=path)
    others = forest(random_state=1).fit(X, y), forest().fit(X, y + 1), bw.load_model(model, threshold=0.3)
    for found in (bw.check_certificate(path, other) for other in others):
        assert not found.valid and not len(found.rows) and "NOT VALID" in repr(found)


def mutations(random, header, arrays):
    """Each changes the arrays in place."""
    claims, steps, multipliers = arrays["claims"], arrays["steps"], arrays["multipliers"]

    def widen():
        boxes = arrays["boxes"].reshape(len(claims), 3, -1)
        boxes += random.choice([0, 0.3, 1], boxes.shape) * [[-1], [1], [0]]

    def relabel():
        claims["label"] = random.integers(len(header["model"]["classes"] or [0]), size=len(claims))
        claims["rise"] -= 0.5

    def change_leaves():
        some = random.random(len(arrays["values"])) < 0.2
        arrays["values"][some] = random.permutation(arrays["values"])[some]

    def drop_steps():
        owner = np.repeat(np.arange(len(claims)), claims["n_steps"])
        kept = random.random(len(steps)) < 0.7
        arrays["steps"], arrays["multipliers"] = (
            steps[kept],
            multipliers[np.repeat(kept, steps["n_multipliers"])],
        )
        claims["n_steps"] = np.bincount(owner[kept], minlength=len(claims))

    def change_steps():
        steps["kind"] = np.where(
            random.random(len(steps)) < 0.5, random.integers(4, size=len(steps)), steps["kind"]
        )
        steps["threshold"] += random.choice([0, 0.5, np.nan], len(steps))

    def change_multipliers():
        amounts = [-(2**34), -1, 2**33, 2**55, 2**62, 2**63 - 1, -(2**63)]
        some = random.random(len(multipliers)) < 0.3
        multipliers["amount"][some] = random.choice(amounts, some.sum())
        multipliers["side"] ^= random.random(len(multipliers)) < 0.1
        multipliers["is_own"] ^= random.random(len(multipliers)) < 0.3

    falsifying = [widen, relabel, change_leaves]
    return [
        falsifying[random.integers(3)],
        [drop_steps, change_steps, change_multipliers, list][random.integers(4)],
    ]


def holds(model, certificate, index):
    """By brute force on the model, with the certificate's leaves."""
    ensemble, claim = model.ensemble(), certificate.claims[index]
    points = ensemble.cells(grid(model, *certificate.boxes[index, :2]))
    original = ensemble.packed.values.copy()
    ensemble.packed.values[:] = certificate.trees.values
    sums = ensemble.sums(points)
    ensemble.packed.values[:] = original
    if model.classes is None:
        return (sums < claim["rise"]).all() and (-sums < claim["fall"]).all()
    return (model.labels_of(sums) == claim["label"]).all()


@pytest.mark.many_cases
@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (forest(n_estimators=12, min_samples_leaf=2), 3),
        (xgb(n_estimators=15), 2),
        (lgbm(n_estimators=12, zero_as_missing=True), 2),
        (RandomForestRegressor(8, random_state=0), 9),
        (XGBRegressor(n_estimators=10, max_depth=3), 9),
    ],
)
def test_no_mutation_makes_it_accept_a_false_claim(estimator, n_classes, path):
    X, y = numeric_data(2, n_classes, gaps=True, n_rows=200)
    model, random = bw.load_model(estimator.fit(X, y)), np.random.default_rng(0)
    bw.verify(model, X[:100], epsilon=0.6, within=2.5 if n_classes == 9 else None, certificate=path)
    sound, n_false = checker.read(path), 0
    assert sound.arrays["steps"]["n_multipliers"].any()
    for _ in range(25):
        arrays = {name: array.copy() for name, array in sound.arrays.items()}
        for mutate in mutations(random, sound.header, arrays):
            mutate()
        try:
            mutant = checker.Certificate(sound.header, arrays)
        except checker.RefusedError:
            continue
        false = [index for index in range(len(mutant.claims)) if not holds(model, mutant, index)]
        assert all(mutant.check(index) for index in false)
        faults = mutant.faults()
        assert all(faults[index] for index in false)
        n_false += len(false)
    assert n_false > 25


def rewritten(path, name, change):
    with zipfile.ZipFile(path) as archive:
        members = {member: archive.read(member) for member in archive.namelist()}
    members[name] = change(members[name])
    with zipfile.ZipFile(changed := path.with_name("changed.zip"), "w", zipfile.ZIP_DEFLATED) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return changed


def with_header(**changes):
    return lambda text: json.dumps(json.loads(text) | changes)


def with_a_cycle(content):
    nodes = np.frombuffer(content, checker.NODE).copy()
    nodes["left"][1] = 1
    return nodes.tobytes()


@pytest.mark.parametrize(
    ("name", "change", "cause"),
    [
        ("header.json", with_header(version=2), "newer checker"),
        ("header.json", with_header(columns=7), "damaged"),
        ("header.json", with_header(n_rows=0), "out of order"),
        ("header.json", lambda _: "[" * 100_000, "damaged"),
        (
            "header.json",
            with_header(scaling={"exponent": 20, "leaf_allowance": 0, "allowances": [0]}),
            "too small",
        ),
        (
            "header.json",
            with_header(scaling={"exponent": 60, "leaf_allowance": 0, "allowances": [0]}),
            "too large",
        ),
        ("nodes", with_a_cycle, "cycle"),
        ("nodes", lambda content: content[:-5], "damaged"),
        ("steps", lambda content: content[:-17], "steps are not"),
        ("values", lambda content: np.full(len(content) // 8, np.nan).tobytes(), "cannot be scaled"),
    ],
)
def test_a_damaged_file_is_refused(name, change, cause, path):
    X, y = numeric_data(0)
    bw.verify(xgb().fit(X, y), X, epsilon=0.1, certificate=path)
    assert bw.check_certificate(rewritten(path, name, bytes)).valid
    with pytest.raises(bw.InputError, match=cause):
        bw.check_certificate(rewritten(path, name, change))


def test_so_is_a_cut_or_oversized_one(path, monkeypatch):
    bw.verify(hand_made([(0, 2.0, -1.0, 1.0)]), [[0]], epsilon=1, certificate=path)
    with monkeypatch.context() as patch, pytest.raises(bw.InputError, match="more than the limit"):
        patch.setattr(checker, "MOST_BYTES", 100)
        bw.check_certificate(path)
    path.write_bytes(path.read_bytes()[:-30])
    with pytest.raises(bw.InputError, match="not a certificate"):
        bw.check_certificate(path)


def test_the_checker_is_short_and_runs_alone(path, tmp_path):
    source = Path(checker.__file__).read_text("utf-8")
    imports = [n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Import | ast.ImportFrom)]
    modules = {(getattr(n, "module", None) or n.names[0].name).partition(".")[0] for n in imports}
    assert len(source.splitlines()) <= 430 and modules - sys.stdlib_module_names == {"numpy"}
    _, model, frame = fitted("forest")
    bw.verify(model, frame[:30], epsilon={"age": 1}, free={"job": ["cook"]}, certificate=path)
    (script := tmp_path / "copy.py").write_text(source, "utf-8")
    row = bw.check_certificate(path).rows[0]
    printed = subprocess.check_output([sys.executable, script, path, str(row)], text=True)
    assert f"Row {row} keeps the label" in printed and "'cook'" in printed
    assert f"{frame.age[row] - 1.0} to {frame.age[row] + 1.0}" in printed


def test_the_commands_and_a_resumed_run(boxwood, tmp_path):
    X, y = numeric_data(0)
    for name, trees in {"model": 5, "other": 6}.items():
        xgb(n_estimators=trees).fit(X, y).save_model(tmp_path / f"{name}.json")
    np.save(tmp_path / "rows.npy", X)
    words = ["verify", "model.json", "rows.npy", "--epsilon", "0.3", "--out", "results.csv", "--json"]
    verified = json.loads(boxwood(*words).stdout)["summary"]["verified"]
    assert boxwood(*words, "--resume", "--certificate", "proof.zip").returncode == 1
    checked = boxwood("check", "proof.zip", "--model", "model.json", "--json")
    assert checked.returncode == 0 and len(json.loads(checked.stdout)["rows"]) == verified > 0
    assert boxwood("check", "proof.zip", "--model", "other.json").returncode == 1
    assert boxwood("check", "rows.npy").returncode == 2
    again = boxwood("attack", "model.json", "rows.npy", "--certificate", "proof.zip")
    assert again.returncode == 2 and "--overwrite" in again.stderr


def test_a_step_that_is_undefined_somewhere(path):
    X, y = numeric_data(0)
    model = make_pipeline(FunctionTransformer(np.log1p), xgb()).fit(X := np.abs(X) + 0.25, y)
    result = bw.verify(model, X, epsilon=[0.3, 0.1, 2], certificate=path)
    assert len(assert_covered(path, model, result.verdicts == "verified").rows)


def test_on_dask(path):
    X, y = numeric_data(1, 3)
    model = forest().fit(X, y)
    with Client(processes=False, n_workers=1, dashboard_address=None), joblib.parallel_config(backend="dask"):
        assert_covered(path, model, bw.verify(model, X, epsilon=0.6, certificate=path).verdicts == "verified")


def test_a_certificate_of_version_1_still_holds():
    found = bw.check_certificate(Path(__file__).with_name("version_1.zip"))
    assert found.valid and len(found.rows) > 3


def test_a_distance_in_shares(path):
    X, y = load_iris(return_X_y=True)
    model = forest().fit(X, y)
    assert_covered(path, model, bw.minimal_adversarial(model, X, epsilon="30%", certificate=path).lower > 0)


def with_boxes(change):
    def changed(content):
        change(boxes := np.frombuffer(content).copy().reshape(1, 3, -1))
        return boxes.tobytes()

    return changed


def test_what_derived_columns_rest_on_cannot_be_changed(path):
    make, dtypes = TABLE_MODELS["catboost statistics"]
    frame, labels = people(gaps=False)
    model = bw.load_model(make().fit(frame.astype(dtypes), labels), like=frame)
    result = bw.verify(model, frame[:1], epsilon=0, certificate=path)
    assert_covered(path, result.model, [True])
    widened = rewritten(path, "boxes", with_boxes(lambda box: box[0, :2, 1].put([0, 1], [1, 5])))
    assert "take to be fixed" in bw.check_certificate(widened).failures[0]
    others = (with_boxes(lambda box, job=job: box[0, :, 1].fill(job)) for job in range(1, 7))
    found = [bw.check_certificate(rewritten(path, "boxes", o), result.model).mismatch for o in others]
    assert "derived columns" in found[:-1] and found[-1] == "derived columns"


def test_a_box_without_an_allowed_value_proves_nothing(path):
    bw.verify(hand_made([(0, 0.3, -1.0, 1.0)]), [[0.5]], epsilon=0.1, certificate=path)
    column = {"name": None, "whole": True, "step": None, "intervals": [[0.5, 0.5]]}
    emptied = rewritten(path, "header.json", with_header(columns=[column]))
    assert not bw.check_certificate(
        rewritten(emptied, "boxes", with_boxes(lambda box: box.put([0, 1], [0, 1])))
    ).valid


def test_a_switch_must_be_on_one_of_the_models_columns(path):
    model = hand_made([(0, 0.3, -1.0, 1.0)], n_features=2)
    bw.verify(model, [[0.5, 0]], epsilon=0.1, may_blank=[1], certificate=path)
    stated = checker.read(path).model
    assert_covered(path, model, [True])
    stated["recoding"]["switched"] = [-2]
    stated["columns"][2:] = [["column 0 is replaced", ["no", "yes"]], ["what replaces column 0", None]]
    assert bw.check_certificate(rewritten(path, "header.json", with_header(model=stated)), model).mismatch
