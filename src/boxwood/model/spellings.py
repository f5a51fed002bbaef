"""Categories as spreadsheets and wrong encodings mangle them."""

import contextlib
import re
import unicodedata
from collections.abc import Hashable, Iterable
from typing import Any

import numpy as np

_WHOLE_NUMBER = re.compile(r"0*(\d+)(?:\.0*)?")
_DATE = re.compile(r"(\d{4}-\d\d-\d\d)(?:[ T]00:00(?::00(?:\.0*)?)?)?")
_GROUPED = re.compile(r"-?\d{1,3}(?:[,. '’]\d{3})+")  # noqa: RUF001
_MOST_DIGITS = 16


class Lookalikes:
    """Finds the known categories that a value equals but for its notation, its Unicode form or mojibake."""

    def __init__(self, known: Iterable[Hashable]) -> None:
        self._by_key: dict[str, list[Hashable]] = {}
        for category in known:
            self._by_key.setdefault(plain_spelling(category), []).append(category)

    def of(self, value: Any) -> list[Hashable]:
        return self._by_key.get(plain_spelling(value), [])


def likely_originals(value: Any) -> list[str]:
    """What a value may have been mangled from, for a model that knows only hashes."""
    plain = plain_spelling(value)
    indented = [" " * count + plain for count in range(1, _MOST_DIGITS)]
    if plain.isdecimal():
        return [
            *(plain.zfill(width) for width in range(len(plain), _MOST_DIGITS + 1)),
            f"{plain}.0",
            *indented,
        ]
    if _GROUPED.fullmatch(plain):
        return [plain, re.sub(r"[^-\d]", "", plain)]
    booleans = {"true": ["1"], "false": ["0"]}
    padded = [plain.strip(), *indented, f"{plain} "]
    return [plain, *padded, unicodedata.normalize("NFD", plain), *booleans.get(plain.casefold(), ())]


def as_exported(name: str) -> str:
    """skl2onnx makes an identifier of a column's name."""
    return "_" * bool(re.match("[0-9]", name)) + re.sub(r"[^\w+]", "_", name)


def may_be_exported_as(name: str, exported: str) -> bool:
    """It adds a number to a name that the graph has already."""
    return re.fullmatch(rf"{re.escape(as_exported(name))}\d*", exported) is not None


def as_written(value: Any) -> Any:
    """A float32 that was widened to float64 is again the decimal that it stands for. Other values stay."""
    if isinstance(value, float) and value % 1 > 0 and float(np.float32(value)) == value:
        return float(str(np.float32(value)))
    return value


def plain_spelling(value: Any) -> str:
    """One text for all the mangled forms of a value."""
    text = str(as_written(value))
    if match := _WHOLE_NUMBER.fullmatch(text) or _DATE.fullmatch(text):
        return match[1]
    for encoding in ("cp1252", "latin-1"):  # in which its UTF-8 bytes may have been read
        with contextlib.suppress(UnicodeError):
            text = text.encode(encoding).decode()
    return unicodedata.normalize("NFKC", text)
