"""LIBSVM rows: a label, then `index:value` pairs."""

from pathlib import Path
from typing import Any

import numpy as np

from boxwood.arrays import Array
from boxwood.data.sparse_rows import SparseRows
from boxwood.errors import InputError
from boxwood.model.model import Model
from boxwood.model.tree_model import TreeModel
from boxwood.model.trees import LEAF


def read_libsvm(
    path: Path, model: Model, absent: str | None, first_index: int | None
) -> tuple[SparseRows | Array, Array]:
    from sklearn.datasets import load_svmlight_file

    matrix, labels = load_svmlight_file(str(path), zero_based=True)
    if not len(labels):
        raise InputError("it has no rows")
    width = len(model.columns)
    if first_index is None:
        first_index = _first_index(matrix, model)
    if first_index not in (0, 1) or (matrix.indices < first_index).any():
        raise InputError("--first-index must be 0 or 1, and no greater than any index in the file")
    matrix = matrix[:, first_index:]
    if matrix.shape[1] > width and not model.habits.takes_more_columns:
        raise InputError(f"it has {matrix.shape[1]} features, but the model has {width}")
    matrix.resize(matrix.shape[0], max(width, matrix.shape[1]))

    is_mirrored = model.habits.sparse_rows == "allowed" and model.habits.absent_is_missing is not None
    if not (absent or is_mirrored) and matrix.nnz < np.prod(matrix.shape):
        raise InputError(
            "this model computes differently on sparse rows; if it runs on dense ones, "
            "say what the entries that are left out become with --absent zero or --absent missing"
        )
    if absent not in ("zero", "missing") and (absent or _absences_matter(matrix, model)):
        raise InputError(
            "XGBoost reads the entries that it leaves out as missing, but most benchmarks mean zero; "
            "say which with --absent zero or --absent missing"
        )
    rows = SparseRows.of(matrix, absent_is_missing=absent == "missing")
    if model.classes is not None and model.classes.tolist() == [0, 1] and set(labels) <= {-1, 1}:
        labels = np.maximum(labels, 0)  # the format's usual names for two classes
    # An import that takes its categories from the table reads them from an array.
    takes_categories = model.habits.depends_on_table and any(c.categories is not None for c in model.columns)
    return rows[:] if takes_categories else rows, labels


def _absences_matter(matrix: Any, model: Model) -> bool:
    if not (isinstance(model, TreeModel) and model.habits.absent_is_missing):
        return False
    used = np.unique(model.trees.column[model.trees.column != LEAF])
    return bool((np.bincount(matrix.indices, minlength=matrix.shape[1])[used] < matrix.shape[0]).any())


def _first_index(matrix: Any, model: Model) -> int:
    width = len(model.columns)
    if model.habits.takes_more_columns or not matrix.nnz or matrix.indices.min() == 0:
        return 0  # a dump's features are the file's own indices
    if matrix.shape[1] > width:
        return 1
    raise InputError("its indices could count from 0 or from 1; say which with --first-index")
