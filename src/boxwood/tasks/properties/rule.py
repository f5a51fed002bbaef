"""Does every input that meets a condition get the outcome that a rule demands?"""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np
import pandas as pd

from boxwood.arrays import Bools, Floats
from boxwood.backends.base import Backend, Status
from boxwood.errors import InputError
from boxwood.formulas.parser import read_condition
from boxwood.importers import model_for_target
from boxwood.importers.forms import for_probabilities
from boxwood.model.derivation import are_admitted, with_derived_values
from boxwood.region.constraints import parsed
from boxwood.region.domain import table_of, whole_domain
from boxwood.region.extents import narrowed_by_constraints, without_its_row
from boxwood.region.options import Moves
from boxwood.region.region import Region
from boxwood.region.relations import refuse_unstated_relations
from boxwood.run.records import UNPROVEN, VERIFIED, VIOLATED
from boxwood.search.properties import AvoidsClass, KeepsLabel, Property, class_of_a_probability
from boxwood.tasks.certify import CertificatePath, check_before_the_run
from boxwood.tasks.options import Options
from boxwood.tasks.properties.breaches import FIRST_ROW, Breaches
from boxwood.tasks.properties.outcomes import Avoids, read_then
from boxwood.tasks.properties.parts import Part, Setting, Work, near_a_row
from boxwood.tasks.properties.result import PropertyResult, PropertySummary
from boxwood.tasks.question import Question
from boxwood.tasks.verify import verify_question
from boxwood.texts import counted
from boxwood.writing import remove_outdated

_ROWS_TRIED = 200


def verify_rule(
    model: Any,
    when: str | None = None,
    then: str | None = None,
    *,
    domain: Any = None,
    target: Any = None,
    backend: str | Backend = "auto",
    timeout: float | None = 60,
    cross_check: bool | str | Backend = False,
    export_to: str | Path | None = None,
    certificate: CertificatePath = None,
    n_jobs: int | None = 1,
    progress: bool | None = None,
    **moves: Unpack[Moves],
) -> "RuleResult":
    """Prove that every input which meets `when` gets an outcome that meets `then`, or find one that does not.

    Args:
        when: A condition on the columns, such as `"Age < 18"`. Without it, the rule is about all inputs.
        then: A condition on the `label`, the `probability` or a regressor's `prediction`.
        target: The class whose probability is meant; by default the second of two.
        certificate: A file for the proof, if `then` allows one label and `when` is a box.

    The other arguments are `verify_invariance`'s.

    Notes:
        It takes trees, additive models and networks, and the other arguments of the properties,
        `export_to` among them. A booster's float32 0.7 equals 0.7 in `then`, as it does in NumPy; any
        other model's output is compared in float64. A rule that cannot fail is an error: one whose `when`
        no input of the domain meets, or whose `then` allows every outcome.

        A certificate holds the domain's ends, and none of its rows. For one about a probability, load the
        model with `threshold`.
    """
    options = Options(backend, timeout, n_jobs, progress, cross_check=cross_check)
    if then is None:
        raise InputError('say what the rule demands, as in then="label == 0"')
    conditions = [
        *parsed(moves.get("constraints")),
        *([] if when is None else [read_condition(when, "when")]),
    ]
    model, target = model_for_target(model, table_of(domain), target)
    loaded, whole = whole_domain(model, domain, {**moves, "constraints": [each.text for each in conditions]})
    loaded = loaded if target is None else for_probabilities(loaded)
    demand, ways = read_then(loaded, then, target)
    if whole.has_rows:
        refuse_unstated_relations(loaded, whole.table, whole)
    region = narrowed_by_constraints(whole)
    certified = certificate and _certified_question(region, list(ways.values()), certificate)
    rows = _RealRows(whole, list(ways.values()))
    work = [
        Work(name, [], partial(_solve, asked, breaking), property_of=asked.of)
        for (name, asked), breaking in zip(ways.items(), rows.worst, strict=True)
    ]
    sentence = demand.text if when is None else f"If {conditions[-1].text}, then {demand.text}"
    shown = () if target is None else [class_of_a_probability(loaded, target)]
    result = RuleResult(sentence, rows, whole, loaded, region, work, shown).solve(options, export_to)
    if certified and result.verdict == VERIFIED:
        verify_question(certified, replace(options, cross_check=False), certificate)
    elif certificate is not None:
        remove_outdated(Path(certificate))
    return result


def _certified_question(region: Region, ways: list[Avoids], path: CertificatePath) -> Question:
    """Such a rule says that one box keeps a label, which is what a certificate claims."""
    model = ways[0].model
    barred = {int(way.targets[0]) for way in ways if isinstance(way, AvoidsClass)}
    if model.classes is None or len(allowed := sorted(set(range(len(model.classes))) - barred)) != 1:
        raise InputError(
            "a certificate covers a rule that allows one label; "
            "for a probability, load the model with `threshold`"
        )
    if region.choices.constraints:
        raise InputError(
            "a certificate covers a rule whose `when` is a box: ranges and categories, joined by `and`"
        )
    question = Question(without_its_row(region), KeepsLabel(model, np.array(allowed)))
    check_before_the_run(path, question, is_a_box=True)
    return question


class _RealRows:
    """What the rule makes of the rows of a table that is the domain, on the user's own model."""

    def __init__(self, region: Region, ways: list[Avoids]) -> None:
        table, count = region.table, len(region.table) * region.has_rows
        self.meeting, is_broken = np.zeros(count, dtype=bool), np.zeros((len(ways), count), dtype=bool)
        outcomes = np.full(count, np.nan)
        for part in table.parts(count) if count else ():
            self.meeting[part] = are_admitted(
                table.columns, region.choices.constraints, table.rows(part), table.unseen
            )
            if len(rows := np.arange(count)[part][self.meeting[part]]):
                outcomes[rows] = ways[0].judge(table.rows(rows), table.unseen)
        self.worst: list[int | None] = []
        """For each way to break it, the row that does so by most."""
        for way, breaks in zip(ways, is_broken, strict=True):
            depths = way.depths(outcomes)
            breaks[:] = depths >= 0
            worst = int(np.nanargmax(depths)) if breaks.any() else None
            self.worst.append(
                worst if worst is not None and _surely_breaks(way, table.rows(np.array([worst]))) else None
            )
        self.breaking: Bools = np.asarray(is_broken.any(axis=0))


def _surely_breaks(way: Avoids, row: Floats) -> bool:
    """A score that the user's own object did not give may differ from its own in the last bits."""
    library = way.model.library
    if way.score is None or (library and (way.model.classes is None or library.probabilities)):
        return True
    sums = way.model.sums(row)
    return all(way.depths(end)[0] >= 0 for end in way.score.enclose(sums, sums))


class RuleResult(PropertyResult):
    """Its witness is one input that meets `when` and breaks `then`. Each part is one way to break it.

    With a table as the domain, `rows_meeting` and `rows_breaking` are masks of its real rows. If one
    breaks the rule, the worst is the witness.
    """

    def __init__(self, sentence: str, rows: _RealRows, whole: Region, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.sentence, self._rows, self._whole = sentence, rows, whole

    @property
    def rows_meeting(self) -> Bools:
        """With a table as the domain, a mask of its rows that meet `when` and the constraints."""
        return self._rows.meeting

    @property
    def rows_breaking(self) -> Bools:
        """A mask of those that also break the rule."""
        return self._rows.breaking

    def to_frame(self) -> pd.DataFrame:
        counts = {
            "rows_meeting": int(self.rows_meeting.sum()),
            "rows_breaking": int(self.rows_breaking.sum()),
        }
        return super().to_frame().assign(**counts if self._whole.has_rows else {})

    def summary(self) -> PropertySummary:
        summary = super().summary()
        notes = [*self.model.notes]
        if len(others := self._whole.choices.constraints[: -1 if self.sentence.startswith("If ") else None]):
            notes.append(f"Only inputs are covered in which {'; '.join(each.text for each in others)}.")
        if self._whole.has_rows:
            notes.insert(
                0,
                f"It applies to {int(self.rows_meeting.sum()):,} of the table's "
                f"{counted(len(self.rows_meeting), 'row')}, and is broken by {self.rows_breaking.sum():,}.",
            )
        return replace(
            summary, lines=(f"{self.sentence}: {self.verdict}", *summary.lines), notes=tuple(notes)
        )

    def _line(self, work: Work, part: Part) -> str:
        word = {VERIFIED: "never", VIOLATED: "possible"}.get(part.verdict, part.reason or "not reached")
        return f"{work.name}: {word}"


def _solve(asked: Property, breaking_row: int | None, setting: Setting) -> Part:
    searcher = setting.searcher
    breaches, box = Breaches(searcher, asked, setting.block), searcher.boxes.row(0)
    if setting.exported is not None:
        setting.exported.append(searcher.query(box, breaches.goal.cases[0]))
    if setting.rows is not None and breaking_row is not None and len(setting.attempts) == 1:
        return Part(VIOLATED, witness=setting.rows[breaking_row], near_row=breaking_row)
    if (theory := setting.attempts[0].theory) is not None:
        box = theory.narrowed(box)  # type: ignore[attr-defined]
    if (answer := setting.decide(partial(breaches.find, box))).point is None:
        if breaking_row is not None and answer.status is Status.NONE:
            raise asked.model.contradiction(breaking_row)
        return Part(VERIFIED if answer.status is Status.NONE else UNPROVEN, answer.reason)
    witness, row = breaches.input_at(answer.point), None
    if setting.rows is not None:
        near, nearest = near_a_row(
            witness, setting.rows, [], searcher.space.recoding.owners, breaches.are_at, _ROWS_TRIED
        )
        near = with_derived_values(setting.block.columns, near[None])
        witness, row = (near[0], nearest) if breaches.are_confirmed(near)[0] else (witness, None)
    if not setting.block.contains(FIRST_ROW, witness[None])[0]:
        return Part(UNPROVEN, "the example that was found lies outside the region once it is rounded")
    return Part(VIOLATED, witness=witness, near_row=row)
