import gc
import os
import subprocess
import sys

# Tiny models fit faster on one thread, and test workers do not fight over cores.
os.environ.setdefault("OMP_NUM_THREADS", "1")
os.environ.setdefault("MPLBACKEND", "Agg")

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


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
