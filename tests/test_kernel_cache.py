"""Kernels are compiled again when a source changes, and the cache is never needed for an answer.

Only kernels of one line start from an empty cache here, since the real ones take over a minute.
"""

import ast
import errno
import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import numba
import numpy as np
import pytest
from numba.core import caching, event

import boxwood
from boxwood import compiled
from boxwood.compiled import cache
from boxwood.compiled.cache import KERNEL_SOURCES


def test_the_cache_is_keyed_on_every_module_that_a_kernel_reads():
    root = Path(boxwood.__file__).parent
    keyed = {path for pattern in KERNEL_SOURCES for path in root.glob(pattern)}
    read = set()
    for path in root.rglob("*.py"):
        tree = ast.parse(path.read_text("utf-8"))
        imports = [
            n for n in ast.walk(tree) if isinstance(n, ast.ImportFrom) and "boxwood." in (n.module or "")
        ]
        home = {
            alias.name: Path(importlib.util.find_spec(n.module).origin) for n in imports for alias in n.names
        }
        for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
            decorators = {ast.unparse(decorator).split("(")[0] for decorator in function.decorator_list}
            if decorators & {"kernel", "kernel_if", "entry_point", "inlined"}:
                names = {n.id for line in function.body for n in ast.walk(line) if isinstance(n, ast.Name)}
                constants = [node for node in tree.body if isinstance(node, ast.Assign)]
                names |= {n.id for line in constants for n in ast.walk(line) if isinstance(n, ast.Name)}
                read |= {path, *(home[name] for name in names & home.keys())}
    assert root / "query/trees/margins.py" in read
    assert read <= keyed


def test_after_the_compile_command_no_call_needs_another_kernel():
    script = Path(__file__).with_name("calls_after_compile.py")
    finished = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert finished.returncode == 0, finished.stderr


SOURCE = """
from boxwood.compiled import kernel

def double(x):
    return 2 * x

@kernel
def entry(array, index):
    return array[index]

def entries(array, index):
    return array[-1], entry(array, index)
"""


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Gives a kernel as a new process would find it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    source = tmp_path / "small_kernels.py"
    source.write_text(SOURCE)

    def load(name="double"):
        spec = importlib.util.spec_from_file_location("small_kernels", source)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "small_kernels", module)
        spec.loader.exec_module(module)
        return compiled.entry_point(getattr(module, name))

    return load


def compiles(call):
    with event.install_recorder("numba:compile") as recorder:
        call()
    return bool(recorder.buffer)


def test_a_negative_index_counts_from_the_end(start):
    middle = np.arange(10)[3:7]
    assert start("entries")(middle, -2) == (6, 5)


@pytest.mark.skipif(os.environ.get("NUMBA_BOUNDSCHECK") != "1", reason="bounds are not being checked")
def test_bounds_are_checked_in_callees(start):
    with pytest.raises(IndexError):
        start("entries")(np.arange(10)[3:7], 4)


def test_each_kind_of_argument_gets_its_own_code(start):
    double, entries, numbers = start(), start("entries"), np.arange(6)
    assert [double(1), double(1.25), double(1)] == [2, 2.5, 2]
    assert [entries(array, 1) for array in (numbers, numbers[::2], numbers / 2)] == [
        (5, 1),
        (4, 2),
        (2.5, 0.5),
    ]


def test_other_sources_or_bounds_checks_compile_again(start, monkeypatch):
    assert [compiles(lambda: start()(2)) for _ in range(2)] == [True, False]
    monkeypatch.setattr(cache, "_digest_of_kernel_sources", lambda: "edited")
    assert compiles(lambda: start()(2))
    monkeypatch.setattr(numba.config, "BOUNDSCHECK", not numba.config.BOUNDSCHECK)
    assert compiles(lambda: start()(2))


def test_kernels_never_run_uncompiled(start, monkeypatch):
    monkeypatch.setattr(numba.config, "DISABLE_JIT", 1)
    with pytest.raises(boxwood.BoxwoodError, match="NUMBA_DISABLE_JIT"):
        start()(2)


def fill_the_disk(*_, **__):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_full_disk(start, monkeypatch):
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", fill_the_disk)
    assert start()(2) == 4


def test_no_writable_folder(start, monkeypatch):
    monkeypatch.setattr("tempfile.TemporaryFile", fill_the_disk)
    assert start()(2) == 4


def test_an_index_that_was_written_without_its_code(start, monkeypatch):
    assert start()(2) == 4
    monkeypatch.setattr(caching.IndexDataCacheFile, "_save_data", fill_the_disk)
    assert [start()(1.25), start()(1.25)] == [2.5, 2.5]


@pytest.mark.parametrize("suffix", ["nbi", "nbc", "sha256"])
@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda old: old[: len(old) // 2], lambda old: old[:200] + bytes(40) + old[240:]]
)
def test_a_damaged_file_is_replaced(start, tmp_path, suffix, damage):
    start()(2)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert compiles(lambda: start()(2))
    assert start()(2) == 4
    assert not compiles(lambda: start()(2))
