"""The same queries on several backends."""

import tempfile
import textwrap
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boxwood.backends import default_backends, get_backend
from boxwood.backends.base import Backend
from boxwood.errors import InputError, Interrupted
from boxwood.region.perturbation import ONE_UNIT
from boxwood.region.reading import region_around
from boxwood.run.environment import environment
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED
from boxwood.search.attempt import PRESOLVE
from boxwood.search.cross_check import AGREEMENT
from boxwood.tasks.export import row_files, usual_formats
from boxwood.tasks.label_results import LabelResults
from boxwood.tasks.minimal import BOUNDED, TOLERANCE, Adversarials, Attack, attack_in
from boxwood.tasks.options import Options
from boxwood.tasks.question import Question, rows_or_bounds
from boxwood.tasks.verify import verify_question
from boxwood.writing import together, write_files


def compare_backends(
    model: Any,
    lower: Any,
    upper: Any = None,
    labels: Any = None,
    *,
    backends: Sequence[str | Backend] | None = None,
    norm: str | float | None = None,
    epsilon: Any = None,
    within: float | str | None = None,
    timeout: float | None = 60,
    presolve: bool = True,
    export_to: str | Path | None = None,
    progress: bool | None = None,
    **moves: Any,
) -> "Comparison":
    """Put the same queries to each backend, one row at a time on one thread.

    With `lower` and `upper`, the queries are `verify_boxes`'s. With rows in place of `lower`, they are
    `verify`'s or, with a `norm` and no `epsilon`, `minimal_adversarial`'s. Each takes that call's options.
    The default backends are box, cbc, highs and z3 for trees, and auto, cbc and highs for a network.
    The query behind a disagreement is written to `export_to`, or else to a temporary folder.
    """
    if norm is not None and upper is not None:
        raise InputError(
            "give `lower` and `upper` to compare verdicts, or rows and a `norm` to compare distances"
        )
    run = Contenders(backends, Options(timeout=timeout, progress=progress, presolve=presolve), export_to)
    if norm is None:
        boxes = rows_or_bounds(model, lower, upper, labels, epsilon, moves)
        return run.on_boxes(Question.of_stability(boxes, within))
    if epsilon is not None:
        balls = region_around(model, lower, labels, epsilon, moves, norm)
        return run.on_boxes(Question.of_stability(balls, within))
    target, tolerance = moves.pop("target", None), moves.pop("tolerance", TOLERANCE)
    unit = Question.of_stability(region_around(model, lower, labels, ONE_UNIT, moves), within)
    return run.on_distances(attack_in(unit, norm, target, tolerance))


@dataclass(frozen=True)
class Contenders:
    backends: Sequence[str | Backend] | None
    options: Options
    export_to: str | Path | None

    def on_boxes(self, question: Question) -> "Comparison":
        results = self._run(question, partial(verify_question, question))
        verdicts = np.array([result.verdicts for result in results.values()])
        disputed = np.flatnonzero((verdicts == VERIFIED).any(axis=0) & (verdicts == VIOLATED).any(axis=0))
        return Comparison(results, self._export(dict.fromkeys(disputed.tolist(), question)))

    def on_distances(self, attack: Attack) -> "Comparison":
        results = self._run(attack.unit, attack.run)
        proved = np.max([result.lower for result in results.values()], axis=0)
        reached = np.min([result.upper for result in results.values()], axis=0)
        disputed = np.flatnonzero(proved > reached * (1 + AGREEMENT)).tolist()
        return Comparison(
            results,
            self._export({row: attack.unit.at_radius(reached[row], attack.metric.norm) for row in disputed}),
        )

    def _run(self, question: Question, call: Callable[[Options], LabelResults[Any]]) -> dict[str, Any]:
        if not len(question.region.table):
            raise InputError("the table has no rows, so there is nothing to compare")
        given = default_backends(question.model) if self.backends is None else self.backends
        if isinstance(given, str) or not given:
            raise InputError("backends must be a list of names or backend objects")
        results: dict[str, Any] = {}
        for position, backend in enumerate([get_backend(each, question.model) for each in given], start=1):
            name = f"{backend.name} #{position}" if backend.name in results else backend.name
            try:
                results[name] = call(replace(self.options, backend=backend, times_each_row=True))
            except Interrupted as stop:
                raise Interrupted(Comparison(results | {name: stop.result}, {})) from None
        return results

    def _export(self, disputed: dict[int, Question]) -> dict[int, list[Path]]:
        if not disputed:
            return {}
        folder = Path(self.export_to or tempfile.mkdtemp(prefix="boxwood-disagreements-"))
        with together():
            return {
                row: write_files(
                    folder, dict(row_files(question, row, usual_formats(question))), overwrite=True
                )
                for row, question in disputed.items()
            }


class Comparison:
    """Each backend's answers to the same queries, and their times, which leave compiling out.

    - `to_frame()`: For each backend and row: the verdict, whether `presolve` or the `solver` decided it,
      the seconds to encode and to solve, and the variables, constraints and nonzeros. For `box`, variables
      are the open splits.
    - `summary()`: Decided counts, median and total times, and disagreements.
    - `disagreements`: The disputed rows, with the files of their queries: in `export_to`, or else in a
      temporary folder.
    - `results`: Each backend's whole result.
    - `environment`: Versions and hardware.
    """

    def __init__(self, results: dict[str, LabelResults[Any]], disagreements: dict[int, list[Path]]) -> None:
        self.results = results
        """Each backend's whole result."""
        self.disagreements = disagreements
        """The rows on which one backend's proof meets another's example, with the files of their queries."""
        self.environment = environment()

    def to_frame(self) -> pd.DataFrame:
        """One line for each backend and row. A size is 0 where nothing was encoded."""
        frames = []
        for name, result in self.results.items():
            verdicts = result.outcomes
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
        return {name: summary[name] for name in ("held_by_gaps", "unmoved", "unseen_categories", "stated")}

    def __repr__(self) -> str:
        table = self.summary().rename_axis(None).to_string(float_format="{:.3g}".format)
        return f"{table}\n\n{self._notes()}"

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
