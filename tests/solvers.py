"""Solves an exported file as another program would."""

import highspy
import z3


def is_feasible(path):
    if path.endswith(".lp"):
        highs = highspy.Highs()
        highs.setOptionValue("output_flag", False)
        assert highs.readModel(path) != highspy.HighsStatus.kError
        highs.run()
        return {"Optimal": True, "Infeasible": False}[highs.modelStatusToString(highs.getModelStatus())]
    solver = z3.Solver()
    solver.from_file(path)
    return {"sat": True, "unsat": False}[str(solver.check())]
