"""Queries as MILPs and SMT formulas. Nothing here imports a solver."""

from collections.abc import Callable
from typing import Any

from boxwood.encode.milp import Milp
from boxwood.encode.network_milp import encode_network_milp
from boxwood.encode.network_smt import encode_network_smt
from boxwood.encode.smt import Formula
from boxwood.encode.tree_milp import encode_tree_milp
from boxwood.encode.tree_smt import encode_exact, encode_order
from boxwood.query.networks.query import NetworkQuery
from boxwood.query.trees.query import TreeQuery

MILP_ENCODERS: dict[type, Callable[[Any], Milp]] = {
    TreeQuery: encode_tree_milp,
    NetworkQuery: encode_network_milp,
}
SMT_ENCODERS: dict[type, tuple[Callable[[Any], Formula], ...]] = {
    TreeQuery: (encode_order, encode_exact),
    NetworkQuery: (encode_network_smt,),
}
"""The fastest first, which may admit near misses. The last is standard SMT-LIB."""
