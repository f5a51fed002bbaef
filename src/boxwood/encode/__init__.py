"""Queries as MILPs and SMT formulas. Nothing here imports a solver."""

from collections.abc import Callable
from typing import Any, TypeVar

from boxwood.encode.milp import Milp
from boxwood.encode.network_milp import encode_network_milp
from boxwood.encode.network_smt import encode_network_smt
from boxwood.encode.smt import Formula
from boxwood.encode.tree_milp import encode_tree_milp
from boxwood.encode.tree_smt import encode_exact, encode_order
from boxwood.query.networks.query import NetworkQuery
from boxwood.query.trees.query import TreeQuery

Encoding = TypeVar("Encoding")

MILP_ENCODERS: dict[type, Callable[..., Milp]] = {
    TreeQuery: encode_tree_milp,
    NetworkQuery: encode_network_milp,
}
SMT_ENCODERS: dict[type, tuple[Callable[..., Formula], ...]] = {
    TreeQuery: (encode_order, encode_exact),
    NetworkQuery: (encode_network_smt,),
}
"""The fastest first, which may admit near misses. The last is standard SMT-LIB."""


def encode_in_time(
    encode: Callable[..., Encoding], query: Any, is_late: Callable[[], bool]
) -> Encoding | None:
    """None if it got late. A network's encoding multiplies its layers out, which can take long."""
    try:
        return encode(query, is_late) if isinstance(query, NetworkQuery) else encode(query)
    except TimeoutError:
        return None
