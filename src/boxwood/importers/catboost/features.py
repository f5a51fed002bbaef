"""A CatBoost model's columns. It keeps only hashes, so the categories are those of the user's tables."""

from collections.abc import Callable, Collection
from functools import partial
from typing import Any

import numpy as np
from clickhouse_cityhash.cityhash import CityHash64

from boxwood.arrays import Ints
from boxwood.errors import InputError
from boxwood.importers.hints import Hints
from boxwood.model.columns import Column
from boxwood.model.spellings import likely_originals
from boxwood.model.trees import Route

HASH_MASK = 2**32 - 1


class Features:
    def __init__(self, features: Any, hints: Hints, ignored: Collection[int]) -> None:
        self._ignored = ignored
        self._floats = {f["feature_index"]: f for f in features.get("float_features", ())}
        self._categorical = {f["feature_index"]: f for f in features.get("categorical_features", ())}
        flat = {f["flat_feature_index"]: f for f in (*self._floats.values(), *self._categorical.values())}
        names = [flat[index].get("feature_id") for index in range(len(flat))]
        is_named = all(names) and names != [str(index) for index in range(len(names))]
        self._names = names if is_named else [None] * len(names)
        self._exported = [entry["value"] for entry in features.get("cat_features_hash", ())]
        self._one_hot: dict[int, set[int]] = {}
        self._hash_of: dict[int, dict[Any, int]] = {}
        for feature in self._categorical.values():
            index = feature["flat_feature_index"]
            seen = hints.categories(self._names[index], index)
            seen = [False, True] if _is_boolean(seen) else seen
            self._hash_of[index] = {value: hash_of(value) for value in seen if isinstance(value, str | int)}
            self._one_hot[index] = {value & HASH_MASK for value in feature.get("values", ())}

    def number(self, feature: int) -> tuple[int, bool]:
        """Its column, and whether a gap goes left."""
        found = self._floats[feature]
        gap_goes_right = found["nan_value_treatment"] == "AsTrue" and found["has_nans"]
        return found["flat_feature_index"], not gap_goes_right

    def column_of(self, feature: int) -> int:
        return int(self._categorical[feature]["flat_feature_index"])

    def hashes(self, column: int) -> Ints:
        """That of each category, and last, one that stands for any other."""
        hashes = self._hash_of[column]
        other = Column(categories=tuple(hashes)).unseen_value()
        return np.array([*hashes.values(), hash_of(other)], dtype=np.int64)

    def one_hot(self, feature: int, value: int) -> Route:
        differs = self.hashes(self.column_of(feature)) != value & HASH_MASK
        return Route.of_codes(self.column_of(feature), np.array([True, *differs[:-1], True]))

    def columns(
        self, counted: Callable[[int], tuple[set[int], bool]], held: Collection[int]
    ) -> tuple[Column, ...]:
        """`counted` gives the hashes in a column's statistics, and whether they are sure to be all."""
        columns = [Column(name) for name in self._names]
        for feature in self._floats.values():
            if (index := feature["flat_feature_index"]) in self._ignored and not feature.get("borders"):
                columns[index] = Column(self._names[index], ignored=True)
        for index, hashes in self._hash_of.items():
            in_statistics, is_complete = counted(index)
            tested, name = self._one_hot[index] | in_statistics, self._names[index]
            if index in self._ignored and name is not None and is_complete and not tested:
                # CatBoost refuses a float even here.
                columns[index] = Column(name, ignored=True, accepts_missing=False, dtype=np.dtype(np.int64))
                continue
            if unnamed := tested - set(hashes.values()):
                strangers = [value for value, hashed in hashes.items() if hashed not in tested]
                _refuse_mangled(strangers, unnamed, f"column {index if name is None else name!r}")
                hashes.update({text: hash_of(text) for text in self._exported if hash_of(text) in unnamed})
            named = set(hashes.values())
            columns[index] = Column(
                name,
                tuple(hashes),
                accepts_missing=False,
                accepts_unseen=False,
                stores_categories=_is_boolean(list(hashes)),
                recognises=partial(_is_among, tested),
                names_all_categories=bool(named) and tested <= named and is_complete,
                held_by="CatBoost's category statistics" if index in held else "",
            )
        return tuple(columns)


def _is_boolean(values: list[Any]) -> bool:
    return bool(values) and all(isinstance(value, bool) for value in values)


def _refuse_mangled(values: list[Any], unnamed: set[int], where: str) -> None:
    for value in values:
        if meant := [text for text in likely_originals(value) if hash_of(text) in unnamed]:
            raise InputError(
                f"{where}: the model does not test the category {value!r}, but it tests {meant[0]!r}; "
                "spell it that way or, if both exist, give a table with both as like=, or --like"
            )


def _is_among(hashes: set[int], text: str | int) -> bool:
    return hash_of(text) in hashes


def hash_of(category: str | int) -> int:
    """CatBoost keeps 32 bits of CityHash 1.0, which later versions of CityHash do not match."""
    text = category if isinstance(category, str) else str(int(category))  # True is 1
    return int(CityHash64(text.encode())) & HASH_MASK
