"""Kernels are compiled again when a source changes, and the cache is never needed for an answer."""

import ast
import errno
import importlib.util
import os
import sys
from pathlib import Path

import numba
import pytest
from numba.core import caching

import boxwood
from boxwood import compiled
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
            if {"kernel", "entry_point", "inlined"} & {ast.unparse(d) for d in function.decorator_list}:
                names = {n.id for line in function.body for n in ast.walk(line) if isinstance(n, ast.Name)}
                constants = [node for node in tree.body if isinstance(node, ast.Assign)]
                names |= {n.id for line in constants for n in ast.walk(line) if isinstance(n, ast.Name)}
                read |= {path, *(home[name] for name in names & home.keys())}
    assert root / "query/trees/margins.py" in read
    assert read <= keyed


@pytest.fixture
def start(tmp_path, monkeypatch):
    """Gives a kernel as a new process would find it."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    source = tmp_path / "doubling.py"
    source.write_text("def double(x):\n    return 2 * x\n")

    def load():
        spec = importlib.util.spec_from_file_location("doubling", source)
        module = importlib.util.module_from_spec(spec)
        monkeypatch.setitem(sys.modules, "doubling", module)
        spec.loader.exec_module(module)
        return compiled.entry_point(module.double)

    return load


def fill_the_disk(*_):
    raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def test_a_full_disk(start, monkeypatch):
    monkeypatch.setattr(caching.IndexDataCacheFile, "_open_for_write", fill_the_disk)
    assert start()(2) == 4


def test_an_index_that_names_another_overloads_code(start, monkeypatch):
    first = start()
    assert first(2) == 4
    first._cache.flush()
    monkeypatch.setattr(caching.IndexDataCacheFile, "_save_data", fill_the_disk)
    assert [start()(1.25), start()(1.25)] == [2.5, 2.5]


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize(
    "damage", [lambda _: b"", lambda old: old[: len(old) // 2], lambda old: old[:200] + bytes(40) + old[240:]]
)
def test_a_damaged_file_is_replaced(start, tmp_path, suffix, damage):
    start()(2)
    (file,) = tmp_path.rglob(f"*.{suffix}")
    file.write_bytes(damage(file.read_bytes()))
    assert start()(2) == 4
    later = start()
    assert later(2) == 4 and later.stats.cache_hits
