"""Can a network do what a VNN-LIB file describes?"""

import itertools
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from html import escape
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from boxwood.arrays import Array, Floats, Ints
from boxwood.backends.base import Backend
from boxwood.data.vnnlib.assertions import Case, OutputCondition, read_vnnlib
from boxwood.data.vnnlib.declarations import Signature
from boxwood.errors import InputError, ModelError
from boxwood.importers import load_model
from boxwood.model.columns import Unseen
from boxwood.model.floats import FLOAT32_MAX
from boxwood.model.network_model import NetworkModel
from boxwood.query.networks.query import Conjunction
from boxwood.region.reading import region_between
from boxwood.run.records import UNPROVEN, VIOLATED, overall
from boxwood.search.goals import Broken, Goal, Goals
from boxwood.search.properties import IS_BROKEN, Property
from boxwood.tasks.options import Options
from boxwood.tasks.properties.result import PropertySummary
from boxwood.tasks.question import Question
from boxwood.tasks.verify import Verification, verify_question


def verify_vnnlib(
    network: Any,
    vnnlib: str | os.PathLike[str],
    *,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    exact: bool = True,
    cross_check: bool | str | Backend = False,
    n_jobs: int | None = 1,
    progress: bool | None = None,
) -> "VnnlibResult":
    """Prove that no input meets a VNN-LIB file's assertions, or find one that does.

    Args:
        network: An ONNX file or model, whose inputs and outputs the file numbers in row-major order.
        vnnlib: The file, of version 1 or 2, which is gzipped if its name ends in `.gz`.
        timeout: Seconds for each of the file's boxes.

    The other arguments are `verify`'s.

    Notes:
        The result gives the `verdict`, and for a violation the inputs as `witness` and ONNX Runtime's
        `outputs`, on which the file's conditions hold in exact arithmetic. Each input is a float of the
        graph's input type, within its bounds exactly as they are typed. A box that holds no such float, as
        with `(= X_0 0.1)`, can be `verified` but never `violated`. `to_frame()` has a line for each box,
        and `timeout` is for each box.

        Version 1 is read, plain or as `.gz`: `and`, `or` and `not` over comparisons of linear terms in the
        inputs `X_i` and the outputs `Y_j`. Each input needs both of its own bounds. Anything else is
        refused by name, and so is an assertion after `(check-sat)` or `(exit)`. `Y` is the graph's first
        output, which must be its raw scores: not a softmax, a sigmoid or a label.

        Version 2 is read for one network with one input and one output, with `==` and `!=` too. Both
        tensors are `real`, or have the graph's input type. In that case each number is the nearest float
        of that type; sums and products are exact. `witness` and `outputs` are in row-major order. Several
        networks, hidden nodes, non-linear terms and a shape that is not the network's are refused.

        A file may have at most:

        - Size: 64 MB, and 2 million words, brackets and comments, plus 50 for each input.
        - Nesting: 100 levels.
        - Numbers: 2,000 digits when worked out as fractions, and bounds within +/-3.4e38.
        - Cases, once each `and` is multiplied out: 20,000, with a million comparisons and 33 million
          inputs among them, and 33 million conditions times outputs.
    """
    options = Options(backend, timeout, n_jobs, progress, exact, cross_check=cross_check)
    model = load_model(network)
    if not (isinstance(model, NetworkModel) and model.kind == "ONNX network"):
        raise ModelError(f"a VNN-LIB file is about an ONNX network, not this {model.kind}")
    if model.link.squash != "none":
        raise ModelError(
            f"this network ends in a {model.link.squash}, so conditions on its outputs are not linear; "
            "export it without that"
        )
    if not model.gives_scores_first:
        raise ModelError(
            "this network gives a label, and its first output is not its raw scores, which Y_0, Y_1, ... "
            "would stand for; export it with only those"
        )
    boxes: dict[bytes, list[Case]] = {}
    for case in read_vnnlib(Path(vnnlib), Signature(model.input_shape, model.output_shape, model.input_type)):
        if (is_huge := np.maximum(-case.lower, case.upper) > FLOAT32_MAX).any():
            raise InputError(
                f"{vnnlib}: X_{is_huge.argmax()} has a bound beyond {FLOAT32_MAX:.2g}, which is the limit"
            )
        ends = (case.lower, case.upper, case.inner_lower, case.inner_upper)
        boxes.setdefault(b"".join(end.tobytes() for end in ends), []).append(case)
    asked = _AssertionsFail(model, list(boxes.values()))
    region = region_between(model, *asked.ends, None, {}).region
    return VnnlibResult(verify_question(Question(region, asked), options))


@dataclass(frozen=True, eq=False)
class _AssertionsFail(Property):
    """It is broken where the file's assertions hold."""

    model: NetworkModel
    boxes: list[list[Case]]
    """The cases that share each box."""

    claim = "hold no input that meets the assertions"
    outcome_names = IS_BROKEN

    def goals(self, rows: Ints, contest: Any, sums: Floats, outcomes: Array) -> Goals:
        return _Violations([self.boxes[row] for row in rows], self.model.n_outputs, self.inputs_read)

    @cached_property
    def inputs_read(self) -> tuple[int, ...]:  # type: ignore[override]
        conditions = (condition for box in self.boxes for case in box for condition in case.conditions)
        return tuple(sorted({~key for condition in conditions for key in condition.weights if key < 0}))

    @cached_property
    def ends(self) -> tuple[Floats, Floats]:
        return np.array([box[0].lower for box in self.boxes]), np.array([box[0].upper for box in self.boxes])

    @cached_property
    def witness_ends(self) -> tuple[Floats, Floats]:
        """The first and last values of the graph's input type within each box's exact bounds."""
        lower = np.array([box[0].inner_lower for box in self.boxes])
        upper = np.array([box[0].inner_upper for box in self.boxes])
        return self._rounded_up(lower), -self._rounded_up(-upper)

    def _rounded_up(self, values: Floats) -> Floats:
        cast = values.astype(self.model.input_type)
        with np.errstate(over="ignore"):
            return np.where(cast < values, np.nextafter(cast, self.model.input_type(np.inf)), cast).astype(
                np.float64
            )

    def judge(self, inputs: Floats, unseen: Unseen | None) -> Array:
        return np.array([self.violation_at(row) is not None for row in inputs], dtype=np.intp)

    def violation_at(self, row: Floats) -> tuple[Floats, Floats] | None:
        """The inputs and outputs, if the assertions hold. The cast of the input may not leave the box."""
        (lower, upper), (first, last) = self.ends, self.witness_ends
        for box in np.flatnonzero(((lower <= row) & (row <= upper) & (first <= last)).all(axis=1)):
            inputs = np.clip(row.astype(self.model.input_type).astype(np.float64), first[box], last[box])
            outputs = self.model.replay_scores(inputs[None])[0]
            if any(
                all(
                    condition.holds_for([*outputs.tolist(), *inputs[::-1].tolist()])
                    for condition in case.conditions
                )
                for case in self.boxes[box]
            ):
                return inputs, outputs
        return None


class _Violations(Broken):
    def __init__(self, boxes: list[list[Case]], n_outputs: int, inputs: Sequence[int]) -> None:
        self._boxes = boxes
        self._place_of = {key: place for place, key in enumerate([*range(n_outputs), *(~i for i in inputs)])}
        super().__init__(0, np.arange(len(boxes)))  # the cases differ in number, so `of_row` makes them

    def of_row(self, row: int, outcome_at: Callable[[Array], Any]) -> Goal:
        count = max(1, *(len(case.conditions) for case in self._boxes[row]))
        cases = [self._conjunction(case.conditions, count) for case in self._boxes[row]]
        return Goal(cases, {}, outcome_at, partial(self.are_met, row))

    def _conjunction(self, conditions: Sequence[OutputCondition], count: int) -> Conjunction:
        """With conditions repeated, up to this many. The bounds' own allowance covers a weight's rounding."""
        directions, constants = np.zeros((count, len(self._place_of))), np.ones(count)
        for line, (weights, constant, _) in zip(range(count), itertools.cycle(conditions)):
            directions[line, [self._place_of[key] for key in weights]] = list(map(float, weights.values()))
            constants[line] = (
                np.nextafter(float(constant), np.inf) if float(constant) < constant else constant
            )
        return Conjunction(directions, constants)


class VnnlibResult:
    """`verified` is what the competition calls unsat, and `violated` is sat."""

    def __init__(self, boxes: Verification) -> None:
        asked = boxes.question.asked
        assert isinstance(asked, _AssertionsFail)
        self._boxes, self._asked, self.elapsed = boxes, asked, boxes.elapsed
        self.verdict = overall(boxes.verdicts)
        self.witness: Floats | None = None
        """The values of `X_0`, `X_1` and so on at a violation: the input tensor's, in row-major order."""
        self.outputs: Floats | None = None
        """ONNX Runtime's, at the witness."""
        if self.verdict == VIOLATED:
            point = boxes.example(int(np.argmax(boxes.verdicts == VIOLATED)))
            assert point is not None
            self.witness, self.outputs = asked.violation_at(point) or (None, None)

    def to_frame(self) -> pd.DataFrame:
        """One line for each of the file's boxes."""
        frame = self._boxes.to_frame()[["verdict", "backend", "seconds", "reason"]].rename_axis("box")
        model = self._asked.model
        is_empty, reasons = np.greater(*self._asked.witness_ends), frame.reason.tolist()
        for box in np.flatnonzero(is_empty.any(axis=1) & (frame.verdict == UNPROVEN)):
            reasons[box] = (
                f"no {model.input_type.__name__} lies within the bounds of X_{is_empty[box].argmax()}, "
                "so there can be no witness; widen them"
            )
        return frame.assign(reason=reasons)

    def full_frame(self) -> pd.DataFrame:
        """`to_frame()`, with the witness and its outputs on the line of its box."""
        frame = self.to_frame().reset_index()
        if self.witness is None or self.outputs is None:
            return frame
        values = {
            f"{kind}_{i}": v
            for kind, values in (("X", self.witness), ("Y", self.outputs))
            for i, v in enumerate(values)
        }
        return frame.join(pd.DataFrame(values, index=[np.argmax(frame.verdict == VIOLATED)]))

    def summary(self) -> PropertySummary:
        counts = self.to_frame().value_counts(["verdict", "reason"])
        lines = (
            f"{n:,} box{'es' * (n > 1)} {word}" + f" ({why})" * bool(why) for (word, why), n in counts.items()
        )
        return PropertySummary(self.verdict, self.elapsed, tuple(lines), ())

    def __repr__(self) -> str:
        found = [] if self.witness is None else [("X", self.witness), ("Y", self.outputs)]
        lines = [
            f"{name} = {np.array2string(np.asarray(values), threshold=20, floatmode='unique')}"
            for name, values in found
        ]
        return "\n".join([repr(self.summary()), *lines])

    def _repr_html_(self) -> str:
        return f"<pre>{escape(repr(self))}</pre>"
