"""How large a file may claim that its model is. Checked before anything of that size is built."""

from boxwood.errors import ModelError
from boxwood.model.tree_model import MAX_CLASSES

_LIMITS = {"columns": 2**20, "classes": MAX_CLASSES, "category codes": 2**20}


def within_limit(count: int, what: str) -> int:
    if not 0 < count <= _LIMITS[what]:
        raise ModelError(f"the model has {count:,} {what}; it must have from 1 to {_LIMITS[what]:,}")
    return count
