import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(("suite", "column"), [("verify", "Boxwood s"), ("solvers", "plain MILP s")])
def test_a_suite_runs_without_a_folder(suite, column):
    command = [sys.executable, Path(__file__).with_name("run.py"), "--suite", suite, "--case", "cancer-xgb"]
    header, line, *_ = subprocess.check_output([*command, "--rows", "5"], text=True).splitlines()
    assert column in header and line.startswith("cancer-xgb")
