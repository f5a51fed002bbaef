import gc
import math
import os
import subprocess
import sys
import zlib
from collections import defaultdict

# Tiny models fit faster on one thread, and test workers do not fight over cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--every-case", action="store_true", help="run all cases of the `many_cases` tests")


def pytest_collection_modifyitems(config, items):
    """Of a slow test that tries many models alike, a fixed third of the cases runs by default."""
    cases_by_test = defaultdict(list)
    for item in items:
        if item.get_closest_marker("many_cases") and not config.getoption("--every-case"):
            cases_by_test[item.function].append(item)
    left_out = []
    for cases in cases_by_test.values():
        cases.sort(key=lambda item: zlib.crc32(item.name.encode()))
        left_out += cases[math.ceil(len(cases) / 3) :]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


def pytest_collection_finish():
    """The libraries are imported by now, and each full collection would walk all their objects again."""
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture
def boxwood(tmp_path, monkeypatch, capsys):
    """Runs the command in this process, in a fresh folder."""
    from boxwood.cli import main

    def run(*words):
        monkeypatch.setattr(sys, "argv", ["boxwood", *map(str, words)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            main()
        return subprocess.CompletedProcess(words, stop.value.code or 0, *capsys.readouterr())

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("signal.signal", lambda *_: None)
    return run
