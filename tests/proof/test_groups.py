"""Claims that are checked together fare as each does alone."""

import numpy as np
import pytest
from xgboost import XGBRegressor
from zoo import lgbm, numeric_data, xgb

import boxwood as bw
from boxwood.proof import checker


@pytest.mark.parametrize(
    ("estimator", "n_classes"),
    [
        (xgb(n_estimators=15), 3),
        (lgbm(n_estimators=12, zero_as_missing=True), 2),
        (XGBRegressor(n_estimators=10, max_depth=3), 9),
    ],
)
def test_one_false_claim_fails_among_true_ones(estimator, n_classes, tmp_path):
    X, y = numeric_data(2, n_classes, gaps=True, n_rows=200)
    path = tmp_path / "proof.zip"
    bw.verify(estimator.fit(X, y), X, epsilon=0.6, within=2.5 if n_classes == 9 else None, certificate=path)
    sound, groups = checker.read(path), []
    assert not any(sound.faults(groups.append))
    together = max(map(len, groups))
    assert together > 5 and sum(map(len, groups)) == len(sound.claims)

    n_failed = 0
    for index in np.random.default_rng(0).choice(len(sound.claims), 6, replace=False):
        boxes = sound.boxes.copy()
        boxes[index, :2] += [[-100], [100]]
        widened = checker.Certificate(sound.header, sound.arrays | {"boxes": boxes.ravel()})
        expected = [widened.check(index) if other == index else "" for other in range(len(boxes))]
        assert widened.faults() == expected
        n_failed += any(expected)
    assert n_failed > 3


def test_true_claims_with_multipliers_hold_together(tmp_path):
    X, y = numeric_data(2, gaps=True, n_rows=200)
    bw.verify(xgb(n_estimators=15).fit(X, y), X, epsilon=0.6, certificate=tmp_path / "proof.zip")
    sound = checker.read(tmp_path / "proof.zip")
    first = sound.arrays["steps"][sound.first_step[:-1]]
    alike = np.flatnonzero((first["kind"] == checker.BOUND) & (sound.claims["label"] == 0))
    assert np.count_nonzero(first["n_multipliers"][alike]) > 1
    assert sound.check(*alike) == ""
