"""Grows a surrogate tree, best leaf first."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import binom

from boxwood.arrays import Bools, Floats, Ints
from boxwood.explain.densities import Densities, Path
from boxwood.explain.splitting import Splitter
from boxwood.model.rules import Node

_SIGNIFICANCE = 0.05
_ROWS_FOR_OWN_DENSITIES = 10


class _Sample(NamedTuple):
    rows: Floats
    labels: Ints

    def take(self, which: Any) -> "_Sample":
        return _Sample(self.rows[which], self.labels[which])


@dataclass(eq=False)
class _Leaf:
    node: Node
    path: Path
    sample: _Sample
    n_real: int
    """The real rows come first."""
    model_rows: _Sample
    """What its densities are made of: its own real rows or, if it has too few, the nearest ancestor's."""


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
        real = _Sample(rows, self.oracle(rows))
        root = self._leaf(densities, 1.0, (), real, len(rows), real)
        leaves, n_tests = [root], 0
        while leaves and n_tests < self.max_nodes:
            leaf = max(leaves, key=lambda leaf: leaf.node.reach * (1 - leaf.node.shares.max()))
            leaves.remove(leaf)
            if self._is_pure(leaf.sample.labels):
                continue
            if (test := Splitter(*leaf.sample, self.categorical).best_test(self.max_terms)) is None:
                continue
            passes, children = test.holds(leaf.sample.rows), []
            for outcome in (True, False):
                chosen = passes == outcome
                sample = (leaf.sample.take(chosen), int(chosen[: leaf.n_real].sum()), leaf.model_rows)
                path = (*leaf.path, (test, outcome))
                children.append(self._leaf(densities, leaf.node.reach * chosen.mean(), path, *sample))
            leaf.node.test, leaf.node.children = test, tuple(child.node for child in children)
            leaves += children
            n_tests += 1
        return root.node

    def _leaf(
        self, densities: Densities, reach: float, path: Path, sample: _Sample, n_real: int, fallback: _Sample
    ) -> _Leaf:
        """Make up the rows to `min_samples`, with one call to the oracle."""
        model_rows = sample.take(slice(n_real)) if n_real >= _ROWS_FOR_OWN_DENSITIES else fallback
        if (lacking := self.min_samples - len(sample.rows)) > 0:
            # Columns drawn independently lose their correlations. Drawing class by class keeps those
            # that come from the classes, so that the rows stay near the data.
            counts = self.random.multinomial(lacking, np.bincount(sample.labels) / len(sample.labels))
            parts = []
            for label in np.flatnonzero(counts):
                of_class = model_rows.rows[model_rows.labels == label]
                real = of_class if len(of_class) >= _ROWS_FOR_OWN_DENSITIES else model_rows.rows
                parts.append(densities.draw(counts[label], real, path, sample.rows[sample.labels == label]))
            drawn = np.concatenate(parts)
            labels = np.append(sample.labels, self.oracle(drawn))
            sample = _Sample(np.concatenate([sample.rows, drawn]), labels)
        shares = np.bincount(sample.labels) / len(sample.labels)
        return _Leaf(Node(shares, reach), path, sample, n_real, model_rows)

    def _is_pure(self, labels: Ints) -> bool:
        """Would so large a majority be unlikely if one class had only a share `purity` of the node?"""
        return bool(binom.sf(np.bincount(labels).max() - 1, len(labels), self.purity) < _SIGNIFICANCE)


def merge_agreeing(root: Node) -> None:
    """Turn each subtree whose leaves all give one label into a leaf."""
    for node, _ in reversed(list(root.walk())):
        children = node.children
        if not any(c.children for c in children) and len({c.shares.argmax() for c in children}) == 1:
            reaches = [child.reach for child in children]
            node.shares = np.average([child.shares for child in children], axis=0, weights=reaches)
            node.test, node.children = None, ()
