"""The software and hardware behind a result."""

import contextlib
import os
import platform
import sys
from importlib import metadata
from pathlib import Path

_ALWAYS = ("boxwood", "numpy", "numba", "scikit-learn", "highspy", "pulp", "z3-solver")
_IF_IN_USE = ("xgboost", "lightgbm", "catboost", "onnxruntime")


def environment() -> dict[str, str]:
    versions = {name: metadata.version(name) for name in _ALWAYS}
    versions |= {name: module.__version__ for name in _IF_IN_USE if (module := sys.modules.get(name))}
    machine = f"{_processor()}, {os.cpu_count()} cores, {platform.system()}"
    return {"python": platform.python_version(), **versions, "machine": machine}


def _processor() -> str:
    with contextlib.suppress(OSError):  # on Linux, `platform` knows only the architecture
        for line in Path("/proc/cpuinfo").read_text().splitlines():
            if line.startswith("model name"):
                return line.partition(":")[2].strip()
    return platform.processor() or platform.machine()
