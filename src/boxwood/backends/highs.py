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

_OPTIONS: dict[str, Any] = {"output_flag": False, "mip_rel_gap": 0.0}


class HighsBackend(MilpBackend):
    name = "highs"

    def solve_milp(self, milp: Milp, deadline: Deadline) -> Solution:
        highs = highspy.Highs()
        for option, value in {**_OPTIONS, "time_limit": deadline.remaining()}.items():
            highs.setOptionValue(option, value)
        _load(highs, milp)
        stopped = threading.Event()

        def interrupt_if_stopped(event: Any) -> None:
            event.interrupt(stopped.is_set())

        highs.cbMipInterrupt.subscribe(interrupt_if_stopped)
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
