"""The MILP through PuLP: to the CBC that ships with it, or to any other solver that it drives."""

import contextlib
import copy
import math
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import pulp

from boxwood.backends.base import TIME_LIMIT, Deadline, Status
from boxwood.backends.milp import MilpBackend, Solution
from boxwood.backends.pulp_proofs import doubt_about_infeasible
from boxwood.backends.supervise import supervise
from boxwood.encode.milp import Milp
from boxwood.errors import BackendError, InputError

# CBC reports "infeasible" if its time runs out while it is preprocessing, so that is off. Without it,
# CBC 2.10.3 crashes on a program that its bounds alone refute, and only then is it tried.
_PREPROCESSING_IN_TURN = (("preprocess off",), ())
# CBC drops a node whose binaries look whole but fail once rounded, and its scaling distorts its tolerances.
# With real coefficients, either can give a false "infeasible", so it has to say so again with these.
_SECOND_OPINION = ("scaling off", "integerTolerance 1e-10", "primalTolerance 1e-9")
# A solver's own limit only stops an orphan. Set later than ours, it cannot colour an answer that we accept.
_OWN_LIMIT_DELAY = 2
_SHARE_TO_OPTIMISE = 0.8


class PulpBackend(MilpBackend):
    """Solves the MILP with a PuLP solver object, such as `pulp.GUROBI(msg=False)`.

    Boxwood works on copies of it, and sets their time limit and temporary folder. Any solver can
    find examples, but only COIN_CMD, HiGHS, GUROBI, CPLEX_PY and SCIP_PY can prove that there are none.
    """

    def __init__(self, solver: Any) -> None:
        if not isinstance(solver, pulp.LpSolver):
            raise InputError("PulpBackend takes a PuLP solver object, such as pulp.HiGHS(msg=False)")
        with _as_backend_error(solver.name):
            is_available = solver.available()
        if not is_available:
            raise InputError(f"PuLP cannot find the solver {solver.name}; install it or give its path")
        if not solver.mip:
            raise InputError("the PuLP solver must have mip=True")
        self._solver = solver
        self.name = f"pulp:{solver.name}"

    def solve_milp(self, milp: Milp, deadline: Deadline) -> Solution:
        problem, variables = _to_pulp(milp, deadline)
        if deadline.expired():
            return TIME_LIMIT
        solver = _fresh_copy(self._solver)
        seconds = deadline.remaining()
        solver.timeLimit = math.ceil(seconds) + _OWN_LIMIT_DELAY if math.isfinite(seconds) else None
        if milp.objective.any() and math.isfinite(seconds):
            solver.timeLimit = max(0.01, _SHARE_TO_OPTIMISE * seconds)  # in time to write its best point
        own_deadline = Deadline(solver.timeLimit or math.inf)
        with tempfile.TemporaryDirectory(prefix="boxwood-", ignore_cleanup_errors=True) as folder:
            # A fresh folder each time: some CBC builds append to an old solution file.
            solver.tmpDir, solver.keepFiles = folder, False
            stopped = threading.Event()

            def solve() -> int:
                if not isinstance(solver, pulp.COIN_CMD):
                    return int(problem.solve(solver))
                status = _run_cbc(solver, problem, stopped)
                if milp.is_delicate and status == pulp.LpStatusInfeasible:
                    solver.options = [*solver.options, *_SECOND_OPINION]
                    status = _run_cbc(solver, problem, stopped)
                return status

            def stop() -> None:
                stopped.set()
                _kill_users_of(folder)

            with _as_backend_error(self.name):
                status = supervise(solve, stop, deadline)
                if status == pulp.LpStatusInfeasible:
                    if own_deadline.expired():
                        return TIME_LIMIT
                    return doubt_about_infeasible(solver, problem) or Status.NONE
        if status == pulp.LpStatusOptimal and problem.sol_status in (1, 2):
            return np.array([variable.varValue or 0.0 for variable in variables])
        return (
            TIME_LIMIT
            if deadline.expired() or own_deadline.expired()
            else f"{self.name} stopped with {pulp.LpStatus.get(status)!r}"
        )


class CbcBackend(PulpBackend):
    def __init__(self) -> None:
        super().__init__(pulp.COIN_CMD(path=pulp.PULP_CBC_CMD.pulp_cbc_path, msg=False))
        self.name = "cbc"


@contextlib.contextmanager
def _as_backend_error(name: str) -> Iterator[None]:
    try:
        yield
    except (Exception, SystemExit) as error:  # each solver's library has exceptions of its own
        raise BackendError(f"{name} failed: {type(error).__name__}: {error}") from error


def _fresh_copy(original: Any) -> Any:
    solver = copy.copy(original)
    solver.optionsDict = dict(solver.optionsDict)
    if isinstance(solver, pulp.GUROBI):
        # Once it has solved something it keeps that model, and would add our rows to the old ones.
        solver.model, solver.init_gurobi = None, False
    return solver


def _to_pulp(milp: Milp, deadline: Deadline) -> tuple[Any, list[Any]]:
    problem = pulp.LpProblem("boxwood", pulp.LpMinimize)
    traits = zip(milp.lower.tolist(), milp.upper.tolist(), milp.is_integer.tolist(), strict=True)
    variables = [
        problem.add_variable(f"v{index}", low, high, pulp.LpInteger if integer else pulp.LpContinuous)
        for index, (low, high, integer) in enumerate(traits)
    ]
    # Every variable is listed here, at no cost if need be, so that PuLP writes and reads them all.
    problem.setObjective(pulp.LpAffineExpression(zip(variables, milp.objective.tolist(), strict=True)))
    starts, indices, data = (
        part.tolist() for part in (milp.matrix.indptr, milp.matrix.indices, milp.matrix.data)
    )
    for row, (low, high) in enumerate(zip(milp.row_lower.tolist(), milp.row_upper.tolist(), strict=True)):
        if row % 1024 == 0 and deadline.expired():
            break
        terms = [(variables[indices[entry]], data[entry]) for entry in range(starts[row], starts[row + 1])]
        sense, side = (pulp.LpConstraintLE, high) if low == -np.inf else (pulp.LpConstraintGE, low)
        sense = pulp.LpConstraintEQ if low == high else sense
        expression = pulp.LpAffineExpression(terms or [(variables[0], 0.0)])
        problem.addConstraint(pulp.LpConstraint(expression, sense, f"r{row}", side))
    return problem, variables


def _run_cbc(solver: Any, problem: Any, stopped: threading.Event) -> int:
    """As PuLP would, except that PuLP splits the command at each space in the folder's path."""
    model, solution = Path(solver.tmpDir, "model.mps"), Path(solver.tmpDir, "model.sol")
    variables, variable_names, row_names, _ = problem.writeMPS(str(model), rename=1)
    options = [*solver.options, *solver.getOptions()]
    if solver.timeLimit is not None:
        options += [f"sec {solver.timeLimit}", "timeMode elapsed"]
    output = None if solver.msg else subprocess.DEVNULL
    for preprocessing in _PREPROCESSING_IN_TURN:
        if stopped.is_set():
            return int(pulp.LpStatusUndefined)
        steps = [*options, *preprocessing, "solve", "printingOptions all"]
        words = [word for step in steps for word in f"-{step}".split()]
        command = [solver.path, str(model), *words, "-solution", str(solution)]
        solution.unlink(missing_ok=True)
        finished = subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, check=False
        )
        if finished.returncode == 0 and solution.exists():
            break
    else:
        return int(pulp.LpStatusUndefined)
    status, values, *_, solution_status = solver.readsol_MPS(
        str(solution), problem, variables, variable_names, row_names
    )
    problem.assignVarsVals(values)
    problem.assignStatus(status, solution_status)
    return int(status)


def _kill_users_of(folder: str) -> None:
    """PuLP keeps no handle on the process that it starts, but the command names the folder."""
    for process in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.Error):
            if any(folder in word for word in process.cmdline()):
                process.kill()
