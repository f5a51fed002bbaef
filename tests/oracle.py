"""Brute force through the library's own predict(): the truth that every backend is held to."""

import itertools
import zlib

import numpy as np
import pandas as pd

import boxwood as bw

BACKENDS = ["box", "highs", "cbc", "z3"]


def box_and_a_solver(*case):
    """The solvers are slow and share one encoding of the model, so they take turns from case to case."""
    return ["box", BACKENDS[1 + zlib.crc32(repr(case).encode()) % 3]]


def edges(model, column):
    """Each threshold of a column, and the float above it."""
    ensemble = bw.load_model(model).ensemble()
    tops = ensemble.cell_top[ensemble.first_cell[column] : ensemble.first_cell[column + 1]]
    tops = tops[np.abs(tops) < 1e30]
    return np.concatenate([tops, np.nextafter(tops, np.inf)])


def candidates(model, column, low, high):
    """Values on both sides of each threshold, and an even grid, in case the importer missed a threshold."""
    if np.isnan(low):
        return np.array([np.nan])
    low, high = max(low, -1e6), min(high, 1e6)
    values = np.concatenate([edges(model, column), np.linspace(max(low, -9), min(high, 9), 4), [low, high]])
    return np.unique(values[(low <= values) & (values <= high)])


def grid(model, lower, upper):
    axes = [
        candidates(model, column, *bounds) for column, bounds in enumerate(zip(lower, upper, strict=True))
    ]
    return np.stack(np.meshgrid(*axes), axis=-1).reshape(-1, len(axes))


def true_verdicts(estimator, lower, upper, labels, model=None):
    model = bw.load_model(model or estimator)
    kept = [
        (np.ravel(estimator.predict(grid(model, low, high))) == label).all()
        for low, high, label in zip(lower, upper, labels, strict=True)
    ]
    return np.where(kept, "verified", "violated")


def table_grid(row, choices):
    """A one-row frame with every combination of the given columns' values."""
    combinations = list(itertools.product(*choices.values()))
    frame = row.iloc[[0] * len(combinations)].reset_index(drop=True)
    for name, values in zip(choices, zip(*combinations, strict=True), strict=True):
        frame[name] = pd.Series(values, dtype=row[name].dtype)
    return frame


def awkward_boxes(estimator, rows, random):
    """Boxes around the rows, with many of their edges on a threshold or one float from it."""
    model = bw.load_model(estimator)
    reach = random.choice([0, 0.2, 0.7, 1.5], size=(2, *rows.shape))
    lower, upper = rows - reach[0], rows + reach[1]
    for column in range(rows.shape[1]):
        if len(near := edges(model, column)):
            for bounds in (lower[:, column], upper[:, column]):
                snap = (random.random(len(rows)) < 0.6) & ~np.isnan(bounds)
                distance = np.abs(bounds[snap, None] - near) + random.random((snap.sum(), len(near))) * 1e-3
                bounds[snap] = near[distance.argmin(axis=1)]
    return np.minimum(lower, upper), np.maximum(lower, upper)


def assert_matches_brute_force(estimator, lower, upper, backends=BACKENDS, model=None, **options):
    labels = np.ravel(estimator.predict(lower / 2 + upper / 2))
    model = bw.load_model(model or estimator)
    expected = true_verdicts(estimator, lower, upper, labels, model)
    for backend in backends:
        result = bw.verify_boxes(model, lower, upper, labels, backend=backend, **options)
        # A box that ends within a few floats of a threshold may hang on the last bits of a `log`.
        is_open = (result.verdicts == "unproven") & [("last bits" in reason) for reason in result.reasons]
        if is_open.any():
            assert (model.doubts(lower) | model.doubts(upper))[is_open].all()
        assert result.verdicts[~is_open].tolist() == expected[~is_open].tolist(), backend
        assert_examples_flip(estimator, result, lower, upper, labels)
    return expected


def assert_examples_flip(estimator, result, lower, upper, labels):
    violated = result.verdicts == "violated"
    examples = result.counterexamples[violated]
    assert np.isnan(result.counterexamples[~violated]).all()
    inside = (lower[violated] <= examples) & (examples <= upper[violated])
    assert (inside | (np.isnan(examples) & np.isnan(lower[violated]))).all()
    if violated.any():
        replayed = np.ravel(estimator.predict(examples))
        assert (replayed != np.asarray(labels)[violated]).all()
        assert replayed.tolist() == result.counterexample_labels[violated].tolist()
