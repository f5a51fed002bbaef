"""Numba's cache on disk, made so that a full disk or a damaged file costs only a compilation."""

import contextlib
import hashlib
import pickle
from typing import Any

from numba.core import caching, serialize, sigutils


class _Checksummed(caching.CompileResultCacheImpl):  # type: ignore[misc]
    """Damaged machine code can still be unpickled, and would then crash or miscompute."""

    def reduce(self, compiled: Any) -> tuple[bytes, bytes]:
        content = serialize.dumps(super().reduce(compiled))
        return hashlib.sha256(content).digest(), content

    def rebuild(self, context: Any, stored: tuple[bytes, bytes]) -> Any:
        digest, content = stored
        if hashlib.sha256(content).digest() != digest:
            return None
        return super().rebuild(context, pickle.loads(content))


class KernelCache(caching.FunctionCache):  # type: ignore[misc]
    _impl_class = _Checksummed

    def load_overload(self, signature: Any, context: Any) -> Any:
        try:
            compiled = super().load_overload(signature, context)
        except Exception:  # unpickling can raise anything
            with contextlib.suppress(OSError):
                self.flush()  # or a damaged index would also stop the new code from being saved
            return None
        # The index is written before the code, so after a failed write it can name another overload's file.
        arguments, _ = sigutils.normalize_signature(signature)
        return compiled if compiled and tuple(compiled.signature.args) == tuple(arguments) else None

    def save_overload(self, signature: Any, compiled: Any) -> None:
        with contextlib.suppress(Exception):
            super().save_overload(signature, compiled)
