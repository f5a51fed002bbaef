"""A pandas frame as polars would hold it."""

from typing import Any

import numpy as np
import pandas as pd

from boxwood.model.columns import numpy_dtype_of


def to_polars(frame: pd.DataFrame) -> Any:
    import polars

    def convert(name: str, column: pd.Series) -> Any:
        series = polars.Series(name, column.astype(object).where(column.notna(), None).tolist(), strict=False)
        if isinstance(column.dtype, pd.CategoricalDtype) and column.cat.categories.dtype.kind == "O":
            return series.cast(polars.Enum(list(column.cat.categories)))
        if series.dtype == polars.Null and column.dtype.kind not in "iuf":
            return series.cast(polars.Boolean if column.dtype.kind == "b" else polars.String)
        if column.dtype.kind in "iuf":  # a pipeline computes in the precision that it is given
            return series.cast(polars.Series(np.zeros(0, numpy_dtype_of(column.dtype))).dtype)
        return series

    return polars.DataFrame([convert(name, column) for name, column in frame.items()])
