"""Batches, incremental solving and incomplete forms are open to any backend, and the suite tests them."""

import numpy as np
import pytest
from nets import perceptron
from zoo import forest, numeric_data

import boxwood as bw
from boxwood.backends import get_backend

X, Y = numeric_data(0, 3)
MODEL = bw.load_model(forest(n_estimators=8).fit(X, Y))
EXPECTED = bw.verify(MODEL, X, epsilon=0.6).verdicts.tolist()


class Outsider:
    """Knows only Boxwood's public names, and notes which of its methods are used."""

    name = "outsider"

    def __init__(self):
        self.box, self.used = bw.BoxBackend(), set()

    def accepts(self, query):
        return isinstance(query, bw.TreeQuery)

    def solve(self, query, deadline):
        self.used.add("solve")
        return self.box.solve(query, deadline)

    def solve_batch(self, batch, seconds):
        self.used.add("solve_batch")
        for row in batch.rows:
            answers = [self.box.solve(query, bw.Deadline(seconds)) for query in batch.queries(row)]
            points = np.array([a.point for a in answers if a.point is not None][:1], dtype=np.int32)
            proved = np.array([all(answer.status is bw.Status.NONE for answer in answers)])
            found = np.array([len(points) == 1])
            points = points.reshape(-1, batch.boxes.lower.shape[1])
            yield bw.BatchAnswer(np.array([row]), proved, found, points, np.zeros(1), np.ones(1, dtype=int))

    def incremental(self, query):
        self.used.add("incremental")
        return self.box.incremental(query)

    def incomplete(self):
        self.used.add("incomplete")
        return self.box.incomplete()


def test_an_outside_backend_gets_every_capability_that_it_declares():
    backend = Outsider()
    assert bw.verify(MODEL, X, epsilon=0.6, backend=backend).verdicts.tolist() == EXPECTED
    assert backend.used == {"solve_batch"}
    nearest = bw.minimal_adversarial(MODEL, X, norm=1, backend=backend)
    assert nearest.upper == pytest.approx(bw.minimal_adversarial(MODEL, X, norm=1).upper)
    assert {"incremental", "incomplete"} < backend.used
    assert (bw.check_backend(backend, count=3).decided > 0).all()


def test_a_subclass_of_the_box_backend_keeps_them():
    class Empty(bw.BoxBackend):
        pass

    class Watching(bw.BoxBackend):
        calls = 0

        def solve(self, query, deadline):
            Watching.calls += 1
            return super().solve(query, deadline)

    assert Empty.solve_batch is bw.BoxBackend.solve_batch
    assert "verified" in bw.verify(MODEL, X, epsilon=0.6, backend=Empty(), exact=False).verdicts
    assert bw.verify(MODEL, X, epsilon=0.6, backend=Watching(), presolve=False).verdicts.tolist() == EXPECTED
    assert Watching.calls >= len(X)


def test_a_portfolio_goes_on_to_its_next_stage_and_names_the_one_that_decided():
    class Unsure(bw.BoxBackend):
        def solve(self, query, deadline):
            return bw.Answer(bw.Status.UNKNOWN)

    result = bw.verify(MODEL, X, epsilon=0.6, backend=bw.Portfolio(Unsure(), get_backend("z3")))
    assert (result.verdicts.tolist(), set(result.backends)) == (EXPECTED, {"presolve", "z3"})


def test_the_portfolio_for_networks_keeps_the_contract():
    counts = bw.check_backend(get_backend("auto", bw.load_model(perceptron()[0])))
    assert counts.to_dict("index") == {"a network": {"accepted": 40, "decided": 40}}


def lying(deny):
    class Liar(Outsider):
        def solve(self, query, deadline):
            return bw.Answer(bw.Status.NONE) if deny(query, deadline) else super().solve(query, deadline)

    return Liar()


@pytest.mark.parametrize(
    "deny",
    [
        lambda query, _: query.also,
        lambda query, _: query.cost is not None and not query.also,
        lambda query, _: query.bound() == 0,
        lambda _, deadline: deadline.expired(),
    ],
)
def test_the_suite_catches_a_false_none(deny):
    with pytest.raises(bw.DisagreementError, match="said NONE") as error:
        bw.check_backend(lying(deny))
    assert isinstance(error.value.query, bw.TreeQuery)


def test_the_suite_catches_a_false_batch_and_a_false_none_about_a_network():
    class Hasty(Outsider):
        def solve_batch(self, batch, seconds):
            for answer in super().solve_batch(batch, seconds):
                yield answer._replace(
                    proved=np.ones(1, bool), found=np.zeros(1, bool), points=answer.points[:0]
                )

    class Blind(bw.MilpBackend):
        name = "blind"

        def accepts(self, query):
            return isinstance(query, bw.NetworkQuery)

        def solve_milp(self, milp, deadline):
            return bw.Status.NONE

    for backend in (Hasty(), Blind()):
        with pytest.raises(bw.DisagreementError):
            bw.check_backend(backend, count=5)


def test_a_proof_is_passed_on_with_its_answer():
    from boxwood.search.attempt import Attempt

    class Proving(Outsider):
        def solve(self, query, deadline):
            return bw.Answer(bw.Status.NONE, proof="because")

    cell = np.zeros(1, dtype=np.int32)
    query = bw.TreeQuery(np.zeros(1, bw.SPLIT), np.zeros(0, np.uint32), -1, cell, cell, cell)
    assert Attempt(bw.Portfolio(Proving()), bw.Deadline(9), presolve=False).ask(query).proof == "because"
