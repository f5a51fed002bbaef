"""The MILP, as sparse arrays to HiGHS."""

import threading
from typing import Any

import highspy
import numpy as np

from boxwood.backends.base import TIME_LIMIT, Deadline, Status
from boxwood.backends.milp import MilpBackend, Solution
from boxwood.backends.supervise import supervise
from boxwood.encode.milp import Milp
from boxwood.errors import BackendError

_OPTIONS: dict[str, Any] = {
    "output_flag": False,
    "mip_rel_gap": 0.0,
    # The programs come pruned and their relaxations are tight, so these cost more than they save.
    "presolve": "off",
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


class HighsBackend(MilpBackend):
    """Solves the linear relaxation first, which decides most queries."""

    name = "highs"

    def solve_milp(self, milp: Milp, deadline: Deadline) -> Solution:
        if milp.shortcut is not None:
            relaxed = _run(milp.relaxed(milp.shortcut.objective), deadline)
            if relaxed is Status.NONE:
                return relaxed
            if isinstance(relaxed, np.ndarray) and (rounded := milp.shortcut.round(relaxed)) is not None:
                return rounded
        return TIME_LIMIT if deadline.expired() else _run(milp, deadline)


def _run(milp: Milp, deadline: Deadline) -> Solution:
    highs = highspy.Highs()
    for option, value in {**_OPTIONS, "time_limit": deadline.remaining()}.items():
        highs.setOptionValue(option, value)
    _load(highs, milp)
    stopped = threading.Event()

    def interrupt_if_stopped(event: Any) -> None:
        event.interrupt(stopped.is_set())

    highs.cbMipInterrupt.subscribe(interrupt_if_stopped)
    if milp.matrix.nnz > _NONZEROS_OF_A_SLOW_LP:  # this one calls Python at every pivot
        highs.cbSimplexInterrupt.subscribe(interrupt_if_stopped)
    if supervise(highs.run, stopped.set, deadline) is None:
        return TIME_LIMIT
    status = highs.getModelStatus()
    if highs.getInfo().primal_solution_status == highspy.kSolutionStatusFeasible:
        return np.array(highs.getSolution().col_value)
    if status == highspy.HighsModelStatus.kInfeasible:
        return Status.NONE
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
