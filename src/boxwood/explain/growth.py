"""Grows a surrogate tree, best leaf first."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.stats import binom

from boxwood.arrays import Bools, Floats, Ints
from boxwood.explain.densities import Densities, Path
from boxwood.explain.splitting import Splitter
from boxwood.model.rules import Node

_SIGNIFICANCE = 0.05
_ROWS_FOR_OWN_DENSITIES = 10


@dataclass(eq=False)
class _Leaf:
    node: Node
    path: Path
    rows: Floats
    labels: Ints
    n_real: int
    """The real rows come first."""
    density_rows: Floats
    """Its own real rows or, if it has too few, the nearest ancestor's."""


@dataclass(frozen=True)
class Grower:
    oracle: Callable[[Floats], Ints]
    """From encoded rows to class indices. It may bring up new classes, which get the next indices."""
    categorical: Bools
    max_nodes: int
    max_terms: int
    min_samples: int
    purity: float
    random: np.random.RandomState

    def grow(self, rows: Floats) -> Node:
        densities = Densities(rows, self.categorical, self.random)
        root = self._leaf(densities, 1.0, (), rows, self.oracle(rows), len(rows), rows)
        leaves, n_tests = [root], 0
        while leaves and n_tests < self.max_nodes:
            leaf = max(leaves, key=lambda leaf: leaf.node.reach * (1 - leaf.node.shares.max()))
            leaves.remove(leaf)
            if self._is_pure(leaf.labels):
                continue
            if (test := Splitter(leaf.rows, leaf.labels, self.categorical).best_test(self.max_terms)) is None:
                continue
            passes, children = test.holds(leaf.rows), []
            for outcome in (True, False):
                own = passes == outcome
                sample = (leaf.rows[own], leaf.labels[own], int(own[: leaf.n_real].sum()), leaf.density_rows)
                path = (*leaf.path, (test, outcome))
                children.append(self._leaf(densities, leaf.node.reach * own.mean(), path, *sample))
            leaf.node.test, leaf.node.children = test, tuple(child.node for child in children)
            leaves += children
            n_tests += 1
        return root.node

    def _leaf(
        self,
        densities: Densities,
        reach: float,
        path: Path,
        rows: Floats,
        labels: Ints,
        n_real: int,
        fallback: Floats,
    ) -> _Leaf:
        """Make up the rows to `min_samples`, with one call to the oracle."""
        density_rows = rows[:n_real] if n_real >= _ROWS_FOR_OWN_DENSITIES else fallback
        if len(rows) < self.min_samples:
            drawn = densities.draw(self.min_samples - len(rows), density_rows, path, rows)
            rows, labels = np.concatenate([rows, drawn]), np.concatenate([labels, self.oracle(drawn)])
        return _Leaf(Node(np.bincount(labels) / len(labels), reach), path, rows, labels, n_real, density_rows)

    def _is_pure(self, labels: Ints) -> bool:
        """Would so large a majority be unlikely if one class had only a share `purity` of the node?"""
        return bool(binom.sf(np.bincount(labels).max() - 1, len(labels), self.purity) < _SIGNIFICANCE)


def merge_agreeing(root: Node) -> None:
    """Turn each subtree whose leaves all give one label into a leaf."""
    for node, _ in reversed(list(root.walk())):
        children = node.children
        if (
            children
            and not any(c.children for c in children)
            and len({c.shares.argmax() for c in children}) == 1
        ):
            node.shares = np.average(
                [c.shares for c in children], axis=0, weights=[c.reach for c in children]
            )
            node.test, node.children = None, ()
