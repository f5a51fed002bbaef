"""Loops over queries: for a counterexample, a distance or an extreme score."""

import numpy as np

from boxwood.data.boxes import Block
from boxwood.model.decision import Decision
from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.tree_model import TreeModel
from boxwood.query.trees.cells import Holes
from boxwood.search.networks.searcher import NetworkSearcher
from boxwood.search.searcher import Searcher
from boxwood.search.trees.committee import CommitteeSearcher
from boxwood.search.trees.searcher import TreeSearcher


def searcher_for(model: Model, block: Block) -> Searcher:
    """For any box whose columns are whole, or free, as the block's are."""
    if isinstance(model, NetworkModel):
        return NetworkSearcher(model, block.whole)
    assert isinstance(model, TreeModel)
    ensemble = model.ensemble(frozenset(np.flatnonzero(block.whole).tolist()))
    holes, rule = Holes(ensemble, block.allowed), model.scoring.rule
    if isinstance(rule, Decision) and not rule.adds_up:
        return CommitteeSearcher(ensemble, holes, rule)
    return TreeSearcher(ensemble, holes)
