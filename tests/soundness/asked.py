"""What a user's options mean, worked out without Boxwood, in the user's own container and dtypes."""

import itertools
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse

NUMBERS = ("age", "pay")
_NOT_OPTIONS = ("training", "knows_gaps_in")
WORDS = ("job", "zone")


def _as_polars(frame):
    columns = {name: [None if pd.isna(v) else v for v in column.tolist()] for name, column in frame.items()}
    kinds = {"age": pl.Float64, "pay": pl.Float64, "owner": pl.Boolean, "job": pl.String, "zone": pl.Int64}
    return pl.DataFrame(columns, schema={name: kinds[name] for name in frame})


def _with_nan(frame):
    return frame.astype(object).where(frame.notna(), np.nan)


def _whole_ages(frame):
    return frame.astype({"age": "int16"}) if (frame.age % 1 == 0).all() else frame


# From a frame with floats, objects, categories and nullable booleans.
CONTAINERS = {
    "nullable booleans": lambda frame: frame,
    "object booleans": lambda frame: frame.assign(owner=_with_nan(frame).owner),
    "nullable everything": lambda frame: frame.astype({"age": "Float64", "pay": "Float64"}),
    "arrow": lambda frame: frame.astype({"pay": "double[pyarrow]", "owner": "bool[pyarrow]"}),
    "narrow": lambda frame: _whole_ages(frame).astype({"pay": "float32"}),
    "polars": _as_polars,
    "object array": lambda frame: _with_nan(frame).to_numpy(),
    "lists": lambda frame: _with_nan(frame).to_numpy().tolist(),
    "array": lambda frame: frame.to_numpy(float, na_value=np.nan),
    "sparse": lambda frame: sparse.csr_matrix(frame.to_numpy(float, na_value=np.nan)),
}
WITHOUT_BOOLEANS = ("array", "sparse")


@dataclass
class Asked:
    """Options under the columns' names. `training` is where categories and scales come from."""

    training: pd.DataFrame
    epsilon: float | dict
    scale: str | dict | None
    clip: dict
    direction: dict
    fixed: list
    integer: list
    free: dict
    knows_gaps_in: tuple = ()

    @classmethod
    def draw(cls, random, training, *, has_booleans):
        def maybe(value, otherwise, share=0.3):
            return value if random.random() < share else otherwise

        free = {}
        for name in training.columns.drop([*NUMBERS, *["owner"] * (not has_booleans)]):
            known = training[name].dropna().unique().tolist()
            some = [known[i] for i in random.choice(len(known), random.integers(1, 3), replace=False)]
            free |= maybe({name: maybe(some, None)}, {}, 0.6)
        radii = {name: float(random.choice([0, 0.3, 0.5, 1.2])) for name in NUMBERS}
        return cls(
            training,
            epsilon=maybe(radii["age"], radii),
            scale=maybe(str(random.choice(["iqr", "std", "range"])), maybe({"age": 2, "pay": 0.5}, None)),
            clip=maybe({"age": (20, 29), "pay": (None, 2)}, {}),
            direction=maybe({str(random.choice(NUMBERS)): str(random.choice(["up", "down"]))}, {}),
            fixed=maybe([str(random.choice(NUMBERS))], [], 0.15) + ["owner"] * (not has_booleans),
            integer=maybe(["age"], [], 0.5),
            free=free,
        )

    def options(self, contain, by_name):
        """As a user would type them: by name, or else by position."""

        def keyed(given):
            key = str if by_name else self.training.columns.get_loc
            if isinstance(given, dict):
                return {key(name): value for name, value in given.items()}
            return [key(name) for name in given] if isinstance(given, list) else given

        options = {name: keyed(value) for name, value in vars(self).items() if name not in _NOT_OPTIONS}
        if all(values is None for values in self.free.values()):
            options["free"] = list(options["free"])
        return options | {"reference": contain(self.training) if isinstance(self.scale, str) else None}

    def interval(self, name, value):
        radius = self.epsilon[name] if isinstance(self.epsilon, dict) else self.epsilon
        column = self.training[name].dropna()
        units = {
            "iqr": column.quantile(0.75) - column.quantile(0.25),
            "std": column.std(),
            "range": column.max() - column.min(),
            None: 1,
        }
        radius *= (self.scale if isinstance(self.scale, dict) else {name: units[self.scale]})[name]
        radius *= name not in self.fixed
        floor, ceiling = self.clip.get(name, (None, None))
        low = value - radius * (self.direction.get(name) != "up")
        high = value + radius * (self.direction.get(name) != "down")
        return max(low, -np.inf if floor is None else floor), min(high, ceiling or np.inf)

    def values(self, name, own):
        """Values that the row may certainly take in this column."""
        if name in self.free:
            known = self.training[name].dropna().unique().tolist() + [np.nan] * (name in self.knows_gaps_in)
            return [own, *(self.free[name] or known)]
        if name not in NUMBERS or pd.isna(own):
            return [own]
        low, high = self.interval(name, own)
        low, high = min(low + 1e-9, own), max(high - 1e-9, own)  # a scale's last bit may differ
        if name in self.integer:
            return np.arange(np.ceil(low), np.floor(high) + 1).tolist()
        return np.unique([low, own, high, *np.arange(np.ceil(2 * low), 2 * high) / 2]).tolist()

    def allows(self, name, own, value):
        if (pd.isna(own) and pd.isna(value)) or (not pd.isna(own) and not pd.isna(value) and own == value):
            return True
        if name in self.free:
            listed = self.free[name]
            return (name in self.knows_gaps_in or not pd.isna(value)) if listed is None else value in listed
        if name not in NUMBERS or pd.isna(own):
            return False
        low, high = self.interval(name, own)
        return low - 1e-9 <= value <= high + 1e-9 and not (name in self.integer and value % 1)

    def inputs(self, rows):
        """A frame of allowed inputs, and the row that each belongs to."""
        grids = [
            list(itertools.product(*(self.values(name, own) for name, own in row.items())))
            for row in rows.astype(object).to_dict("records")
        ]
        frame = pd.DataFrame([values for grid in grids for values in grid], columns=rows.columns)
        return frame.astype(rows.dtypes), np.repeat(np.arange(len(rows)), [len(grid) for grid in grids])
