"""Short names for the array types in signatures."""

from typing import Any

from numpy.typing import NDArray

Array = NDArray[Any]
Bools = NDArray[Any]
Floats = NDArray[Any]
Ints = NDArray[Any]
Record = Any
"""One entry of a structured array. In a kernel its fields are attributes."""
