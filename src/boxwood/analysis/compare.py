"""The same queries on several backends."""

import tempfile
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boxwood.analysis.adversarials import BOUNDED, Adversarials
from boxwood.analysis.asking import PRESOLVE
from boxwood.analysis.environment import environment
from boxwood.analysis.export import row_files, usual_formats
from boxwood.analysis.minimal import Attack, attack_on, plan_attack
from boxwood.analysis.minimal_job import AGREEMENT
from boxwood.analysis.options import Options
from boxwood.analysis.question import Columns, Question, question_between
from boxwood.analysis.results import LabelResults, Pending
from boxwood.analysis.verification import UNPROVEN, VERIFIED, VIOLATED
from boxwood.analysis.verify import plan_verification
from boxwood.backends.base import Backend
from boxwood.errors import InputError
from boxwood.model.network_model import NetworkModel
from boxwood.writing import write_files

_FOR_TREES = ("box", "cbc", "highs", "z3")
_FOR_NETWORKS = ("auto", "cbc", "highs")


def compare_backends(
    model: Any,
    lower: Any,
    upper: Any = None,
    labels: Any = None,
    *,
    backends: Sequence[str | Backend] | None = None,
    norm: str | float | None = None,
    free: Any = None,
    integer: Columns = None,
    timeout: float | None = 60,
    presolve: bool = True,
    export_to: str | Path | None = None,
    progress: bool | None = None,
    **attack: Any,
) -> "Comparison":
    """Put the same queries to each backend, one row at a time on one thread.

    With `lower` and `upper`, the queries are `verify_boxes`'s. With `norm`, they are
    `minimal_adversarial`'s: pass the rows in place of `lower`, and any of its other options.
    The default backends are box, cbc, highs and z3 for trees, and auto, cbc and highs for a network.
    The query behind a disagreement is written to `export_to`, or else to a temporary folder.
    """
    if (norm is None) == (upper is None) or (attack and norm is None):
        raise InputError(
            "give `lower` and `upper` to compare verdicts, or rows and a `norm` to compare distances"
        )
    run = Contenders(backends, timeout, presolve, export_to, progress)
    if norm is None:
        return run.on_boxes(question_between(model, lower, upper, labels, free, integer))
    return run.on_distances(attack_on(model, lower, labels, norm=norm, free=free, integer=integer, **attack))


@dataclass(frozen=True)
class Contenders:
    backends: Sequence[str | Backend] | None
    timeout: float | None
    presolve: bool
    export_to: str | Path | None
    progress: bool | None

    def on_boxes(self, question: Question) -> "Comparison":
        results = self._run(question, lambda options: plan_verification(question, options))
        verdicts = np.array([result.verdicts for result in results.values()])
        disputed = np.flatnonzero((verdicts == VERIFIED).any(axis=0) & (verdicts == VIOLATED).any(axis=0))
        return Comparison(results, self._export(dict.fromkeys(disputed.tolist(), question)))

    def on_distances(self, attack: Attack) -> "Comparison":
        results = self._run(attack.question, lambda options: plan_attack(attack, options))
        proved = np.max([result.lower for result in results.values()], axis=0)
        reached = np.min([result.upper for result in results.values()], axis=0)
        disputed = np.flatnonzero(proved > reached * (1 + AGREEMENT)).tolist()
        return Comparison(results, self._export({row: attack.within(reached[row]) for row in disputed}))

    def _run(self, question: Question, plan: Callable[[Options], Pending[Any]]) -> dict[str, Any]:
        if not len(question.boxes.table):
            raise InputError("the table has no rows, so there is nothing to compare")
        usual = _FOR_NETWORKS if isinstance(question.model, NetworkModel) else _FOR_TREES
        backends = usual if self.backends is None else self.backends
        if isinstance(backends, str) or not backends:
            raise InputError("backends must be a list of names or backend objects")
        checked = [Options.check(backend, self.timeout, presolve=self.presolve) for backend in backends]
        results: dict[str, Any] = {}
        for position, options in enumerate(checked, start=1):
            name = options.backend.name
            name = f"{name} #{position}" if name in results else name
            results[name] = plan(replace(options, times_each_row=True)).run(1, self.progress)
        return results

    def _export(self, disputed: dict[int, Question]) -> dict[int, list[Path]]:
        if not disputed:
            return {}
        folder = Path(self.export_to or tempfile.mkdtemp(prefix="boxwood-disagreements-"))
        return {
            row: write_files(folder, dict(row_files(question, row, usual_formats(question))), overwrite=True)
            for row, question in disputed.items()
        }


class Comparison:
    def __init__(self, results: dict[str, LabelResults], disagreements: dict[int, list[Path]]) -> None:
        self.results = results
        """Each backend's whole result."""
        self.disagreements = disagreements
        """The rows on which one backend's proof meets another's example, with the files of their queries."""
        self.environment = environment()

    def to_frame(self) -> pd.DataFrame:
        """One line for each backend and row. A size is 0 where nothing was encoded."""
        frames = []
        for name, result in self.results.items():
            verdicts = result.outcomes(result._fields)
            decided_by = np.where(result.backends == PRESOLVE, PRESOLVE, "solver")
            frame = pd.DataFrame({"backend": name, "row": np.arange(len(result)), "verdict": verdicts})
            if isinstance(result, Adversarials):
                frame = frame.assign(lower=result.lower, upper=result.upper)
            frame["decided_by"] = np.where(np.isin(verdicts, [UNPROVEN, BOUNDED]), "", decided_by)
            frames.append(frame.assign(seconds=result.seconds).join(result.effort()))
        return pd.concat(frames, ignore_index=True)

    def summary(self) -> pd.DataFrame:
        """One line a backend."""
        frame = self.to_frame()
        frame = frame.assign(
            decided=frame.decided_by != "",
            by_presolve=frame.decided_by == PRESOLVE,
            disputed=frame.row.isin(list(self.disagreements)),
        )
        return frame.groupby("backend", sort=False).agg(
            rows=("row", "size"),
            decided=("decided", "sum"),
            by_presolve=("by_presolve", "sum"),
            median_seconds=("seconds", "median"),
            total_seconds=("seconds", "sum"),
            encode_seconds=("encode_seconds", "sum"),
            disagreements=("disputed", "sum"),
        )

    def coverage(self) -> dict[str, Any]:
        """The counts of gaps and unseen categories, and what was stated, which all the backends share."""
        summary = next(iter(self.results.values())).summary()
        return {name: summary[name] for name in ("held_by_gaps", "unseen_categories", "stated")}

    def __repr__(self) -> str:
        return (
            f"{self.summary().rename_axis(None).to_string(float_format='{:.3g}'.format)}\n\n{self._notes()}"
        )

    def _repr_html_(self) -> str:
        return f"{self.summary().to_html(float_format='{:.3g}'.format)}<pre>{escape(self._notes())}</pre>"

    def _notes(self) -> str:
        disputes = [
            f"Row {row} is in dispute; its query is in {paths[0].parent}"
            for row, paths in self.disagreements.items()
        ]
        versions = ", ".join(f"{name} {version}" for name, version in self.environment.items())
        caveats = next(iter(self.results.values())).summary().caveats()
        return "\n".join([*(disputes or ["No disagreements."]), *caveats, textwrap.fill(versions, 100)])
