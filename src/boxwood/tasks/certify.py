"""Writes a certificate for the rows of a finished run, whichever backend decided them and whenever it did."""

import math
import os
import threading
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from boxwood.arrays import Array, Ints
from boxwood.backends.base import Deadline
from boxwood.data.names import listing
from boxwood.errors import InputError, Interrupted
from boxwood.model.tree_model import TreeModel
from boxwood.proof import checker
from boxwood.proof.archive import Claim, check_certificate_destination, faults_of, write_archive
from boxwood.proof.contents import certifiable, model_contents, private_codes
from boxwood.query.trees.margins import IntegerMargins
from boxwood.query.trees.proofs import STEP, TIE, Proof
from boxwood.region.region import Block, Region
from boxwood.run.records import Finished
from boxwood.run.runner import run
from boxwood.search.goals import FarPrediction, Within, class_pair
from boxwood.search.trees.searcher import TreeSearcher
from boxwood.tasks.label_results import LabelResults
from boxwood.tasks.options import Options
from boxwood.tasks.question import Question

CertificatePath = str | os.PathLike[str] | None


def check_before_the_run(path: CertificatePath, question: Question, *, is_a_box: bool) -> None:
    if path is None:
        return
    certifiable(question.model)
    if question.asked.score is not None:
        raise InputError(
            "a certificate does not cover a probability; for one cut, load the model with `threshold`"
        )
    if question.region.choices.constraints:
        raise InputError("a certificate does not cover `constraints`; leave out one of the two")
    if not is_a_box:
        raise InputError(
            "a certificate covers boxes: the L-infinity norm, and no target; leave it out for this query"
        )
    check_certificate_destination(Path(path))


def certify(
    path: str | os.PathLike[str],
    result: LabelResults[Any],
    claimed: list[tuple[Region, Ints]],
    options: Options,
) -> None:
    """`claimed` lists boxes, and the rows that hold in them. It has at least one entry."""
    question, found = result.question, dict[int, Claim | str]()
    model = certifiable(question.model)
    job = partial(
        _ProofJob, model, question.asked.within, result.expected, float(options.timeout or math.inf)
    )
    try:
        for boxes, rows in claimed:
            run(
                job,
                boxes,
                rows,
                options.n_jobs,
                lambda done: found.update(zip(done.rows.tolist(), done.records, strict=True)),
            )
    except KeyboardInterrupt:
        raise Interrupted(result) from None
    # A near-tie's proof rests on arithmetic that the search does not do, so the checker is asked at once.
    has_holes = any(column.undefined for column in model.columns)
    claims = [found[row] for row in sorted(found)]
    if doubtful := [
        c for c in claims if isinstance(c, Claim) and (has_holes or (c.steps["kind"] == TIE).any())
    ]:
        faults = faults_of(*_about(model, claimed[0][0], doubtful), doubtful)
        found.update((claim.row, fault) for claim, fault in zip(doubtful, faults, strict=True) if fault)
    uncovered = {row: reason for row, reason in sorted(found.items()) if isinstance(reason, str)}
    proved = [claim for _, claim in sorted(found.items()) if isinstance(claim, Claim)]
    header, arrays = _about(model, claimed[0][0], proved)
    write_archive(
        Path(path), header | {"uncovered": {str(row): why for row, why in uncovered.items()}}, arrays, proved
    )
    if uncovered:
        reasons = "; ".join(dict.fromkeys(uncovered.values()))
        warnings.warn(
            f"{path} has no proof for the rows {listing(uncovered)}, and says so: {reasons}", stacklevel=4
        )


def _about(model: TreeModel, boxes: Region, claims: list[Claim]) -> tuple[dict[str, Any], dict[str, Array]]:
    """All but the claims, with no more of the table's values than these need."""
    searcher = TreeSearcher(model, boxes.block(np.arange(0)), minds_doubt=False)
    space, margins, names = searcher.space, IntegerMargins.of(searcher.ensemble), list(boxes.table.names)
    covered = np.array([claim.box for claim in claims]).reshape(-1, 3, len(space.recoding.owners))
    hidden = private_codes(model, covered, space.allowed)
    described, arrays = model_contents(model, space.recoding, margins.contest, hidden)
    steps = np.column_stack(space.grid).tolist()
    columns = [
        {
            "name": None if index >= len(names) or isinstance(names[index], int) else str(names[index]),
            "whole": is_whole,
            "step": steps[index] if steps[index][0] else None,
            "intervals": None,
        }
        for index, is_whole in enumerate(searcher.ensemble.integer.tolist())
    ]
    for index, gaps in model.undefined(space.recoding).items():
        edges = np.nextafter(sorted(gaps), [-np.inf, np.inf]).ravel()
        intervals = np.r_[-np.inf, edges, np.inf].reshape(-1, 2)
        columns[index]["intervals"] = [
            list(map(str, ends)) for ends in intervals.tolist() if ends[0] <= ends[1]
        ]
    for index, values in space.allowed.items():
        columns[index]["intervals"] = np.column_stack([values, values])
    scaling = {
        "exponent": math.frexp(margins.scaling.scale)[1] - 1,
        "leaf_allowance": margins.scaling.leaf_allowance,
        "allowances": margins.allowance[:-1],
    }
    header = {"version": checker.VERSION, "n_rows": len(boxes.table), "uncovered": {}}
    return header | {"model": described, "scaling": scaling, "columns": columns}, arrays


class _ProofJob:
    def __init__(
        self,
        model: TreeModel,
        within: Within | None,
        expected: Array,
        timeout: float,
        block: Block,
        cancelled: threading.Event,
    ) -> None:
        self._block, self._searcher, self._cancelled = (
            block,
            TreeSearcher(model, block, minds_doubt=False),
            cancelled,
        )
        self._new_deadline, self._done = partial(Deadline, timeout, cancelled), dict[int, Proof | str]()
        if (contest := self._searcher.contest) is None:
            assert within is not None
            sums, self._labels = (
                self._searcher.sums(self._searcher.boxes.anchor),
                np.full(len(block.rows), -1),
            )
            self._cases = FarPrediction(within, model.link, sums, expected[block.rows]).cases
        else:
            self._labels, others = expected[block.rows], np.arange(len(contest.output) - 1)
            labels = self._labels[:, None]
            self._cases = class_pair(contest, *np.broadcast_arrays(labels, others + (others >= labels)))

    def decide(self) -> Iterator[Ints]:
        for row, proof in self._searcher.prove(self._cases, self._new_deadline):
            if self._cancelled.is_set():
                return
            self._done[row] = proof
            yield np.array([row])

    def replay(self, rows: Ints) -> Finished[Any]:
        """There is nothing to replay: this puts the proofs in the model's own numbers."""
        ensemble, found = self._searcher.ensemble, [self._done.pop(row) for row in rows.tolist()]
        recorded = np.frombuffer(
            b"".join(proof.steps.data for proof in found if isinstance(proof, Proof)), STEP
        )
        steps, tops, first = np.empty(len(recorded), checker.STEP), ensemble.cell_top[recorded["cut"]], 0
        steps["kind"], steps["n_multipliers"] = recorded["kind"], recorded["n_multipliers"]
        steps["column"] = ensemble.first_cell.searchsorted(recorded["cut"], side="right") - 1
        # Between whole numbers, a cut lies just below the next one.
        below_next = np.maximum(tops, np.nextafter(tops + 1, -np.inf))
        steps["threshold"] = np.where(ensemble.integer[steps["column"]], below_next, tops)
        boxes, claims = np.stack(self._searcher.space.bounds.row(rows), axis=1), list[Claim | str]()
        for row, box, proof in zip(rows.tolist(), boxes, found, strict=True):
            if isinstance(proof, Proof):
                label, own_steps = self._labels[row], steps[first : (first := first + len(proof.steps))]
                rise, fall = self._cases.lead[row] if label < 0 else (0.0, 0.0)
                claims.append(
                    Claim(int(self._block.rows[row]), label, rise, fall, box, own_steps, proof.multipliers)
                )
            else:
                claims.append(proof)
        return Finished(self._block.rows[rows], claims)
