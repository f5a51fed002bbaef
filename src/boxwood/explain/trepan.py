"""TREPAN (Craven and Shavlik, 1996): one readable tree that imitates any classifier."""

import numbers
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from boxwood.arrays import Array, Floats, Ints
from boxwood.data.reading import read_table
from boxwood.data.tables import Table
from boxwood.errors import InputError
from boxwood.explain.any_table import read_without_a_model
from boxwood.explain.growth import Grower, merge_agreeing
from boxwood.model.columns import MISSING_CODE
from boxwood.model.model import InputHabits, Model
from boxwood.model.rules import Condition, Node, Test
from boxwood.region.reading import read_rows, require_classifier

MAX_NODES = 200
_ENTRIES_IN_A_BATCH = 2_000_000


class TrepanClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """A tree of m-of-n tests, fitted to an oracle's labels on real and synthetic rows.

    Args:
        oracle: A fitted model, what `load_model` returned, or a function from rows to labels. It is
            given rows in the form of `X`. `clone` shares it.
        max_nodes: The most tests that the tree may have.
        min_samples: Each test is chosen from at least this many rows.
        max_terms: The most conditions in one test; 1 gives a plain tree.
        purity: A node is not split once one class has, significantly, more than this share of it.

    Notes:
        The method is Craven and Shavlik's (1996). `max_nodes` may be up to 200, and `purity` is tested at
        5% significance. The leaf with the highest reach x (1 - fidelity) is split next. Its synthetic rows
        follow the path, and are drawn column by column from kernel estimates or category frequencies of
        the real rows that reach it. They are drawn separately for each of the oracle's classes, which
        keeps them near the data. The best condition by gain ratio then grows into an m-of-n test for as
        long as that is significantly better. Subtrees whose leaves agree are merged.

        Columns that do not hold numbers or booleans are categorical. A missing number meets no condition.
        The oracle gets rows in the form and dtypes of `X`.
    """

    def __init__(
        self,
        oracle: Any,
        max_nodes: int = 15,
        min_samples: int = 1000,
        max_terms: int = 5,
        purity: float = 0.95,
        random_state: Any = None,
    ) -> None:
        self.oracle = oracle
        self.max_nodes = max_nodes
        self.min_samples = min_samples
        self.max_terms = max_terms
        self.purity = purity
        self.random_state = random_state

    def __sklearn_clone__(self) -> Self:
        """scikit-learn's own would clone the oracle too, and so unfit it."""
        return type(self)(**self.get_params(deep=False))

    def fit(self, X: Any, y: Any = None) -> Self:
        """`y` is ignored: the labels are the oracle's."""
        self._check_parameters()
        table = read_without_a_model(X)
        columns = tuple(table.columns)
        table.refuse(np.isinf(table.values), "the value is infinite")
        index_of: dict[Any, int] = {}

        def oracle(rows: Floats) -> Ints:
            batches = np.array_split(rows, 1 + rows.size // _ENTRIES_IN_A_BATCH)
            labels = [label for batch in batches for label in self._ask(_like(table, batch)).tolist()]
            return np.array([index_of.setdefault(label, len(index_of)) for label in labels])

        sizes = (self.max_nodes, self.max_terms, self.min_samples, self.purity)
        grower = Grower(oracle, table.categorical, *sizes, check_random_state(self.random_state))
        tree = grower.grow(table.rows(slice(None)))
        is_loaded = isinstance(self.oracle, Model)
        known = self.oracle.classes if is_loaded else getattr(self.oracle, "classes_", ())
        self.classes_ = np.unique([*index_of, *np.asarray(known).tolist()])
        places = np.searchsorted(self.classes_, list(index_of))
        for node, _ in tree.walk():
            node.shares = np.bincount(places[: len(node.shares)], node.shares, len(self.classes_))
        merge_agreeing(tree)
        self.tree_, self.columns_, self.n_features_in_ = tree, columns, len(columns)
        self.n_nodes_ = sum(node.test is not None for node, _ in tree.walk())
        self._is_boolean = table.boolean
        return self

    def predict_proba(self, X: Any) -> Floats:
        """The oracle's share of each class in the row's leaf."""
        check_is_fitted(self)
        return self.tree_.leaf_shares(read_table(X, self.columns_, InputHabits()).rows(slice(None)))

    def predict(self, X: Any) -> Array:
        indices = self.predict_proba(X).argmax(axis=1)
        return np.asarray(self.classes_[indices])

    def fidelity(self, X: Any) -> float:
        """The share of the rows on which the tree agrees with the oracle."""
        return float(np.mean(self.predict(X) == self._ask(X)))

    def rules(self) -> str:
        """The tree as nested text. Its thresholds are exact."""
        check_is_fitted(self)
        return "\n".join(self._rule_lines(self.tree_))

    def describe(self, test: Test) -> tuple[str, list[str]]:
        """A test's heading, which is empty if it has one condition, and its conditions."""
        conditions = [self._condition_text(condition) for condition in test.conditions]
        if len(conditions) == 1:
            return "", conditions
        how_many = {1: "any", len(conditions): "all"}.get(test.needed, f"at least {test.needed}")
        return f"{how_many} of", conditions

    def _rule_lines(self, node: Node) -> list[str]:
        if node.test is None:
            label = self.classes_[node.shares.argmax()]
            return [f"{label}  ({node.reach:.1%} of rows, {node.shares.max():.0%} agree)"]
        heading, conditions = self.describe(node.test)
        test = f"{heading} {{{', '.join(conditions)}}}" if heading else conditions[0]
        passed, failed = ([f"    {line}" for line in self._rule_lines(child)] for child in node.children)
        return [f"if {test}:", *passed, "else:", *failed]

    def _condition_text(self, condition: Condition) -> str:
        column = self.columns_[condition.column]
        name = str(condition.column) if column.name is None else column.name
        name = f"x[{name}]" if name.isdigit() else name
        if self._is_boolean[condition.column]:
            return f"{name} is {condition.relation == '>'}"
        if column.categories is None:
            return f"{name} {condition.relation} {repr(condition.value).removesuffix('.0')}"
        category = "missing" if condition.value == MISSING_CODE else column.decode(np.array(condition.value))
        return f"{name} {condition.relation} {category}"

    def _ask(self, rows: Any) -> Array:
        if isinstance(self.oracle, Model):
            model, table, _ = read_rows(self.oracle, rows, None)
            return require_classifier(model)[model.replay(table.rows(slice(None)), table.unseen)]
        labels = np.asarray(getattr(self.oracle, "predict", self.oracle)(rows))
        n_rows = np.shape(rows)[0]
        has_fractions = labels.dtype.kind == "f" and (labels % 1 != 0).any()
        if labels.shape not in ((n_rows,), (n_rows, 1)) or has_fractions:
            raise InputError("the oracle must return one class label a row, not scores or probabilities")
        return labels.ravel()

    def _check_parameters(self) -> None:
        if not (isinstance(self.oracle, Model) or callable(getattr(self.oracle, "predict", self.oracle))):
            raise InputError("the oracle must be a fitted model or a function from rows to labels")
        for name, most in (("max_nodes", MAX_NODES), ("min_samples", 10_000_000), ("max_terms", 50)):
            if not (isinstance(value := getattr(self, name), numbers.Integral) and 1 <= int(value) <= most):
                raise InputError(f"{name} must be a whole number from 1 to {most:,}, not {value!r}")
        if not (isinstance(self.purity, numbers.Real) and 0 < self.purity <= 1):
            raise InputError(f"purity must be a share above 0 and up to 1, not {self.purity!r}")


def _like(table: Table, rows: Floats) -> Any:
    """Encoded rows in the container and dtypes of the table, as its oracle expects them."""
    container = table.container.take(np.zeros(len(rows), dtype=np.intp))
    if container.is_numeric_array:
        return rows.astype(container.array.dtype).reshape(container.shape)
    values = {
        index: encoded if column.categories is None else column.decode(encoded)
        for index, (column, encoded) in enumerate(zip(table.columns, rows.T, strict=True))
    }
    rebuilt = container.rebuild(values, np.ones(len(rows), dtype=bool))
    if not isinstance(rebuilt, pd.DataFrame):
        return rebuilt
    assert container.frame is not None
    return rebuilt.astype(container.frame.dtypes.to_dict()).reset_index(drop=True)
