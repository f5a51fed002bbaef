"""Kernels are compiled again when a source changes, and the cache is never needed for an answer."""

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
from boxwood.kernel_sources import kernel_sources


def test_sources_are_followed_through_every_form_of_import(tmp_path):
    texts = {
        "compiled": "",
        "a/kernels": "from top.compiled import kernel\nfrom top.b import (\n  x,  # (first)\n  listed,\n)",
        "a/relative": "from .. import compiled\nfrom .near import y",
        "a/near": "",
        "b/__init__": "",
        "b/listed": "def late():\n    import top.b.deep as deep",
        "b/deep": "from top.a.kernels import z",
        "b/caller": "from top.a.kernels import z",
    }
    for name, text in texts.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / f"{name}.py").write_text(text)
    found = {name.removeprefix("top.") for name in kernel_sources(tmp_path, "top.compiled")}
    assert found == {"compiled", "a.kernels", "a.relative", "a.near", "b", "b.listed", "b.deep"}


def test_the_margins_are_among_the_sources():
    found = kernel_sources(Path(boxwood.__file__).parent, compiled.__name__)
    assert any(name.endswith(".margins") for name in found)
    assert not any(".cli." in name for name in found)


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
