"""Loops over queries: for a counterexample, a distance or an extreme score."""

from boxwood.data.boxes import Block
from boxwood.model.decision import Decision
from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.pair import Pair
from boxwood.model.tree_model import TreeModel
from boxwood.search.networks.searcher import NetworkSearcher
from boxwood.search.pairs.searcher import PairSearcher
from boxwood.search.searcher import Searcher
from boxwood.search.trees.committee import CommitteeSearcher
from boxwood.search.trees.searcher import TreeSearcher


def searcher_for(model: Model, block: Block) -> Searcher:
    if isinstance(model, NetworkModel):
        return NetworkSearcher(model, block)
    if isinstance(model, Pair):
        return PairSearcher(model, block)
    assert isinstance(model, TreeModel)
    is_committee = isinstance(rule := model.scoring.rule, Decision) and not rule.adds_up
    return (CommitteeSearcher if is_committee else TreeSearcher)(model, block)
