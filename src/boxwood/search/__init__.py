"""Loops over queries: for a counterexample, a distance or an extreme score."""

from boxwood.model.model import Model
from boxwood.model.network_model import NetworkModel
from boxwood.model.pair import Pair
from boxwood.model.tree_model import TreeModel
from boxwood.region.region import Block
from boxwood.search.networks.searcher import NetworkSearcher
from boxwood.search.pairs.properties import PairProperty
from boxwood.search.pairs.searcher import PairSearcher
from boxwood.search.properties import Property
from boxwood.search.searcher import Searcher
from boxwood.search.terms.pairs import TermPairSearcher
from boxwood.search.terms.searcher import TermSearcher
from boxwood.search.trees.committee import CommitteeSearcher
from boxwood.search.trees.searcher import TreeSearcher


def searcher_for(model: Model, block: Block, asked: Property | None = None) -> Searcher:
    if isinstance(asked, PairProperty):
        return pair_searcher(asked.model, block, asked)
    if isinstance(model, NetworkModel):
        return NetworkSearcher(model, block, asked)
    assert isinstance(model, TreeModel)
    score = None if asked is None else asked.score
    if model.terms:
        return TermSearcher(model, block, score=score)
    adds_up = model.scoring.adds_up if score is None else score.response is None
    searcher = (TreeSearcher if adds_up else CommitteeSearcher)(model, block, score=score)
    searcher.measures_from_the_row = asked is None or asked.within is not None
    return searcher


def pair_searcher(
    pair: Pair, block: Block, asked: PairProperty | None = None
) -> PairSearcher | TermPairSearcher:
    return (TermPairSearcher if pair.terms else PairSearcher)(pair, block, asked)
