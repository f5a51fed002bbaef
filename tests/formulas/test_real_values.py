"""On real values, verdicts are those of exact rational arithmetic, also where thresholds touch."""

import itertools
import random
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from lightgbm import LGBMClassifier
from sklearn.ensemble import HistGradientBoostingClassifier

import boxwood as bw

GRID = pd.DataFrame(itertools.product(np.arange(1.0, 9), repeat=2), columns=["a", "b"])


def with_columns(rows):
    """On the grid, most thresholds are halves, so their lines meet each other in the boxes' corners."""
    return rows.assign(total=rows.a + rows.b, ratio=(rows.a / rows.b))


def exact_cells(thresholds, low, high):
    """Return a point in each part into which the thresholds' lines cut the box, and whether it has an area.

    Lines meet only at finitely many values of `a`. At and between those, the same goes for `b`.
    """
    on_a, on_b, on_total, on_ratio = thresholds
    lines = (
        [(0, b) for b in (*on_b, low[1], high[1])]
        + [(-1, t) for t in on_total]
        + [(1 / r, 0) for r in on_ratio]
    )
    crossings = {(c2 - c1) / (s1 - s2) for (s1, c1), (s2, c2) in itertools.combinations(lines, 2) if s1 != s2}

    def along(cuts, first, last):
        cuts = sorted({first, last, *(cut for cut in cuts if first < cut < last)})
        return [(cut, False) for cut in cuts] + [
            ((u + v) / 2, v - u > 1e-9) for u, v in itertools.pairwise(cuts)
        ]

    for a, is_wide in along({*crossings, *on_a}, low[0], high[0]):
        for b, is_tall in along([slope * a + start for slope, start in lines], low[1], high[1]):
            yield (a, b, a + b, a / b), is_wide and is_tall


def exact_label(model, values):
    score = Fraction(model._baseline_prediction.item())
    for (tree,) in model._predictors:
        node = tree.nodes[0]
        while not node["is_leaf"]:
            goes_left = values[node["feature_idx"]] <= Fraction(node["num_threshold"])
            node = tree.nodes[node["left" if goes_left else "right"]]
        score += Fraction(node["value"])
    return int(score > 0)


@pytest.mark.parametrize("seed", range(4))
def test_verdicts_are_those_of_rational_arithmetic(seed):
    draw, table = random.Random(seed), with_columns(GRID)
    labels = [draw.random() < 0.25 + 0.5 * (a > b) for a, b in GRID.to_numpy()]
    model = HistGradientBoostingClassifier(max_iter=3, max_depth=3, min_samples_leaf=2, learning_rate=1)
    model.fit(table, labels)
    splits = np.concatenate([tree.nodes[tree.nodes["is_leaf"] == 0] for (tree,) in model._predictors])
    thresholds = [set(map(Fraction, splits["num_threshold"][splits["feature_idx"] == i])) for i in range(4)]
    rows, seen = GRID.sample(12, random_state=seed), []
    loaded = bw.load_model(model, derived={"total": "a + b", "ratio": "a / b"})
    for radius in (Fraction(1, 4), Fraction(1, 2)):
        result = bw.verify(loaded, rows, epsilon=float(radius), cross_check=True)
        for place, row in enumerate(rows.to_numpy(int).tolist()):
            label = model.predict(with_columns(rows.iloc[[place]]))[0]
            cells = exact_cells(thresholds, [v - radius for v in row], [v + radius for v in row])
            areas = [has_area for values, has_area in cells if exact_label(model, values) != label]
            verdict = result.verdicts[place]
            seen.append(verdict)
            if verdict == "violated":
                example = result.counterexamples.iloc[[place]]
                assert model.predict(with_columns(example))[0] != label
                assert (np.abs(example.to_numpy() - row) <= radius).all()
            # Where only a line or a point flips, the floats may or may not have an input on it.
            assert not any(areas) or verdict == "violated"
            assert areas or verdict == "verified"
    assert {"verified", "violated"} <= set(seen)


def corner_model():
    """It says 1 where a > 2.5, b > 2.5 and a + b <= 5.5, and where a <= 2.5, b <= 2.5 and a + b > 5.5."""
    table = pd.DataFrame(itertools.product([2.0, 3.0], [2.0, 3.0], [5.0, 6.0]), columns=["a", "b", "total"])
    labels = (table.a == table.b) & ((table.a == 3) == (table.total == 5))
    model = HistGradientBoostingClassifier(max_iter=1, min_samples_leaf=1, learning_rate=5)
    return model.fit(table, labels, sample_weight=np.arange(1, 9))


@pytest.mark.parametrize("backend", ["auto", "highs", "cbc", "z3"])
def test_a_cell_that_holds_no_input_is_ruled_out(backend):
    model, row = corner_model(), pd.DataFrame({"a": [2.0], "b": [2.0]})
    assert model.predict(pd.DataFrame({"a": [2, 2.6], "b": [2, 2.6], "total": [6, 5.2]})).all()
    loaded = bw.load_model(model, derived={"total": "a + b"})
    box = {"epsilon": {"a": 0.5, "b": 3}, "backend": backend}
    assert bw.verify(loaded, row, **box).verdicts[0] == "verified"
    assert bw.verify(loaded, row, **box | {"epsilon": 0.6}).verdicts[0] == "violated"
    assert (
        bw.verify(loaded, row, **box | {"epsilon": 0.6}, constraints=["a + b <= 5"]).verdicts[0] == "verified"
    )


def test_gaps_and_zeros_go_through_a_ratio_as_in_pandas():
    values = [0.0, 1.0, 2.0, np.nan]
    raw = pd.DataFrame(list(itertools.product(values, values)) * 4, columns=["a", "b"])
    table = raw.assign(ratio=raw.a / raw.b)[["ratio"]]
    for flips in (table.ratio.isna(), table.ratio > 5):
        model = LGBMClassifier(
            n_estimators=3, learning_rate=1, min_child_samples=1, min_data_in_bin=1, verbose=-1
        )
        loaded = bw.load_model(model.fit(table, flips), derived={"ratio": "a / b"})

        def predict(rows, model=model):
            return model.predict(pd.DataFrame({"ratio": rows.a / rows.b}))

        for moves, reach in [
            ({"epsilon": 1, "clip": (0, 2), "integer": ["a", "b"]}, lambda old, new: abs(old - new) <= 1),
            ({"may_blank": ["b"]}, None),
            ({"may_fill": {"b": {"values": [0, 2]}}}, None),
        ]:
            result = bw.verify(loaded, raw[:16], **moves)
            for place, (a, b) in enumerate(raw[:16].to_numpy()):
                if reach:
                    options = [[old, *(new for new in values if reach(old, new))] for old in (a, b)]
                else:
                    options = [
                        [a],
                        [b, np.nan] if "may_blank" in moves else [b, 0, 2] if np.isnan(b) else [b],
                    ]
                labels = predict(pd.DataFrame(itertools.product(*options), columns=["a", "b"]))
                assert result.verdicts[place] == ("violated" if len(set(labels)) > 1 else "verified"), (
                    a,
                    b,
                    moves,
                )
            hit = result.verdicts == "violated"
            assert not hit.any() or (predict(result.counterexamples[hit]) != predict(raw[:16][hit])).all()
