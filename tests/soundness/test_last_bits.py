"""A file does not say which platform runs it, so a verdict holds for either last bit of `logf` and `expf`."""

import json
import math
import zipfile

import numpy as np
import pytest
import xgboost
from catboost import CatBoostClassifier

import boxwood as bw

F = np.float32
X = np.array([[0.0], [1.0]])
SHARE = F(0.03)
LOGIT = -math.log(1 / SHARE - 1)


def floats_around(exact):
    nearest = F(exact)
    return nearest, np.nextafter(nearest, F(math.copysign(math.inf, exact - float(nearest))))


def stump(tmp_path, leaves, objective="binary:logistic", base_score=SHARE):
    """A file whose one tree sends 0 to the first leaf and 1 to the second."""
    settings = {"objective": objective, "base_score": float(base_score), "min_child_weight": 0, "nthread": 1}
    booster = xgboost.train(settings, xgboost.DMatrix(X, [0, 2 * base_score]), 1)
    document = json.loads(booster.save_raw("json"))
    tree = document["learner"]["gradient_booster"]["model"]["trees"][0]
    assert len(tree["split_conditions"]) == 3
    tree["split_conditions"] = [0.5, *map(float, leaves)]
    (path := tmp_path / "model.json").write_text(json.dumps(document))
    return path


@pytest.mark.parametrize("objective", ["binary:logistic", "reg:logistic", "count:poisson", "reg:gamma"])
def test_an_object_has_the_librarys_own_base(objective):
    scores = np.arange(1, 1000, dtype=F) / F(1000)
    arguments = 1 / scores - 1 if "logistic" in objective else scores
    exact = np.log(arguments.astype(np.float64))
    off_by = np.abs(exact - exact.astype(F)) / np.abs(np.spacing(exact.astype(F)).astype(np.float64) + 1e-300)
    for score in [F(0.491), *scores[np.argsort(off_by)[-8:]]]:  # those that are hardest to round
        settings = {"objective": objective, "base_score": float(score), "nthread": 1}
        bw.load_model(xgboost.train(settings, xgboost.DMatrix(X, [0.01, 1]), 1))


def test_a_label_that_hangs_on_the_base_is_unproven(tmp_path):
    seen = set()
    for step in range(-3, 4):
        leaf = F(-LOGIT) + step * np.spacing(F(LOGIT))
        flips = {bool(base + leaf > 0) for base in floats_around(LOGIT)}  # an ulp here is far from a tie
        expected = "unproven" if len(flips) == 2 else "violated" if True in flips else "verified"
        seen.add(expected)
        model = bw.load_model(stump(tmp_path, [0, leaf]))
        result = bw.verify(model, X[:1], epsilon=1)
        assert result.verdicts[0] == expected
        assert ("last bit" in result.reasons[0]) == (expected == "unproven")
        assert bw.verify_invariance(model, [0], domain=X).verdict == expected
        nearest = bw.minimal_adversarial(model, X[:1])
        assert ("last bit" in nearest.reasons[0]) == (expected == "unproven")
        reason = bw.sufficient_reasons(model, X[:1], domain=X)
        assert ("last bit" in reason.reasons[0]) == (expected == "unproven")
        if expected == "unproven":  # the row itself, under either label
            assert bw.verify(model, X[[1, 1]], [0, 1], epsilon=0.1).verdicts.tolist() == ["unproven"] * 2
    assert len(seen) == 3


def test_an_exact_base_leaves_only_the_doubt_about_exp(tmp_path):
    for leaf, expected in ((0, "verified"), (4e-8, "verified"), (9e-8, "unproven"), (2e-7, "violated")):
        path = stump(tmp_path, [-1, leaf], base_score=0.5)
        assert bw.verify(path, X[:1], epsilon=1).verdicts[0] == expected


def test_a_dump_has_the_same_doubt(tmp_path):
    booster = xgboost.Booster(model_file=stump(tmp_path, [0, -min(floats_around(LOGIT))]))
    (path := tmp_path / "dump.json").write_text(json.dumps(booster.get_dump(dump_format="json")))
    dump = bw.load_model(path, base_score=float(SHARE), n_classes=2, plain_trees=True)
    assert bw.verify(dump, X[:1], epsilon=1).verdicts[0] == "unproven"
    assert bw.verify(booster, X[:1], epsilon=1).verdicts[0] != "unproven"


def test_ranges_and_predictions_allow_for_either_base(tmp_path):
    ranges = bw.score_ranges(stump(tmp_path, [0.25, 1]), X[:1], epsilon=1)
    bases = floats_around(LOGIT)
    assert (ranges.lower[0, 1], ranges.upper[0, 1]) == (min(bases) + F(0.25), max(bases) + F(1))
    counts = bw.load_model(stump(tmp_path, [0, 1], "count:poisson", 7))
    rise = 7 * (math.e - 1)
    for within, expected in ((rise * 0.9999, "violated"), (rise, "unproven"), (rise * 1.0001, "verified")):
        assert bw.verify(counts, X[:1], epsilon=1, within=within).verdicts[0] == expected
    assert bw.verify(counts, X[:1], epsilon=0.1, within=0).verdicts[0] == "verified"
    assert bw.verify_agreement(counts, counts, domain=X, within=0).verdict == "verified"


def test_a_certificate_covers_either_base(tmp_path):
    path, proof = stump(tmp_path, [0, -max(floats_around(LOGIT))]), tmp_path / "proof.zip"
    booster = xgboost.Booster(model_file=path)
    for source in (booster, path):
        proof.unlink(missing_ok=True)
        bw.verify(source, X[:1], epsilon=1, certificate=proof)
        for model in (booster, path):
            assert bw.check_certificate(proof, model).rows.tolist() == [0]
    with zipfile.ZipFile(proof) as archive, zipfile.ZipFile(tmp_path / "higher.zip", "w") as higher:
        for name in archive.namelist():
            content = archive.read(name)
            if name == "header.json":
                header = json.loads(content)
                header["model"]["other_base"][0] += 1
                content = json.dumps(header)
            higher.writestr(name, content)
    with pytest.raises(bw.InputError, match="other base"):
        bw.check_certificate(tmp_path / "higher.zip")


def test_darts_wrapper_works_either_base_into_its_leaves(tmp_path):
    rows = np.random.default_rng(0).normal(size=(200, 2))
    fitted = xgboost.XGBClassifier(n_estimators=4, booster="dart", n_jobs=1).fit(rows, rows[:, 0] > 1)
    fitted.save_model(path := tmp_path / "model.json")
    ranges, margins = bw.score_ranges(path, rows, epsilon=1e-9), fitted.predict(rows, output_margin=True)
    assert ((ranges.lower[:, 1] <= margins) & (margins <= ranges.upper[:, 1])).all()
    assert bw.verify_agreement(path, fitted, domain=rows).verdict == "verified"


def test_catboosts_threshold_is_a_log_too(tmp_path):
    fitted = CatBoostClassifier(1, depth=1, verbose=0, thread_count=1, allow_writing_files=False)
    fitted.fit(X, [0, 1]).set_probability_threshold(0.7)
    fitted.save_model(str(path := tmp_path / "model.json"), format="json")
    document, cut = json.loads(path.read_text()), -math.log(1 / 0.7 - 1)
    for leaf, expected in ((cut - 1e-15, "verified"), (cut, "unproven"), (cut + 1e-15, "violated")):
        document["oblivious_trees"][0]["leaf_values"] = [0, leaf]
        path.write_text(json.dumps(document))
        assert bw.verify(path, X[:1], epsilon=1).verdicts[0] == expected
