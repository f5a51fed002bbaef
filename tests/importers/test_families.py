"""Every model family against brute force."""

import numpy as np
import pytest
from oracle import assert_matches_brute_force, awkward_boxes, box_and_a_solver, candidates, table_grid
from zoo import FAMILIES, TABLE_MODELS, numeric_data, people

import boxwood as bw

CASES = [
    (name, n_classes)
    for name, (_, _, multiclass) in FAMILIES.items()
    for n_classes in {True: (2, 3), False: (2,), "only": (3,)}[multiclass]
]


@pytest.mark.many_cases
@pytest.mark.parametrize(("name", "n_classes"), CASES)
def test_numeric_models_agree_with_brute_force(name, n_classes):
    make, gaps, _ = FAMILIES[name]
    seen = set()
    for seed, backends in enumerate([box_and_a_solver(name, n_classes), ["box"], ["box"]]):
        X, y = numeric_data(seed, n_classes, gaps and seed != 1)
        estimator = make().fit(X, y)
        rows = numeric_data(seed + 10, gaps=gaps, n_rows=12)[0]
        seen.update(
            assert_matches_brute_force(
                estimator, *awkward_boxes(estimator, rows, np.random.default_rng(seed)), backends
            )
        )
    assert seen == {"verified", "violated"}


@pytest.mark.many_cases
@pytest.mark.parametrize("name", TABLE_MODELS)
@pytest.mark.parametrize("free", [[], ["job"], ["job", "zone", "owner"]], ids=len)
def test_table_models_agree_with_brute_force(name, free):
    make, dtypes = TABLE_MODELS[name]
    frame, labels = people(gaps="catboost" not in name)
    frame = frame.astype(dtypes)
    estimator = make().fit(frame, labels)
    model, rows = bw.load_model(estimator, like=frame), frame[:40]
    knows_gap = not name.startswith(("imputed", "catboost"))
    predicted, expected = np.ravel(estimator.predict(rows)), []
    for index in range(len(rows)):
        row = rows.iloc[[index]]
        age, pay = row.age.item(), row.pay.item()
        choices = {"age": range(age - 1, age + 2), "pay": candidates(model, 2, pay - 0.5, pay + 0.5)}
        choices |= {column: [*frame[column].dropna().unique(), row[column].item()] for column in free}
        if "job" in free and knows_gap:
            choices["job"].append(np.nan)
        expected.append(
            "verified"
            if (np.ravel(estimator.predict(table_grid(row, choices))) == predicted[index]).all()
            else "violated"
        )
    assert len(set(expected)) == 2

    for backend in box_and_a_solver(name, free):
        if backend != "box":  # the solvers are slower, and get a few rows of each verdict
            few = np.unique([np.flatnonzero(np.equal(expected, each))[[0, -1]] for each in set(expected)])
            rows, predicted, expected = rows.iloc[few], predicted[few], [expected[row] for row in few]
        result = bw.verify(
            model, rows, epsilon={"age": 1.5, "pay": 0.5}, integer=["age"], free=free, backend=backend
        )
        assert result.verdicts.tolist() == expected, backend
        violated = result.verdicts == "violated"
        examples = result.counterexamples[violated]
        assert (np.ravel(estimator.predict(examples)) != predicted[violated]).all()
        assert set(result.changes()["column"]) <= {"age", "pay", *free}
        assert ((examples.age - rows.age[violated]).isin([-1, 0, 1])).all()
