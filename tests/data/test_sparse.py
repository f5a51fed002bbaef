import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from sklearn.tree import DecisionTreeClassifier
from xgboost import XGBClassifier

import boxwood as bw

RANDOM = np.random.default_rng(0)
DENSE = RANDOM.integers(1, 6, (120, 9)) * (RANDOM.random((120, 9)) < 0.5) * 1.0
LABELS = DENSE[:, 0] % 2 + DENSE[:, 1] / 4 + DENSE[:, 8] / 4 > 1
ROWS = sparse.csc_array(DENSE)
ROWS.data[::7] = 0  # a zero that is stored is no gap
DENSE = ROWS.toarray()


def with_gaps(rows):
    entries, dense = rows.tocoo(), np.full(rows.shape, np.nan)
    dense[entries.coords] = entries.data
    return dense


def tree():
    return DecisionTreeClassifier(max_depth=4, random_state=0).fit(DENSE, LABELS)


def lightgbm():
    model = LGBMClassifier(
        n_estimators=4, min_child_samples=3, min_data_per_group=3, cat_smooth=1, verbose=-1
    )
    return model.fit(DENSE, LABELS, categorical_feature=[0])


def xgboost():
    return XGBClassifier(n_estimators=4, max_depth=3).fit(ROWS.tocsr(), LABELS)


def peak_bytes(function):
    tracemalloc.start()
    try:
        function()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr("boxwood.data.tables._VALUES_AT_A_TIME", 300)


@pytest.mark.parametrize("make", [tree, lightgbm, xgboost])
def test_sparse_rows_give_the_results_of_dense_ones(make, small_parts):
    def answers(rows):
        results = (
            verdicts := bw.verify(model, rows, epsilon=0.8, scale="range", clip=(0, 5)),
            distances := bw.minimal_adversarial(model, rows[:40], integer=[1]),
            ranges := bw.score_ranges(model, rows[:40], epsilon=1),
            reasons := bw.sufficient_reasons(model, rows[:10], domain=rows),
        )
        assert verdicts.summary().violated > 0
        arrays = verdicts.counterexamples, distances.examples, ranges.lowest_inputs(1), reasons.witnesses(3)
        return [
            *(result.to_frame().drop(columns="seconds") for result in results),
            *map(pd.DataFrame, (*arrays, reasons.kept, verdicts.held_by_gaps)),
            pickle.loads(pickle.dumps(verdicts)).changes(),
        ]

    model, dense = bw.load_model(make()), with_gaps(ROWS) if make is xgboost else DENSE
    for ours, expected in zip(answers(ROWS), answers(dense), strict=True):
        pd.testing.assert_frame_equal(ours, expected, check_exact=True)


@pytest.mark.parametrize("contain", [sparse.coo_array, np.asarray])
def test_an_error_names_the_value_even_if_it_is_left_out(contain, small_parts):
    rows, model = np.ones((100, 9)), tree()
    rows[70, 4], rows[90, 2] = 0, 1.5
    for options, where in [({"clip": (1, 2)}, "70, column 4"), ({"integer": [2]}, "90, column 2")]:
        with pytest.raises(bw.InputError, match=f"row {where}"):
            bw.verify(model, contain(rows), epsilon=1, **options)
    with pytest.raises(bw.InputError, match="row 70, column 4: the lower bound is above"):
        bw.verify_boxes(model, contain(np.ones((100, 9))), contain(rows))


def test_only_dense_attributes_have_a_size_limit(monkeypatch):
    result = bw.verify(tree(), ROWS, epsilon=1)
    monkeypatch.setattr("boxwood.data.sparse_rows.MAX_DENSE_VALUES", 100)
    with pytest.raises(bw.InputError, match=r"changes\(\) or example\(row\)"):
        _ = result.counterexamples
    change = result.changes([row := int(np.argmax(result.verdicts == "violated"))]).iloc[0]
    assert result.example(row)[change.column] == change.to


def test_examples_outlast_a_change_to_the_users_array():
    rows, model = DENSE.copy(), tree()
    result, expected = (bw.verify(model, own, epsilon=1) for own in (rows, DENSE))
    rows[:] = 9
    np.testing.assert_array_equal(result.counterexamples, expected.counterexamples)


def test_sparse_rows_are_never_all_dense(boxwood, monkeypatch):
    monkeypatch.setattr("boxwood.data.tables._VALUES_AT_A_TIME", 1 << 16)
    monkeypatch.setattr("boxwood.run.runner._BLOCK_ENTRIES", 1 << 16)
    rows = sparse.random_array((4000, 1000), density=0.004, format="csr", rng=0)
    labels = (rows[:, :5].sum(axis=1) > 0).astype(int)
    XGBClassifier(n_estimators=2, max_depth=2).fit(rows, labels).save_model("model.json")
    dump_svmlight_file(rows, labels, "rows.libsvm")
    model = bw.load_model(DecisionTreeClassifier(max_depth=2).fit(rows, labels))
    words = "verify model.json rows.libsvm --absent missing --epsilon 1 --out results.csv --overwrite"

    def read(rows):
        result = bw.verify(model, rows, epsilon=1, clip=(0, 1))
        assert len(result.changes()) and repr(result) and len(result.column_counts())

    read(rows[:5])  # so that no import is counted
    assert peak_bytes(lambda: read(rows)) < 16e6  # half of the dense rows
    assert peak_bytes(lambda: boxwood(*words.split())) < 16e6
    with open("results.csv") as file:
        assert sum(1 for _ in file) == 4001


def test_reasons_are_the_same_in_small_groups(monkeypatch):
    model = bw.load_model(tree())
    expected = bw.sufficient_reasons(model, ROWS[:12])
    monkeypatch.setattr("boxwood.tasks.reasons.job._VALUES_IN_STEP", 100)
    monkeypatch.setattr("boxwood.tasks.reasons.job._VALUES_REPLAYED", 100)
    result = bw.sufficient_reasons(model, ROWS[:12])
    for row in range(12):
        np.testing.assert_array_equal(result.witnesses(row), expected.witnesses(row))


def test_ranges_hold_the_inputs_of_few_rows_at_a_time(monkeypatch):
    monkeypatch.setattr("boxwood.run.runner._REPLAYED_ENTRIES", 1 << 16)
    rows = np.random.default_rng(0).random((40, 1000))
    model = bw.load_model(DecisionTreeClassifier(max_depth=2).fit(rows, np.arange(40) % 20))
    bw.score_ranges(model, rows[:1], epsilon=0.01)
    assert peak_bytes(lambda: bw.score_ranges(model, rows, epsilon=0.01)) < 6e6  # all the inputs are 13 MB
