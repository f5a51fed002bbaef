"""When PuLP's "Infeasible" is a proof.

PuLP also says it when CPLEX_CMD finds no solution file, when CPLEX_PY runs out of time without a point,
when YAPOSIB gives up, and more. So it counts only where the solver's own status can be read, and agrees.
Every variable of our programs has bounds, so "infeasible or unbounded" means infeasible.
"""

from collections.abc import Callable
from typing import Any

import pulp

_GUROBI_INFEASIBLE, _GUROBI_INFEASIBLE_OR_UNBOUNDED = 3, 4
# Under these, a solver calls a program infeasible if it has no point that is good enough.
_CUTOFFS = ("cuto", "objective_bound", "objlim")


def _cplex_agrees(model: Any) -> bool:
    codes = model.solution.status
    return model.solution.get_status() in (
        codes.infeasible,
        codes.infeasible_or_unbounded,
        codes.MIP_infeasible,
        codes.MIP_infeasible_or_unbounded,
    )


_AGREES: dict[type, Callable[[Any], bool]] = {
    pulp.COIN_CMD: lambda _: True,  # Boxwood runs CBC itself, and the status is CBC's own word
    pulp.HiGHS: lambda model: model.getModelStatus().name in ("kInfeasible", "kUnboundedOrInfeasible"),
    pulp.GUROBI: lambda model: model.Status in (_GUROBI_INFEASIBLE, _GUROBI_INFEASIBLE_OR_UNBOUNDED),
    pulp.CPLEX_PY: _cplex_agrees,
    pulp.SCIP_PY: lambda model: model.getStatus() == "infeasible",
}


def doubt_about_infeasible(solver: Any, problem: Any) -> str | None:
    """Why this solver's "Infeasible" for this problem is no proof, or None if it is one."""
    agrees = next((check for kind, check in _AGREES.items() if isinstance(solver, kind)), None)
    if agrees is None:
        trusted = ", ".join(kind.__name__ for kind in _AGREES)
        return f"PuLP's 'Infeasible' from {solver.name} is not known to be a proof; use one of {trusted}"
    settings = [*solver.options, *solver.optionsDict, *getattr(solver, "solver_params", ())]
    if any(word in str(setting).lower() for setting in settings for word in _CUTOFFS):
        return f"'Infeasible' from {solver.name} is no proof under a cutoff; remove that option"
    if not agrees(getattr(problem, "solverModel", None)):
        return f"PuLP says 'Infeasible', but {solver.name} itself does not"
    return None
