"""The source files that a kernel's machine code can depend on.

Numba builds the constants and records that a kernel imports into its code, but watches only the kernel's
own file. Imports are found by pattern, since parsing these modules would slow every start.
"""

import hashlib
import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

_FROM = re.compile(r"from +(\.*)([\w.]*) +import *(\([^)]*\)|(?:\\\r?\n|.)*)")
_COMMENT = re.compile(r"#.*")


@cache
def digest_of_kernel_sources(compiler: str) -> str:
    digest = hashlib.sha256()
    for name, text in sorted(kernel_sources(Path(__file__).parent, compiler).items()):
        digest.update(f"{name}\0{text}\0".encode())
    return digest.hexdigest()[:12]


def kernel_sources(root: Path, compiler: str) -> dict[str, str]:
    """The text of the modules that import `compiler`, and of all under `root` that they import in turn."""
    package, last = compiler.partition(".")[0], compiler.rpartition(".")[2]
    modules = dict(_modules(root, package))
    waiting = [
        name
        for name, (home, text) in modules.items()
        if last in text and compiler in _imports(home, text, package)
    ]
    found: dict[str, str] = {}
    while waiting:
        name = waiting.pop()
        if name in modules and name not in found:
            home, found[name] = modules[name]
            waiting += _imports(home, found[name], package)
    return found


def _modules(root: Path, package: str) -> Iterator[tuple[str, tuple[str, str]]]:
    """Each module's name, with the package in which its relative imports start, and its text."""
    for folder, _, files in os.walk(root):
        home = package + folder.removeprefix(str(root)).replace(os.sep, ".")
        for file in files:
            if file.endswith(".py") and not file.startswith("."):
                with open(os.path.join(folder, file), "rb", buffering=0) as source:
                    text = source.read().decode("latin-1")
                yield f"{home}.{file[:-3]}".removesuffix(".__init__"), (home, text)


def _imports(home: str, text: str, package: str) -> list[str]:
    """Every name that could be an imported module. Too many only makes the digest change more often."""
    code = _COMMENT.sub("", text)
    names = re.findall(rf"{package}(?:\.\w+)+", code)
    for dots, module, members in _FROM.findall(code):
        if dots:
            module = f"{home.rsplit('.', len(dots) - 1)[0]}.{module}".rstrip(".")
        if module.startswith(package):
            names += [module, *(f"{module}.{member}" for member in re.findall(r"\w+", members))]
    return names
