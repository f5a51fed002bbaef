"""A decoder for Universal Binary JSON, as XGBoost writes it."""

from typing import Any

import numpy as np

_NUMBERS = {
    marker: np.dtype(code)
    for marker, code in zip(b"iUIlLdD", (">i1", ">u1", ">i2", ">i4", ">i8", ">f4", ">f8"), strict=True)
}
_CONSTANTS = {ord("Z"): None, ord("T"): True, ord("F"): False}


def looks_like_object(content: bytes) -> bool:
    """An object's first key starts with the type of its length, where JSON has a quote or a space."""
    return len(content) > 1 and content[0] == ord("{") and content[1] in _NUMBERS


def loads(content: bytes) -> Any:
    """Typed arrays come back as NumPy arrays. Raises ValueError or IndexError on damaged input."""
    reader = _UbjsonReader(content)
    return reader.value(reader.marker())


class _UbjsonReader:
    def __init__(self, content: bytes) -> None:
        self._content = content
        self._position = 0

    def marker(self) -> int:
        self._position += 1
        return self._content[self._position - 1]

    def value(self, marker: int) -> Any:
        if marker in _NUMBERS:
            return self._numbers(marker, 1)[0].item()
        if marker in _CONSTANTS:
            return _CONSTANTS[marker]
        if marker == ord("S"):
            return self._text()
        if marker == ord("["):
            return self._array()
        if marker == ord("{"):
            members = {}
            while not self._skip("}"):
                key = self._text()
                members[key] = self.value(self.marker())
            return members
        raise ValueError(f"unknown marker at byte {self._position - 1}")

    def _array(self) -> Any:
        element = self.marker() if self._skip("$") else None
        if self._skip("#"):
            count = self._length()
            if element is not None:
                return self._numbers(element, count)
            return [self.value(self.marker()) for _ in range(count)]
        items = []
        while not self._skip("]"):
            items.append(self.value(self.marker()))
        return items

    def _skip(self, marker: str) -> bool:
        found = self._content[self._position] == ord(marker)
        self._position += found
        return found

    def _length(self) -> int:
        length = int(self._numbers(self.marker(), 1)[0])
        if not 0 <= length <= len(self._content) - self._position:
            raise ValueError(f"the length at byte {self._position} runs past the end")
        return length

    def _text(self) -> str:
        length = self._length()
        self._position += length
        return self._content[self._position - length : self._position].decode()

    def _numbers(self, marker: int, count: int) -> Any:
        numbers = np.frombuffer(self._content, _NUMBERS[marker], count, self._position)
        self._position += numbers.nbytes
        return numbers
