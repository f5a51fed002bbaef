"""XGBoost's files, as each release wrote and read them. The expected values were seen in those releases."""

import json

import numpy as np
import pytest
from zoo import xgboost_document

import boxwood as bw
from boxwood.importers.xgboost.categories import read_columns

STUMP = (0, 0.5, -1.0, 1.0)


@pytest.fixture
def load(tmp_path):
    def load(document, release=(3, 2, 0), settings=None, **options):
        document["version"] = release
        if settings is not None:
            document["learner"]["attributes"]["scikit_learn"] = json.dumps(settings)
        if release < (1, 6):
            del trees_of(document)["gbtree_model_param"]["num_parallel_tree"]
        if release < (2,):
            del trees_of(document)["iteration_indptr"]
        (tmp_path / "model.json").write_text(json.dumps(document))
        return bw.load_model(tmp_path / "model.json", **options)

    return load


def trees_of(document):
    return document["learner"]["gradient_booster"]["model"]


def label(model, value):
    return bw.verify(model, [[value]], epsilon=0).predictions[0]


def by_category(codes):
    document = xgboost_document([STUMP])
    trees_of(document)["trees"][0].update(
        split_type=[1, 0, 0],
        categories=codes,
        categories_nodes=[0],
        categories_segments=[0],
        categories_sizes=[len(codes)],
    )
    return document


@pytest.mark.parametrize("labels", [[1, 2], ["no", "yes"]])
def test_an_old_wrappers_labels_are_its_own(load, labels):
    model = load(xgboost_document([STUMP]), (1, 5, 2), {"missing": np.nan, "_le": {"classes_": labels}})
    assert [label(model, 0), label(model, 1)] == labels


def test_an_old_wrappers_missing_is_read(load):
    assert label(load(xgboost_document([STUMP]), (1, 7, 6), {"missing": -999}), -999) == 1
    assert label(load(xgboost_document([STUMP]), (1, 7, 6), {}, missing=-999), -999) == 1
    with pytest.raises(bw.ModelError, match="holds missing=-999"):
        load(xgboost_document([STUMP]), (1, 7, 6), {"missing": -999}, missing=0)
    with pytest.raises(bw.ModelError, match="--missing"):
        load(xgboost_document([STUMP]), (1, 7, 6), {})


def test_minus_infinity_cannot_stand_for_a_gap(load):
    with pytest.raises(bw.ModelError, match="missing=-inf is not supported"):
        load(xgboost_document([STUMP]), missing=-np.inf)


def test_an_old_wrapper_stops_after_a_whole_round_of_parallel_trees(load):
    document = xgboost_document([-1.0, 2.0, -5.0, -5.0])
    document["learner"]["attributes"] = {"best_iteration": "0", "best_ntree_limit": "2"}
    assert label(load(document, (1, 5, 2), {"missing": np.nan}), 0) == 1


@pytest.mark.parametrize(("release", "expected"), [((2, 1, 4), 0), ((3, 1, 3), 0), ((3, 2, 0), 1)])
def test_only_recent_releases_clamp_the_base_score(load, release, expected):
    assert label(load(xgboost_document([16.0], base_score=1e-8), release), 0) == expected


@pytest.mark.parametrize(("release", "expected"), [((1, 2, 1), 1), ((1, 3, 3), 0)])
def test_early_releases_add_the_base_last(load, release, expected):
    document = xgboost_document([2.0**30, -(2.0**30)], objective="binary:hinge")
    assert label(load(document, release), 0) == expected


def test_what_old_releases_meant_otherwise_is_refused(load):
    with pytest.raises(bw.ModelError, match="logitraw from XGBoost before"):
        load(xgboost_document([STUMP], objective="binary:logitraw"), (1, 2, 1))
    with pytest.raises(bw.ModelError, match="categorical splits from XGBoost before"):
        load(by_category([2]), (1, 6, 2))


def test_codes_are_not_all_of_trainings(load):
    (column,) = load(by_category([2])).columns
    assert (column.categories, column.stores_categories, column.gap_is_category) == (
        (0, 1, 2, 3),
        False,
        None,
    )


@pytest.mark.parametrize(
    ("kind", "stored", "expected"), [(11, ">i2", -1), (12, ">i2", 2**16 - 1), (14, ">i4", 2**32 - 1)]
)
def test_unsigned_categories_are_read_unsigned(kind, stored, expected):
    document = by_category([1])
    trees_of(document)["cats"] = {"enc": [{"type": kind, "values": np.array([1, -1], dtype=stored)}]}
    assert read_columns(document, trees_of(document))[0].categories == (1, expected)


@pytest.mark.parametrize(
    ("document", "what"),
    [
        (xgboost_document([STUMP], n_features=5_000_000), "columns"),
        (xgboost_document([STUMP], objective="multi:softprob", n_classes=2**31 - 1), "classes"),
        (by_category([2**24 - 1]), "category codes"),
    ],
)
def test_a_huge_claim_is_refused(load, document, what):
    with pytest.raises(bw.ModelError, match=f"{what}; it must have from 1 to"):
        load(document)


def test_trees_out_of_order_are_refused(load):
    document = xgboost_document([1.0, 2.0, 3.0], objective="multi:softprob", n_classes=3)
    trees_of(document)["trees"].reverse()
    with pytest.raises(bw.ModelError, match="out of order"):
        load(document)


def test_an_error_stays_short_whatever_the_file_holds(load, tmp_path):
    with pytest.raises(bw.ModelError, match="is not supported") as long_name:
        load(xgboost_document([STUMP], objective="x" * 400_000))
    (tmp_path / "garbled.json").write_bytes(b'{"learner": "' + b"x" * 400_000 + b'\xff"}')
    with pytest.raises(bw.ModelError, match="damaged") as garbled:
        bw.load_model(tmp_path / "garbled.json")
    assert max(len(str(long_name.value)), len(str(garbled.value))) <= 800
