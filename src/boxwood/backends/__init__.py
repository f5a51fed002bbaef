"""The backends, by name."""

from importlib import import_module

from boxwood.backends.base import Backend
from boxwood.errors import InputError

# Imported on first use: each solver's library takes a while to load.
_BUILT_IN = {
    "auto": "auto.AutoBackend",
    "box": "box.BoxBackend",
    "cbc": "cbc.CbcBackend",
    "highs": "highs.HighsBackend",
    "z3": "z3.Z3Backend",
}


def get_backend(backend: str | Backend) -> Backend:
    if isinstance(backend, str):
        if backend not in _BUILT_IN:
            raise InputError(f"there is no backend {backend!r}; choose from {', '.join(_BUILT_IN)}")
        module, name = _BUILT_IN[backend].split(".")
        backend = getattr(import_module(f"{__package__}.{module}"), name)()
    if isinstance(backend, type) or not isinstance(backend, Backend):
        raise InputError("a backend is a name, or an object with `name`, `accepts()` and `solve()`")
    return backend
