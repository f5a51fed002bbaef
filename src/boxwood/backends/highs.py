"""The MILP, as sparse arrays to HiGHS."""

import threading
from typing import Any

import highspy
import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.backends.base import TIME_LIMIT, Deadline, Status
from boxwood.backends.milp import MilpBackend, Solution
from boxwood.backends.supervise import supervise
from boxwood.encode.milp import Milp, Shortcut
from boxwood.errors import BackendError

_OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "mip_rel_gap": 0.0,
    # The programs come pruned and their relaxations are tight, so these cost more than they save.
    "presolve": "off",
    "simplex_dual_edge_weight_strategy": 1,  # Devex, in place of steepest edge
    "mip_allow_restart": False,
    "mip_detect_symmetry": False,
    "mip_heuristic_run_feasibility_jump": False,
    "mip_heuristic_run_rens": False,
    "mip_heuristic_run_rins": False,
    "mip_heuristic_run_root_reduced_cost": False,
    "mip_lp_age_limit": 1,
    "mip_pool_soft_limit": 1,
    "mip_pscost_minreliable": 0,
    "mip_allow_cut_separation_at_nodes": False,
}
_NONZEROS_OF_A_SLOW_LP = 30_000
_SHARE_TO_FIX = 0.1
_WHOLE = 1e-6


class HighsBackend(MilpBackend):
    """Starts with the linear relaxation, which decides most queries."""

    name = "highs"

    def solve_milp(self, milp: Milp, deadline: Deadline) -> Solution:
        solution = None if milp.shortcut is None else _dive(milp, milp.shortcut, deadline)
        return _Solver(milp).solve(deadline) if solution is None else solution


def _dive(milp: Milp, shortcut: Shortcut, deadline: Deadline) -> Solution | None:
    """Round the relaxation's optimum. While that fails, fix its surest fractions and solve it again."""
    solver = _Solver(milp.relaxed(shortcut.objective))
    relaxed = solver.solve(deadline)
    if relaxed is Status.NONE:
        return relaxed
    while isinstance(relaxed, np.ndarray):
        if (rounded := shortcut.round(relaxed)) is not None:
            return rounded
        doubt = np.abs(relaxed - np.round(relaxed))
        fractional = np.flatnonzero(milp.is_integer & (doubt > _WHOLE))
        if not len(fractional):
            break
        surest = fractional[np.argsort(doubt[fractional])[: 1 + int(_SHARE_TO_FIX * len(fractional))]]
        solver.fix(surest, np.round(relaxed[surest]))
        relaxed = solver.solve(deadline)
    return None


class _Solver:
    def __init__(self, milp: Milp) -> None:
        self._highs = highs = highspy.Highs()
        self._stopped = stopped = threading.Event()
        for option, value in _OPTIONS.items():
            highs.setOptionValue(option, value)
        _load(highs, milp)

        def interrupt_if_stopped(event: Any) -> None:
            event.interrupt(stopped.is_set())

        highs.cbMipInterrupt.subscribe(interrupt_if_stopped)
        if milp.matrix.nnz > _NONZEROS_OF_A_SLOW_LP:  # this one calls Python at every pivot
            highs.cbSimplexInterrupt.subscribe(interrupt_if_stopped)

    def fix(self, variables: Ints, values: Floats) -> None:
        self._highs.changeColsBounds(len(variables), variables.astype(np.int32), values, values)

    def solve(self, deadline: Deadline) -> Solution:
        highs = self._highs
        highs.setOptionValue("time_limit", highs.getRunTime() + deadline.remaining())  # its clock runs on
        if deadline.expired() or supervise(highs.run, self._stopped.set, deadline) is None:
            return TIME_LIMIT
        status = highs.getModelStatus()
        if status == highspy.HighsModelStatus.kInfeasible:
            return Status.NONE
        if highs.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible:
            return np.array(highs.getSolution().col_value)
        if status in (highspy.HighsModelStatus.kTimeLimit, highspy.HighsModelStatus.kInterrupt):
            return TIME_LIMIT
        return f"HiGHS stopped with the status {highs.modelStatusToString(status)!r}"


def _load(highs: Any, milp: Milp) -> None:
    matrix = milp.matrix
    status = highs.passModel(
        matrix.shape[1],
        matrix.shape[0],
        matrix.nnz,
        int(highspy.MatrixFormat.kRowwise),
        int(highspy.ObjSense.kMinimize),
        0.0,
        milp.objective,
        milp.lower,
        milp.upper,
        milp.row_lower,
        milp.row_upper,
        matrix.indptr.astype(np.int32),
        matrix.indices.astype(np.int32),
        matrix.data,
        milp.is_integer.astype(np.int32),
    )
    if status == highspy.HighsStatus.kError:
        raise BackendError("HiGHS refused the model")
