"""scikit-learn classifiers whose trees are fitted for the worst case within `epsilon`."""

import math
import numbers
from typing import Any, Self

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from scipy import sparse
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_array, check_random_state, gen_batches
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from boxwood.arrays import Array, Floats
from boxwood.data.reading import read_table
from boxwood.errors import InputError
from boxwood.model.columns import numeric_columns
from boxwood.model.model import InputHabits
from boxwood.model.trees import LEAF
from boxwood.region.boxes import around_rows
from boxwood.region.choices import basic_choices
from boxwood.region.options import checked
from boxwood.region.perturbation import Perturbation
from boxwood.region.region import Region
from boxwood.run.progress import ProgressBar
from boxwood.train.bins import MAX_BINS, Sample, bin_boxes
from boxwood.train.growth import Limits, grow
from boxwood.train.pruning import prune
from boxwood.train.refitting import refit_leaves
from boxwood.train.tree import Tree

_MOVES = ("clip", "scale", "direction", "fixed", "integer", "step")
_ACCEPTED = {"accept_sparse": "csr", "dtype": np.float64, "ensure_all_finite": "allow-nan"}
_VALUES_AT_A_TIME = 1 << 20
_MOST_DRAWS_A_ROW = 10


class _RobustClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """The mean of the leaves of `trees_`, added in order. `importers/boxwood.py` mirrors it."""

    progress: bool | None = None  # for estimators that were stored without it

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        self.__dict__.pop("trees_", None)  # if this fails, the old trees must not stay beside new columns
        _require_numbers(X)
        rows, y = validate_data(self, X, y, **_ACCEPTED)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        weights, limits = _read_weights(sample_weight, len(y)), self._limits(len(y))
        wanted = None if self.progress is None else self._flag("progress")
        with ProgressBar(self._n_stages(), wanted) as bar:
            # The dtypes of the user's own table say which columns are booleans, and so stay fixed.
            boxes = self._boxes(X if hasattr(X, "columns") or isinstance(X, np.ndarray) else rows)
            sample = bin_boxes(boxes, labels, weights, self._whole("max_bins", 2, MAX_BINS))
            seed = check_random_state(self.random_state).randint(2**31 - 1)
            self.trees_ = self._fit_trees(sample, limits, np.random.default_rng(seed), bar)
        return self

    def predict_proba(self, X: Any) -> Floats:
        check_is_fitted(self)
        rows = validate_data(self, X, reset=False, **_ACCEPTED)
        sums = np.zeros((rows.shape[0], len(self.classes_)))
        for part in gen_batches(len(sums), 1 + _VALUES_AT_A_TIME // rows.shape[1]):
            block = rows[part]
            block = block.toarray(order="C") if sparse.issparse(block) else np.array(block, order="C")
            for tree in self.trees_:
                sums[part] += tree.values.take(tree.leaves(block), axis=0)
        return sums / len(self.trees_)

    def predict(self, X: Any) -> Array:
        indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[indices])

    @property
    def feature_importances_(self) -> Floats:
        """Each column's share of the worst-case Gini gain of all splits."""
        check_is_fitted(self)
        splits = np.concatenate([nodes[nodes["column"] != LEAF] for nodes, _ in self.trees_])
        gains = np.bincount(splits["column"], splits["gain"], self.n_features_in_)
        return np.asarray(gains / (gains.sum() or 1.0))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "trees_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = True
        return tags

    def _n_stages(self) -> int:
        """Return how many trees and steps of refitting the progress bar counts."""
        return 1

    def _fit_trees(
        self, sample: Sample, limits: Limits, random: np.random.Generator, bar: ProgressBar
    ) -> list[Tree]:
        raise NotImplementedError

    def _fit_tree(self, sample: Sample, weights: Floats, limits: Limits, random: np.random.Generator) -> Tree:
        tree = grow(sample, weights, limits, random)
        return prune(tree, sample) if self._flag("prune") else tree

    def _boxes(self, X: Any) -> Region:
        if self.epsilon is None:
            raise InputError("give an `epsilon`: how far each column may move, or 0 for ordinary trees")
        columns = numeric_columns(self.n_features_in_, getattr(self, "feature_names_in_", None))
        moves, habits = checked({name: getattr(self, name) for name in _MOVES}), InputHabits()
        table = read_table(X, columns, habits)
        choices = basic_choices(table, moves)
        if not table.movable.any() and np.any(np.asarray(self.epsilon) != 0):
            raise InputError("every column is boolean, so none can move; give epsilon=0, or pass numbers")
        return around_rows(table, Perturbation.resolve(table, habits, choices, self.epsilon, moves), choices)

    def _limits(self, n_rows: int) -> Limits:
        return Limits(
            n_rows if self.max_depth is None else min(self._whole("max_depth", 1), n_rows),
            self._count("min_samples_split", 2, n_rows),
            self._count("min_samples_leaf", 1, n_rows),
            self._max_features(self.n_features_in_),
        )

    def _max_features(self, width: int) -> int:
        asked = self.max_features
        if asked is not None and not isinstance(asked, str):
            return self._count("max_features", 1, width)
        named = {None: width, "sqrt": math.isqrt(width), "log2": max(1, int(math.log2(width)))}
        if asked not in named:
            raise InputError(f"max_features must be 'sqrt', 'log2', a number or None, not {asked!r}")
        return named[asked]

    def _count(self, name: str, least: int, out_of: int) -> int:
        """A whole number, or a float that is a share."""
        value = getattr(self, name)
        if isinstance(value, float | np.floating):
            if not 0 < value <= 1:
                raise InputError(
                    f"{name} must be a whole number, or a share above 0 and up to 1, not {value}"
                )
            return max(least, math.ceil(value * out_of))
        return min(self._whole(name, least), out_of + 1)

    def _whole(self, name: str, least: int, most: float = math.inf) -> int:
        value = getattr(self, name)
        is_whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
        if not (is_whole and least <= int(value) <= most):
            span = f"of {least} or more" if most == math.inf else f"from {least} to {most:,}"
            raise InputError(f"{name} must be a whole number {span}, not {value!r}")
        return int(value)

    def _flag(self, name: str) -> bool:
        if not isinstance(value := getattr(self, name), bool | np.bool_):
            raise InputError(f"{name} must be True or False, not {value!r}")
        return bool(value)


class RobustTreeClassifier(_RobustClassifier):
    """A decision tree whose splits are chosen for the worst case within `epsilon`.

    Args:
        epsilon: How far each column may move. It and `clip`, `scale`, `direction`, `fixed`, `integer` and
            `step` give each training row the box that they give it in `verify`.
        max_depth: As in scikit-learn, as are `min_samples_split`, `max_features` and `random_state`.
        min_samples_leaf: Each side of a split must hold this many rows that cannot leave it.
        max_bins: A column's thresholds are chosen from fewer than this many.
        prune: Cut back the subtrees that do not lower the worst-case loss on the training rows.
        progress: Whether to show a progress bar. By default a slow fit does, on a terminal or in a notebook.
    """

    def __init__(
        self,
        epsilon: Any = 0.1,
        *,
        clip: Any = None,
        scale: Any = None,
        direction: Any = None,
        fixed: Any = None,
        integer: Any = None,
        step: Any = None,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: float | str | None = None,
        max_bins: int = 256,
        prune: bool = True,
        random_state: Any = None,
        progress: bool | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.clip = clip
        self.scale = scale
        self.direction = direction
        self.fixed = fixed
        self.integer = integer
        self.step = step
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self.prune = prune
        self.random_state = random_state
        self.progress = progress

    def _fit_trees(
        self, sample: Sample, limits: Limits, random: np.random.Generator, bar: ProgressBar
    ) -> list[Tree]:
        tree = self._fit_tree(sample, sample.weights, limits, random)
        bar.advance(["grown"])
        return [tree]


class RobustForestClassifier(_RobustClassifier):
    """A random forest of the trees that `RobustTreeClassifier` describes.

    Args:
        bootstrap: Grow each tree on rows that are drawn in proportion to their weights.
        refit_steps: Steps that fit all the leaves together for the worst case. About 20 help where the
            classes are well apart; on few or noisy rows they overfit.
        n_jobs: Threads for growing trees. The forest does not depend on it.
    """

    def __init__(
        self,
        epsilon: Any = 0.1,
        *,
        clip: Any = None,
        scale: Any = None,
        direction: Any = None,
        fixed: Any = None,
        integer: Any = None,
        step: Any = None,
        n_estimators: int = 100,
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        max_features: float | str | None = "sqrt",
        max_bins: int = 256,
        prune: bool = True,
        bootstrap: bool = True,
        refit_steps: int = 0,
        n_jobs: int | None = None,
        random_state: Any = None,
        progress: bool | None = None,
    ) -> None:
        self.epsilon = epsilon
        self.clip = clip
        self.scale = scale
        self.direction = direction
        self.fixed = fixed
        self.integer = integer
        self.step = step
        self.n_estimators = n_estimators
        self.max_depth = max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.max_features = max_features
        self.max_bins = max_bins
        self.prune = prune
        self.bootstrap = bootstrap
        self.refit_steps = refit_steps
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.progress = progress

    def _fit_trees(
        self, sample: Sample, limits: Limits, random: np.random.Generator, bar: ProgressBar
    ) -> list[Tree]:
        n_trees, n_steps = self._whole("n_estimators", 1), self._whole("refit_steps", 0)
        if not (self.n_jobs is None or (isinstance(self.n_jobs, numbers.Integral) and self.n_jobs)):
            raise InputError(f"n_jobs must be a number of threads, or -1 for all cores, not {self.n_jobs!r}")

        def member(generator: np.random.Generator) -> Tree:
            weights = _bootstrap(sample.weights, generator) if self._flag("bootstrap") else sample.weights
            return self._fit_tree(sample, weights, limits, generator)

        jobs = map(delayed(member), random.spawn(n_trees))
        trees = list[Tree]()
        for tree in Parallel(self.n_jobs, require="sharedmem", return_as="generator")(jobs):
            trees.append(tree)
            bar.advance(["grown"])
        if not n_steps:
            return trees
        return refit_leaves(trees, sample, n_steps, lambda: bar.advance(["refitting steps"]))

    def _n_stages(self) -> int:
        return self._whole("n_estimators", 1) + self._whole("refit_steps", 0)


def _bootstrap(weights: Floats, random: np.random.Generator) -> Floats:
    """How often each row is drawn. A small whole weight acts exactly as that many copies of the row."""
    edges = weights.cumsum()
    n_draws = round(np.clip(edges[-1], len(weights), _MOST_DRAWS_A_ROW * len(weights)))
    draws = np.sort(random.random(n_draws)) * edges[-1]
    return np.asarray(np.diff(draws.searchsorted(edges, side="right"), prepend=0), np.float64)


def _read_weights(given: Any, n_rows: int) -> Floats:
    if given is None:
        return np.ones(n_rows)
    given = np.full(n_rows, given) if isinstance(given, numbers.Real) else given
    weights: Floats = check_array(given, ensure_2d=False, dtype=np.float64, input_name="sample_weight")
    if weights.shape != (n_rows,):
        raise InputError(f"there are {n_rows} rows, but sample_weight has the shape {weights.shape}")
    if weights.min() < 0 or weights.max() == 0:
        raise InputError("sample_weight must hold no negative weight, and not every weight may be zero")
    # Gains are squares of sums of weights.
    return weights if 1e-50 < weights.max() < 1e50 else weights / weights.max()


def _require_numbers(X: Any) -> None:
    for name, column in X.items() if isinstance(X, pd.DataFrame) else ():
        if column.dtype.kind in "mM":
            raise InputError(f"column {name!r} holds dates or durations; convert it to numbers")
        if column.dtype.kind not in "biuf" and any(isinstance(value, str) for value in column):
            raise InputError(f"column {name!r} holds text; put an encoder before this model in a Pipeline")
