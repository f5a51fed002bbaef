"""What Boxwood is measured against. Each returns its seconds and its verdicts; neither replays anything."""

import itertools
import time

import numpy as np
from scipy import optimize, sparse

import boxwood as bw
from boxwood.model.trees import LEAF


def rivals_by_score(case, rows):
    order = np.argsort(-case.model.predict_proba(case.X[:rows]), axis=1, kind="stable")
    return [
        [int(rival) for rival in ranking if rival != label]
        for ranking, label in zip(order, case.y, strict=False)
    ]


def veritas_trees(model):
    """Built from Boxwood's import, because Veritas's own would search other trees for some models."""
    import veritas

    trees, values, base = model.trees, model.trees.values, model.scoring.base
    if values.shape[1] == 2:
        values, base = values[:, 1:] - values[:, :1], base[1:] - base[:1]
    result = veritas.AddTree(len(base), veritas.AddTreeType.REGR)
    for output, score in enumerate(base):
        result.set_base_score(output, float(score))
    for root, output in zip(trees.roots, trees.outputs, strict=True):
        tree = result.add_tree()
        pending = [(root, tree.root())]
        for ours, theirs in pending:
            if trees.column[ours] == LEAF:
                for slot, value in enumerate(values[trees.left[ours]]):
                    tree.set_leaf_value(theirs, output + slot, value)
            else:
                tree.split(theirs, trees.column[ours], np.nextafter(trees.threshold[ours], np.inf))
                pending += [(trees.left[ours], tree.left(theirs)), (trees.right[ours], tree.right(theirs))]
    return result


def run_veritas(case, rows, limit):
    """The better of two focal settings: pruned to the box, stopping at the first solution.

    Only its search is timed: not its import, the trees for each pair of classes, or the boxes.
    """
    import veritas

    trees = veritas_trees(bw.load_model(case.model))
    duels = {}

    def duel(label, rival):
        if (label, rival) not in duels:
            if trees.num_leaf_values() > 1:
                duels[label, rival] = trees.contrast_classes(rival, label)
            else:
                duels[label, rival] = trees if rival == 1 else trees.negate_leaf_values()
        return duels[label, rival]

    def decide(box, label, rivals, focal_eps):
        spent, verdict = 0.0, "verified"
        for rival in rivals:
            pair = duel(label, rival)
            config = veritas.Config(veritas.HeuristicType.MAX_OUTPUT)
            config.ignore_state_when_worse_than = 0.0
            config.stop_when_num_solutions_exceeds = 1
            config.focal_eps = focal_eps
            started = time.perf_counter()
            search = config.get_search(pair.prune(box), box)
            stop = search.step_for(max(limit - spent, 1e-4), 10)
            spent += time.perf_counter() - started
            if search.num_solutions():
                return spent, "violated"
            if stop != veritas.StopReason.NO_MORE_OPEN:
                verdict = "unproven"
        return spent, verdict

    lower, upper = bw.boxes_around(case.X[:rows], epsilon=case.epsilon, clip=(0, 1))
    boxes = [
        [veritas.Interval(low, high) for low, high in zip(*box, strict=True)]
        for box in zip(lower.tolist(), np.nextafter(upper, 2).tolist(), strict=True)
    ]
    queries = list(zip(boxes, case.y.tolist(), rivals_by_score(case, rows), strict=False))
    runs = [[decide(*query, focal_eps) for query in queries] for focal_eps in (0.2, 0.8)]
    return min(
        ((sum(s for s, _ in run), np.array([v for _, v in run])) for run in runs), key=lambda run: run[0]
    )


def run_plain_milp(case, rows, limit):
    """Kantchelian's MILP as usually written: pruned to the box, built in Python, solved by SciPy's HiGHS."""
    model = bw.load_model(case.model)
    trees = model.trees
    nodes = list(
        zip(
            *(part.tolist() for part in (trees.column, trees.threshold, trees.left, trees.right)), strict=True
        )
    )
    scores = np.zeros((len(trees.values), max(2, model.n_outputs)))
    outputs = np.repeat(trees.outputs, np.diff([*trees.first_leaf, len(scores)])) + (model.n_outputs == 1)
    for slot, values in enumerate(trees.values.T):
        scores[np.arange(len(scores)), outputs + slot] = values
    base = np.pad(model.scoring.base, (scores.shape[1] - model.n_outputs, 0))
    lower, upper = bw.boxes_around(case.X[:rows], epsilon=case.epsilon, clip=(0, 1))
    gains = {}
    started, verdicts = time.perf_counter(), []
    for low, high, label, rivals in zip(
        lower.tolist(), upper.tolist(), case.y, rivals_by_score(case, rows), strict=False
    ):
        deadline, verdict = time.perf_counter() + limit, "verified"
        for rival in rivals:
            if (label, rival) not in gains:
                gains[label, rival] = (scores[:, rival] - scores[:, label]).tolist()
            roots = trees.roots[
                np.isin(trees.outputs, [label, rival]) | (model.n_outputs <= max(2, trees.values.shape[1]))
            ]
            status = _solve_plain(
                nodes, roots.tolist(), gains[label, rival], base[label] - base[rival], low, high, deadline
            )
            verdict = {0: "violated", 2: verdict}.get(status, "unproven")
            if verdict == "violated":
                break
        verdicts.append(verdict)
    return time.perf_counter() - started, np.array(verdicts)


def _solve_plain(nodes, roots, gain, needed, low, high, deadline):
    leaves, splits = [], []

    def reach(index):
        column, threshold, left, right = nodes[index]
        if column == LEAF:
            leaves.append(gain[left])
            return [len(leaves) - 1]
        if high[column] <= threshold or low[column] > threshold:
            return reach(left if high[column] <= threshold else right)
        sides = reach(left), reach(right)
        splits.append(((column, threshold), *sides))
        return sides[0] + sides[1]

    members = [reach(root) for root in roots]
    if sum(max(leaves[leaf] for leaf in member) for member in members) < needed:
        return 2
    tests = sorted({test for test, _, _ in splits})
    binary = {test: len(leaves) + index for index, test in enumerate(tests)}
    rows = [(dict.fromkeys(member, 1), 1, 1) for member in members] + [
        (dict(enumerate(leaves)), needed, np.inf)
    ]
    for test, left, right in splits:
        rows.append((dict.fromkeys(left, 1) | {binary[test]: -1}, -np.inf, 0))
        rows.append((dict.fromkeys(right, 1) | {binary[test]: 1}, -np.inf, 1))
    rows += [
        ({binary[a]: 1, binary[b]: -1}, -np.inf, 0) for a, b in itertools.pairwise(tests) if a[0] == b[0]
    ]
    row, column, value = zip(
        *((i, *term) for i, (terms, _, _) in enumerate(rows) for term in terms.items()), strict=True
    )
    constraints = optimize.LinearConstraint(
        sparse.csr_array((value, (row, column))), *list(zip(*rows, strict=True))[1:]
    )
    integrality = np.arange(len(leaves) + len(tests)) >= len(leaves)
    options = {"time_limit": max(deadline - time.perf_counter(), 1e-3)}
    return optimize.milp(
        0.0 * integrality, constraints=constraints, integrality=integrality, bounds=(0, 1), options=options
    ).status
