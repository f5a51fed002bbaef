"""Does a certificate hold, and is it about this model?"""

import os
from dataclasses import dataclass
from typing import Any

import numpy as np

from boxwood.arrays import Floats, Ints
from boxwood.errors import InputError
from boxwood.importers import load_model
from boxwood.importers.hints import ListedCategories
from boxwood.model.columns import Column
from boxwood.model.recoding import Recoding
from boxwood.model.tree_model import TreeModel
from boxwood.proof import checker
from boxwood.proof.contents import certifiable, model_contents, word_for
from boxwood.query.trees.margins import IntegerMargins
from boxwood.run.progress import ProgressBar

_MAY_DIFFER = ("kind", "stated", "doubt", "other_base")
"""Between a model and its saved file."""


def check_certificate(
    path: str | os.PathLike[str], model: Any = None, *, progress: bool | None = None
) -> "CertificateCheck":
    """Confirm a certificate's proofs in exact arithmetic, with code that the search does not share.

    With `model`, also confirm that the certificate's trees, columns and classes are that model's.
    `progress` is as in `verify`.

    Raises:
        InputError: The file is damaged, too large, or not a certificate.
    """
    try:
        certificate = checker.read(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from error
    except checker.RefusedError as error:
        raise InputError(f"{path} is refused: {error}") from None
    mismatch = None if model is None else _mismatch(certificate, certifiable(load_model(model)))
    with ProgressBar(len(certificate.claims), progress) as bar:
        faults = certificate.faults(lambda found: bar.advance("failed" if f else "proved" for f in found))
    return CertificateCheck(certificate, faults, mismatch)


@dataclass(frozen=True, eq=False, repr=False)
class CertificateCheck:
    """What `check_certificate` found: whether the certificate is `valid`, and which `rows` it proves."""

    _certificate: checker.Certificate
    _faults: list[str]
    mismatch: str | None
    """What differs from the model: empty if nothing does, and None if no model was given."""

    @property
    def valid(self) -> bool:
        return not (self.mismatch or any(self._faults))

    @property
    def rows(self) -> Ints:
        """The positions of the rows that are proved. There are none for another model."""
        holds = np.array([not (fault or self.mismatch) for fault in self._faults], dtype=bool)
        return np.asarray(self._certificate.claims["row"][holds])

    @property
    def failures(self) -> dict[int, str]:
        """Why each proof that does not hold fails, by row."""
        pairs = zip(self._certificate.claims["row"].tolist(), self._faults, strict=True)
        return {row: fault for row, fault in pairs if fault}

    @property
    def uncovered(self) -> dict[int, str]:
        """The rows that Boxwood verified but wrote no proof for, each with the reason."""
        return dict(self._certificate.uncovered)

    def text(self, *rows: int) -> str:
        """The outcome, and all that is proved about these rows."""
        if self.mismatch:
            return (
                f"NOT VALID for this model: its {self.mismatch} are not the certificate's.\n"
                "If its import depends on the table, load it with like= the rows, or give --like."
            )
        trees = "were not compared with a model" if self.mismatch is None else "are the given model's"
        return f"{self._certificate.report(self._faults, list(rows))}\nThe certificate's trees {trees}."

    def __repr__(self) -> str:
        return self.text()


def _mismatch(certificate: checker.Certificate, model: TreeModel) -> str:
    stated = certificate.model
    try:
        layout = stated["recoding"]
        model = _for_columns(model, stated["columns"][: layout["width"]], certificate.columns)
        recoding = Recoding(model.width, tuple(layout["switched"]), tuple(map(tuple, layout["groups"])))
        recoded = [*recoding.switched, *(index for group in recoding.groups for index in group)]
        are_distinct = len(set(recoded) & set(range(len(model.columns)))) == len(recoded)
        if not are_distinct or list(recoding.switched) != sorted(recoding.switched):
            return "columns"
        hidden = {
            index: {code for code, word in enumerate(words or ()) if word is None}
            for index, (_, words) in enumerate(stated["columns"])
        }
        header, arrays = model_contents(model, recoding, IntegerMargins.of(model.ensemble()).contest, hidden)
    except (IndexError, KeyError, TypeError, ValueError):
        return "columns"
    # An object and its file may round the base to different sides.
    if (variant := model.scoring.variant) and np.array_equal(variant.base, certificate.arrays["base"]):
        arrays |= {name: numbers for name, numbers in variant._asdict().items() if numbers is not None}
    elif stated.get("other_base") == arrays["base"].tolist():
        del arrays["base"]
    differing = [name for name in header if header[name] != stated.get(name) and name not in _MAY_DIFFER]
    differing += [
        name for name in arrays if not np.array_equal(np.ravel(arrays[name]), certificate.arrays[name])
    ]
    if not differing and not _are_derived(model, certificate.boxes[:, 2, : model.width]):
        return "derived columns"
    return " and ".join(
        dict.fromkeys(name if name in ("columns", "classes") else "trees or rules" for name in differing)
    )


def _are_derived(model: TreeModel, rows: Floats) -> bool:
    """Do the rows' derived columns follow from their others? Nothing is derived from an unseen category."""
    if model.derived is None:
        return True
    inputs, cells = rows[:, : len(model.columns)], model.ensemble().cells
    known = [
        len(column.categories) if column.held_by and column.categories else np.inf for column in model.columns
    ]
    return not (inputs > known).any() and np.array_equal(cells(rows), cells(model.with_derived(inputs)))


def _for_columns(model: TreeModel, columns: list[Any], extents: list[Any]) -> TreeModel:
    """Some imports take their width or their categories from the rows, for which these stand in."""
    model = certifiable(model.widened(len(columns)))
    known = {
        index: _filled_in(words[1:-1], model.columns[index])
        for index, (_, words) in enumerate(columns)
        if words is not None
    }
    listed = {
        index: listed
        for index, listed in known.items()
        if (categories := model.columns[index].categories) is not None
        and (extents[index]["intervals"] or list(categories) != listed)
    }
    if listed and model.habits.depends_on_table and model.with_table:
        model = certifiable(model.with_table(ListedCategories(listed)))
    booleans = [
        i for i, listed in known.items() if model.columns[i].categories is None and listed == [False, True]
    ]
    return model.with_boolean_categories(booleans) if booleans else model


def _filled_in(words: list[Any], column: Column) -> list[Any]:
    """A word that is left out is the model's, if that was loaded with the same table, or a stand-in."""
    categories = list(column.categories or ())
    if any(
        word is not None and word != word_for(known) for word, known in zip(words, categories, strict=False)
    ):
        categories = []
    return [
        categories[place] if place < len(categories) else f"(not shown, {place})" if word is None else word
        for place, word in enumerate(words)
    ]
