"""The box search: branch and bound along the trees' splits. docs/box-search.md explains it."""

from boxwood.backends.box.backend import BoxBackend

__all__ = ["BoxBackend"]
