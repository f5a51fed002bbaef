"""Puts a certificate's parts together, and into a zip file."""

import io
import json
import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from boxwood.arrays import Array, Floats
from boxwood.destinations import writable_target
from boxwood.errors import InputError
from boxwood.proof.checker import CLAIM, MEMBERS, MOST_BYTES, Certificate
from boxwood.proof.contents import header_bytes
from boxwood.writing import write_bytes

_HEADER = "header.json"


class Claim(NamedTuple):
    """One row's box, what holds in it, and the proof."""

    row: int
    label: int
    rise: float
    fall: float
    box: Floats
    """The lower bounds, the upper bounds and the row."""
    steps: Array
    multipliers: Array


def is_certificate(path: Path) -> bool:
    try:
        with zipfile.ZipFile(path) as archive:
            return _HEADER in archive.namelist()
    except (OSError, zipfile.BadZipFile):
        return False


def check_certificate_destination(path: Path) -> None:
    """Only another certificate may be replaced."""
    if writable_target(path).exists() and path.stat().st_size and not is_certificate(path):
        raise InputError(f"{path} exists and is not a certificate; choose another name")


def faults_of(header: Mapping[str, Any], model: Mapping[str, Array], claims: Sequence[Claim]) -> list[str]:
    """What the checker will say of each claim."""
    return Certificate(json.loads(header_bytes(header)), _members(model, claims)).faults()


def write_archive(
    path: Path, header: Mapping[str, Any], model: Mapping[str, Array], claims: Sequence[Claim]
) -> None:
    members, content = _members(model, claims), io.BytesIO()
    if (size := sum(array.nbytes for array in members.values())) > 0.95 * MOST_BYTES:
        raise InputError(
            f"the certificate would take {size / 1e9:.1f} GB, over the limit of 2; certify fewer rows"
        )
    with zipfile.ZipFile(content, "w") as archive:  # deflating would take longer than most searches
        archive.writestr(zipfile.ZipInfo(_HEADER), header_bytes(header))
        for name, array in members.items():
            archive.writestr(zipfile.ZipInfo(name), array.view(np.uint8).data)
    write_bytes(path, content.getbuffer())


def _members(model: Mapping[str, Array], claims: Sequence[Claim]) -> dict[str, Array]:
    members = {name: np.ascontiguousarray(array, MEMBERS[name]).ravel() for name, array in model.items()}
    members["claims"] = np.array([(c.row, c.label, len(c.steps), c.rise, c.fall) for c in claims], CLAIM)
    for name, field in {"boxes": "box", "steps": "steps", "multipliers": "multipliers"}.items():
        members[name] = np.frombuffer(b"".join(getattr(claim, field).data for claim in claims), MEMBERS[name])
    return members
