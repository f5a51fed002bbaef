"""Backends share the importer and the boxes, so only an oracle that starts from the options judges those."""

import zlib

import joblib
import numpy as np
import pandas as pd
import pytest
import skops.io
from scipy import sparse
from soundness.asked import CONTAINERS, WITHOUT_BOOLEANS, WORDS, Asked
from zoo import FAMILIES, TABLE_MODELS, people

import boxwood as bw

ROWS = 12
# With gaps among its booleans, the library itself takes a table only as objects, or not at all.
NO_BLANK_BOOLEANS = [
    f"table {name}" for name in TABLE_MODELS if name.startswith(("sparse", "ordinal", "native"))
]


def training_rows(name):
    frame, labels = people(
        n_rows=200, gaps=("catboost" not in name) if name.startswith("table") else FAMILIES[name][1]
    )
    frame = frame.astype({"age": float, "owner": "boolean"})
    if frame.pay.isna().any() and name not in NO_BLANK_BOOLEANS:
        frame.loc[::7, "owner"] = pd.NA
    if name.startswith("table"):
        return frame.astype(TABLE_MODELS[name.removeprefix("table ")][1]), labels
    if FAMILIES[name][2] == "only":
        labels = labels + (frame.age > 26)
    return frame.drop(columns=list(WORDS)), labels


def saved(estimator, folder):
    """The file that the library itself writes, and what such a file cannot hold."""
    library, path = type(estimator).__module__.partition(".")[0], str(folder / "model.json")
    if library == "xgboost":
        estimator.save_model(path)
        return path, {} if np.isnan(estimator.missing) else {"missing": estimator.missing}
    if library == "lightgbm":
        estimator.booster_.save_model(path)
    elif library == "catboost":
        estimator.save_model(path, format="json")
    elif library == "imblearn" or "WOEEncoder" in repr(estimator):
        joblib.dump(estimator, path)
    else:
        skops.io.dump(estimator, path)
    return path, {"trust_pickle": True}


def faults(name, container, folder):
    """Yields each question's false proofs and false counterexamples, or nothing if the library cannot run."""
    contain, (training, labels) = CONTAINERS[container], training_rows(name)
    make = TABLE_MODELS[name.removeprefix("table ")][0] if name.startswith("table") else FAMILIES[name][0]
    try:
        estimator = make().fit(contain(training), labels)
        estimator.predict(contain(training))
    except Exception:
        return
    random = np.random.default_rng(zlib.crc32(f"{name} {container}".encode()))
    path, stated = saved(estimator, folder)
    knows_gap = bool(training.get("job", training.age).isna().any()) and "imputed" not in name
    for source, options in [(estimator, {}), (path, stated)]:
        rows = training.iloc[random.choice(len(training), ROWS)].reset_index(drop=True)
        asked = Asked.draw(random, training, has_booleans=container not in WITHOUT_BOOLEANS)
        asked.knows_gaps_in = ["job"] * knows_gap + ["owner"] * (name == "imputer")
        if container == "sparse":  # to XGBoost, a zero that is left out is a gap
            rows, asked.scale = rows[rows.pay != 0].reset_index(drop=True), None
        given = contain(rows)
        try:
            model = bw.load_model(source, like=contain(training), **options)
            result = bw.verify(model, given, **asked.options(contain, hasattr(given, "columns")))
        except (bw.InputError, bw.ModelError) as refusal:
            yield refusal
            continue
        predicted = np.ravel(estimator.predict(given))
        inputs, owner = asked.inputs(rows)
        if container == "sparse":
            inputs, owner = inputs[inputs.pay != 0], owner[inputs.pay != 0]
        flips = np.unique(owner[np.ravel(estimator.predict(contain(inputs))) != predicted[owner]])
        found = [
            f"row {row} is {result.verdicts[row]}" for row in flips if result.verdicts[row] != "violated"
        ]
        found += ["other predictions"] * bool((result.predictions != predicted).any())
        if (violated := result.verdicts == "violated").any():
            examples = result.counterexamples
            examples = examples.filter(violated) if container == "polars" else examples[violated]
            found += ["no flip"] * bool((np.ravel(estimator.predict(examples)) == predicted[violated]).any())
            values = examples.to_pandas() if container == "polars" else pd.DataFrame(examples)
            for (row, own), example in zip(rows[violated].iterrows(), values.to_numpy(object), strict=True):
                for (column, before), after in zip(own.items(), example, strict=True):
                    is_absent = sparse.issparse(given) and column == "owner"
                    if not (is_absent or asked.allows(column, before, after)):
                        found.append(f"row {row}: {column} may not go from {before} to {after}")
        yield [f"{fault}, with {asked.options(len, True)}" for fault in found]


NAMES = [*FAMILIES, *(f"table {name}" for name in TABLE_MODELS)]


@pytest.mark.many_cases
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", NAMES)
def test_verdicts_hold_for_the_inputs_that_were_asked_for(name, tmp_path):
    usable = [c for c in CONTAINERS if not (name.startswith("table") and c in WITHOUT_BOOLEANS)]
    if name.startswith("table lightgbm"):  # it aborts if it is fitted on polars' strings
        usable.remove("polars")
    outcomes = {container: list(faults(name, container, tmp_path)) for container in usable}
    answers = [outcome for each in outcomes.values() for outcome in each if isinstance(outcome, list)]
    assert answers and not any(answers), outcomes
    # A refusal is sound, but most questions must get an answer.
    assert 3 * len(answers) >= 2 * sum(map(len, outcomes.values())), outcomes


@pytest.mark.filterwarnings("ignore")
def test_the_oracle_catches_a_free_boolean_that_stays_in_its_gap(tmp_path, monkeypatch):
    for module in ("reading", "choices"):
        monkeypatch.setattr(f"boxwood.region.{module}.booleans_with_gaps", lambda *_: [])
    found = (faults(name, container, tmp_path) for name in FAMILIES for container in CONTAINERS)
    assert any("is verified" in str(outcome) for outcomes in found for outcome in outcomes)
