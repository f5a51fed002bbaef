"""Only a solver's own "infeasible" is a proof."""

import importlib.util
from types import SimpleNamespace

import pulp
import pytest
from zoo import forest, numeric_data

import boxwood as bw

X, Y = numeric_data(0)
MODEL = forest().fit(X, Y)


def ask(solver):
    return bw.verify(MODEL, X[:25], epsilon=0.4, presolve=False, backend=bw.PulpBackend(solver))


def always_infeasible(kind, solver_model=None):
    class Solver(kind):
        def __init__(self):
            pulp.LpSolver.__init__(self, msg=False)

        def __del__(self):
            pass

        def available(self):
            return True

        def actualSolve(self, problem):
            problem.solverModel = solver_model
            problem.assignStatus(pulp.LpStatusInfeasible)
            return pulp.LpStatusInfeasible

    return Solver()


CPLEX_CODES = SimpleNamespace(
    infeasible=3, infeasible_or_unbounded=4, MIP_infeasible=103, MIP_infeasible_or_unbounded=119
)
CPLEX_OUT_OF_TIME = SimpleNamespace(solution=SimpleNamespace(status=CPLEX_CODES, get_status=lambda: 108))


@pytest.mark.parametrize(
    ("solver", "reason"),
    [
        (always_infeasible(pulp.CPLEX_CMD), "not known to be a proof"),
        (always_infeasible(pulp.YAPOSIB), "not known to be a proof"),
        (always_infeasible(pulp.CPLEX_PY, CPLEX_OUT_OF_TIME), "itself does not"),
        (always_infeasible(pulp.GUROBI, SimpleNamespace(Status=9)), "itself does not"),
        (pulp.HiGHS(msg=False, objective_bound=-1.0), "cutoff"),
    ],
)
def test_a_doubtful_infeasible_proves_nothing(solver, reason):
    result = ask(solver)
    assert any(reason in text for text in result.reasons)
    assert not ((result.verdicts == "verified") & (result.backends != "presolve")).any()


@pytest.mark.parametrize(
    ("name", "library"),
    [("HiGHS", "highspy"), ("GUROBI", "gurobipy"), ("CPLEX_PY", "cplex"), ("SCIP_PY", "pyscipopt")],
)
def test_a_known_solver_proves_though_it_has_been_used(name, library):
    if importlib.util.find_spec(library) is None:
        pytest.skip(f"needs {library}")
    solver, earlier = getattr(pulp, name)(msg=False), pulp.LpProblem("earlier")
    variable = earlier.add_variable("x", 0, 1, pulp.LpInteger)
    earlier += variable
    earlier += variable >= 2
    earlier.solve(solver)
    expected = bw.verify(MODEL, X[:25], epsilon=0.4).verdicts.tolist()
    assert set(expected) == {"verified", "violated"}
    assert ask(solver).verdicts.tolist() == expected


@pytest.mark.parametrize("method", ["available", "actualSolve"])
@pytest.mark.parametrize("error", [KeyError("licence"), SystemExit("licence")])
def test_any_exception_of_a_solver_is_a_backend_error(method, error):
    def fail(*_):
        raise error

    with pytest.raises(bw.BackendError, match="licence"):
        ask(type("Failing", (pulp.HiGHS,), {method: fail})(msg=False))
