"""Shares, balls, steps, gaps, dummies, costs and reasons, against an oracle that starts from the options."""

import itertools
from functools import cache

import numpy as np
import pandas as pd
import pytest
import skops.io
from hypothesis import given, settings, strategies as st
from lightgbm import LGBMRegressor
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler
from xgboost import XGBRegressor
from zoo import forest, lgbm, people, xgb

import boxwood as bw

pytestmark = pytest.mark.filterwarnings("ignore")
TOWNS, JOBS = ["north", "south", "west"], ["clerk", "cook", "nurse", "pilot", "smith"]
MODELS = {
    "forest": forest(max_depth=6),
    "xgboost": xgb(n_estimators=8),
    "three classes": lgbm(),
    "folds": CalibratedClassifierCV(xgb(), cv=2),
    "regressor": XGBRegressor(n_estimators=6, max_depth=3, objective="count:poisson"),
    "plain regressor": LGBMRegressor(n_estimators=6, num_leaves=6, verbose=-1, learning_rate=0.5),
    "line": LogisticRegression(),
    "network": MLPClassifier((5,), solver="lbfgs", max_iter=60, random_state=0),
}
NETWORKS = ("line", "network")


@cache
def fitted(name):
    frame, labels = people()
    frame["pay"] *= 2
    frame["age"] = frame.age.astype(float)
    frame[TOWNS] = pd.get_dummies(frame.pop("zone")).astype(int)
    frame = frame.drop(columns="owner")
    numbers = (
        make_pipeline(SimpleImputer(add_indicator=True), StandardScaler())
        if name in NETWORKS
        else "passthrough"
    )
    steps = make_column_transformer((OneHotEncoder(sparse_output=False), ["job"]), remainder=numbers)
    estimator = make_pipeline(steps, MODELS[name]).fit(
        frame, labels + (name == "three classes") * (frame.age > 27)
    )
    return estimator, bw.load_model(estimator), frame


def same(first, second):
    return first == second or (pd.isna(first) and pd.isna(second))


def neighbours(row, options):
    """Every allowed input, with what each field adds to its distance, and to its L0 distance."""
    cost, fields = options.get("cost", {}), []
    for name in ("age", "pay"):
        own, step = row[name], options["step"].get(name, 1)
        unit = abs(own) / 10 if name in options["shares"] else 1
        low, high = options["clip"][name]
        values = [(own, 0, 0)]
        if pd.isna(own):
            low, high = options.get("may_fill", {}).get(name, (1, 0))
            values += [
                (v, cost.get(name, 0), cost.get(name, 1)) for v in range(low, high + 1) if v % step == 0
            ]
        else:
            values += [
                (v, abs(v - own) / unit, 1)
                for v in range(low, high + 1)
                if v % step == 0 and v != own and unit
            ]
            values += [(np.nan, cost.get(name, 0), cost.get(name, 1))] * (name in options["may_blank"])
        fields.append(values)
    jobs = list(options["free"].get("job", ()))
    jobs += (
        options["may_fill"].get("job", []) if pd.isna(row.job) else [np.nan] * ("job" in options["may_blank"])
    )
    fields.append(
        [
            (row.job, 0, 0),
            *((j, cost.get("job", 0), cost.get("job", 1)) for j in jobs if not same(j, row.job)),
        ]
    )
    towns = [town for town in TOWNS if not row[town]] * bool(options["one_hot"])
    fields.append(
        [
            (next(t for t in TOWNS if row[t]), 0, 0),
            *((t, cost.get("west", 0), cost.get("west", 1)) for t in towns),
        ]
    )
    values, moves, counts = np.array(list(itertools.product(*fields)), dtype=object).transpose(2, 1, 0)
    table = pd.DataFrame(
        {
            "age": values[0].astype(float),
            "job": pd.Series(values[2], dtype=object),
            "pay": values[1].astype(float),
        }
    )
    return (
        table.assign(**{town: 1 * (values[3] == town) for town in TOWNS}),
        moves.astype(float),
        counts.astype(float),
    )


@st.composite
def questions(draw):
    def some(*items):
        return [item for item in items if draw(st.booleans())]

    options = {
        "clip": {"age": (18, 31), "pay": (0, 5)},
        "integer": ["age", "pay"],
        "step": dict(some(("age", 3), ("pay", 2))),
        "shares": some("age", "pay"),
        "free": dict(some(("job", ["cook", "nurse"]))),
        "may_blank": some("pay", "job"),
        "may_fill": dict(some(("pay", (2, 4)), ("job", ["pilot", "clerk"]))),
        "one_hot": some(TOWNS),
    }
    changing = {
        *options["free"],
        *options["may_blank"],
        *options["may_fill"],
        *["west"] * len(options["one_hot"]),
    }
    options["cost"] = {name: draw(st.sampled_from([0.5, 2, 3])) for name in some(*sorted(changing))}
    return (
        options,
        draw(st.sampled_from(["inf", 0, 1, 2])),
        draw(st.sampled_from([1, 2, 3])),
        draw(st.integers(0, 290)),
    )


@pytest.mark.many_cases
@pytest.mark.parametrize("name", MODELS)
@settings(max_examples=7)
@given(question=questions(), backend=st.sampled_from(["auto", "auto", "highs", "z3", "cbc"]))
def test_verdicts_and_distances_agree_with_brute_force(name, question, backend):
    (options, norm, radius, start), (estimator, model, frame) = question, fitted(name)
    norm, within = "inf" if name in NETWORKS else norm, "20%" if "regressor" in name else None
    backend = "auto" if name in NETWORKS else backend  # a solver takes seconds for each such distance
    rows = pd.concat(
        [frame[start : start + 2], *(frame[frame[c].isna()][start % 9 :][:1] for c in ("pay", "job"))]
    )
    predicted, truth = estimator.predict(rows), []

    def flips(table, own):
        return (
            abs(estimator.predict(table) - own) > 0.2 * abs(own)
            if within
            else estimator.predict(table) != own
        )

    for (_, row), own in zip(rows.iterrows(), predicted, strict=True):
        table, moves, counts = neighbours(row, options)
        distances = counts.sum(axis=0) if norm == 0 else np.linalg.norm(moves, float(norm), axis=0)
        truth.append(distances[flips(table, own)].min(initial=np.inf))

    typed = {key: value for key, value in options.items() if key != "shares"}
    typed |= {
        "scale": {c: "10%" if c in options["shares"] else 1 for c in ("age", "pay")},
        "norm": norm,
        "within": within,
    }
    typed |= {"fixed": [] if options["one_hot"] else TOWNS, "backend": backend}
    nearest = bw.minimal_adversarial(model, rows, **typed)
    assert "bounded" not in nearest.statuses
    assert nearest.upper == pytest.approx(truth, rel=0.02 if name in NETWORKS else 1e-6)
    if norm == 0 and (rows[options["shares"]] == 0).any(axis=None):
        return  # `verify` refuses to hold such a zero
    result = bw.verify(model, rows, epsilon=radius, **typed)
    assert (
        result.verdicts.tolist()
        == np.where(np.array(truth) <= radius + 1e-9, "violated", "verified").tolist()
    )

    for found in (result, nearest):
        for position in np.flatnonzero(found.examples.age.notna()):
            example = (
                found.examples.iloc[[position]].astype({"job": object}).astype(dict.fromkeys(TOWNS, int))
            )
            assert flips(example, predicted[position]).all()
            assert len(neighbours(rows.iloc[position], options)[0].merge(example))
            changed = {c for c in rows if not same(example[c].item(), rows[c].iloc[position])}
            assert set(found.changes(position)["column"]) == changed


@pytest.mark.many_cases
@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("smallest", [False, True])
def test_reasons_agree_with_brute_force(name, smallest):
    estimator, model, frame = fitted(name)
    within, rows = (
        0.3 if "regressor" in name else None,
        pd.concat([frame[:5], frame[frame.pay.isna() | frame.job.isna()][:4]]),
    )
    grid = pd.DataFrame(
        itertools.product(np.arange(20.0, 30), [*JOBS, np.nan], [*np.arange(5.0), np.nan], TOWNS),
        columns=["age", "job", "pay", "town"],
    )
    grid = grid.assign(**{town: 1 * (grid.town == town) for town in TOWNS}).drop(columns="town")
    everywhere, fields = estimator.predict(grid), [["age"], ["job"], ["pay"], TOWNS]
    options = {
        "domain": frame,
        "integer": ["age", "pay"],
        "one_hot": [TOWNS],
        "within": within,
        "smallest": smallest,
    }
    for backend in ("auto",) if smallest else ("auto", "highs"):
        found = bw.sufficient_reasons(model, rows, backend=backend, **options)
        assert found.minimal.all() and found.columns == list(frame)
        for position, own in enumerate(estimator.predict(rows)):
            agrees = (grid == rows.iloc[position]) | (grid.isna() & rows.iloc[position].isna())
            flips = abs(everywhere - own) > within if within else everywhere != own
            subsets = (subset for size in range(5) for subset in itertools.combinations(range(4), size))
            forcing = [
                s for s in subsets if not flips[agrees[[c for i in s for c in fields[i]]].all(axis=1)].any()
            ]
            kept = tuple(
                i for i, field in enumerate(fields) if found.kept[position, found.columns.index(field[0])]
            )
            assert kept in forcing and not any(set(other) < set(kept) for other in forcing)
            assert not smallest or len(kept) == len(forcing[0]) == found.lower[position]
            witnesses = found.witnesses(position)
            assert list(witnesses.index) == [fields[i][0] for i in kept]
            for (_, witness), needed in zip(witnesses.iterrows(), kept, strict=True):
                assert all(
                    same(witness[c], rows[c].iloc[position]) for i in set(kept) - {needed} for c in fields[i]
                )
            if kept:
                outcomes = estimator.predict(witnesses.astype({"job": object}))
                assert (abs(outcomes - own) > within if within else outcomes != own).all()


def test_with_no_domain_a_reason_covers_gaps_and_unseen_categories():
    frame = pd.DataFrame({"job": ["a", "b"] * 30, "pay": [1.0, 2.0, np.nan] * 20})
    steps = make_column_transformer(
        (OneHotEncoder(handle_unknown="ignore", sparse_output=False), ["job"]), remainder="passthrough"
    )
    estimator = make_pipeline(steps, xgb()).fit(frame, frame.pay.isna())
    assert bw.sufficient_reasons(estimator, frame[:3]).kept.tolist() == [[False, True]] * 3
    found = bw.sufficient_reasons(estimator, frame[:3], domain={"pay": (0, 2)})
    assert [found.text(1), found.text(2)] == [
        "Predicted 0 whatever the row holds",
        "Predicted 1 whenever pay is missing",
    ]
    assert "(any other)" in found.covered(0).categories["job"]


def test_a_reason_at_a_limit_is_sufficient_but_not_minimal():
    _, model, frame = fitted("forest")
    found = bw.sufficient_reasons(model, frame[:3], domain=frame, timeout=1e-9)
    assert found.kept[:, :3].all() and not found.minimal.any() and set(found.reasons) == {"time limit"}


def test_a_share_and_a_step_reach_their_edges_in_spite_of_rounding():
    estimator = xgb().fit([[21], [22]] * 9, [0, 1] * 9)
    assert bw.verify(estimator, [[50]], epsilon="58%", integer=[0]).counterexamples.item() == 21
    estimator = xgb().fit([[0.7], [0.8]] * 9, [0, 1] * 9)
    assert bw.verify(estimator, [[0.7]], epsilon=0.1, step=0.1).counterexamples.item() == 0.8


def test_counts_by_a_column():
    _, model, frame = fitted("xgboost")
    result = bw.verify(model, frame.assign(team=frame.index % 2), free=["job"])
    counts = result.summary(by="job")
    assert (
        counts.rows.sum() == len(frame)
        and counts.violated["cook"] == (result.verdicts[frame.job == "cook"] == "violated").sum()
    )
    assert result.summary(by="team").rows.tolist() == [150, 150]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({}, "say what may change"),
        ({"epsilon": "five%"}, "must be a number"),
        ({"epsilon": "5%", "norm": 0}, "number of columns"),
        ({"epsilon": 1, "within": -3}, "within must be a number of zero or more"),
        ({"one_hot": TOWNS}, "list of groups"),
        ({"one_hot": [TOWNS[:2]]}, "exactly one"),
        ({"epsilon": 1, "cost": {"age": 1}}, "`scale` weighs a number"),
        ({"may_fill": {"pay": (3, 1)}}, "two numbers are a range"),
        ({"epsilon": 1, "step": {"job": 1}}, "has no step"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    _, model, frame = fitted("xgboost")
    with pytest.raises(bw.InputError, match=message):
        bw.verify(model, frame, **options)


@pytest.mark.parametrize("name", ["xgboost", "regressor"])
def test_the_command_line_asks_the_same(name, boxwood):
    estimator, model, frame = fitted(name)
    skops.io.dump(estimator, "model.skops")
    frame[:40].to_csv("rows.csv", index=False)
    within, files = {"within": "20%"} if name == "regressor" else {}, ["model.skops", "rows.csv"]
    flags = ["--within", "20%"] * len(within)
    words = [
        "--epsilon",
        "age=5%",
        "--step",
        "age=0.5",
        "--may-blank",
        "pay",
        "--may-fill",
        "pay=0:4",
        "--one-hot",
        ",".join(TOWNS),
    ]
    options = {
        "epsilon": {"age": "5%"},
        "step": {"age": 0.5},
        "may_blank": ["pay"],
        "may_fill": {"pay": (0, 4)},
        "one_hot": [TOWNS],
    }
    boxwood("verify", *files, *words, *flags, "--out", "out.csv", "--by", "job")
    first = pd.read_csv("out.csv")
    assert first.verdict.tolist() == bw.verify(model, frame[:40], **options, **within).verdicts.tolist()
    assert boxwood("verify", *files, *words, *flags, "--out", "out.csv", "--resume").returncode == 1
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), first)
    assert boxwood("ranges", *files, *words, "--out", "ranges.csv").returncode == 0
    assert np.allclose(
        pd.read_csv("ranges.csv").filter(like="lower"), bw.score_ranges(model, frame[:40], **options).lower
    )
    assert boxwood("explain", *files, *flags, "--domain", "rows.csv", "--out", "why.csv").returncode == 0
    assert (
        pd.read_csv("why.csv")["size"]
        == bw.sufficient_reasons(model, frame[:40], domain=frame[:40], **within).sizes
    ).all()
    for command in ("report", "export"):
        done = boxwood(command, *files, *words, *flags, "--norm", "1")
        assert done.returncode == 0, done.stderr
    assert (
        boxwood("attack", *files, *words[2:], *flags, "--scale", "100%", "--cost", "west=1").returncode == 0
    )
