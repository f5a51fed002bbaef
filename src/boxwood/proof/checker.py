"""Checks a Boxwood certificate in exact arithmetic: `python checker.py proof.zip [ROW ...]`.

It needs only NumPy. docs/certificates.md specifies the format, and says why these checks suffice.
"""

import json
import math
import os
import sys
import zipfile
from fractions import Fraction
from typing import Any

import numpy as np

VERSION, MOST_BYTES, MOST_HEADER_BYTES, MOST_INFLATED = 1, 1 << 31, 1 << 26, 1 << 22
LEAF, NO_OUTPUT, IMPOSSIBLE, NODES_AT_A_TIME = -1, -1, -(1 << 60), 1 << 19
BOUND, TIE, LEFT_FIRST, RIGHT_FIRST = range(4)
NODE = [("column", "<i4"), ("left", "<i4"), ("right", "<i4"), ("missing_left", "u1"), ("threshold", "<f8")]
CLAIM = [("row", "<i8"), ("label", "<i4"), ("n_steps", "<u4"), ("rise", "<f8"), ("fall", "<f8")]
STEP = [("kind", "u1"), ("n_multipliers", "<u4"), ("column", "<i4"), ("threshold", "<f8")]
MULTIPLIER = [("node", "<i4"), ("side", "u1"), ("is_own", "u1"), ("amount", "<i8")]
NO_STEP: Any = [{"kind": 9}]
MEMBERS: dict[str, Any] = {"nodes": NODE, "claims": CLAIM, "steps": STEP, "multipliers": MULTIPLIER}
MEMBERS |= {"roots": "<i4", "outputs": "<i4"} | dict.fromkeys(["values", "base", "leads", "boxes"], "<f8")


class RefusedError(ValueError):
    """The file is damaged, or a proof does not hold."""


def need(condition: Any, fault: str) -> None:
    if not np.all(condition):
        raise RefusedError(fault)


def distinct(numbers: Any) -> Any:
    return (ordered := np.sort(numbers))[np.diff(ordered, prepend=-1) > 0]  # quicker than np.unique


def read(path: Any) -> "Certificate":
    try:
        with zipfile.ZipFile(path) as archive:
            size = {member.filename: member.file_size for member in archive.infolist()}
            need(sum(size.values()) <= MOST_BYTES, "it unpacks to more than the limit of 2 GiB")
            need(size["header.json"] <= MOST_HEADER_BYTES, "its header is over the limit of 64 MiB")
            most = MOST_INFLATED + 100 * os.path.getsize(path)
            need(sum(size.values()) <= most, "it unpacks to over 100 times its size; zip it uncompressed")
            need([m.compress_type in (0, 8) for m in archive.infolist()], "it is not stored or deflated")
            header = json.loads(archive.open("header.json").read(size["header.json"]))
            need(header["version"] == VERSION, f"its format is not version {VERSION}; use a newer checker")
            arrays = {n: np.frombuffer(archive.open(n).read(size[n]), kind) for n, kind in MEMBERS.items()}
        return Certificate(header, arrays)
    except (RefusedError, OSError):
        raise
    except Exception as error:  # whatever a damaged archive or header makes its readers raise
        raise RefusedError(f"it is damaged, or not a certificate: {error!r:.200}") from error


class Trees:
    """The model, with the cells that its thresholds make and the scale that makes integers of its leaves."""

    def __init__(self, header: Any, arrays: Any) -> None:
        nodes, self.roots, self.outputs = arrays["nodes"], arrays["roots"], arrays["outputs"]
        self.base, self.values = arrays["base"], arrays["values"].reshape(-1, header["model"]["leaf_width"])
        self.column, self.missing_left = nodes["column"].copy(), nodes["missing_left"] > 0
        self.children, width = np.c_[nodes["left"], nodes["right"]], len(header["columns"])
        limit = np.where(self.column == LEAF, len(self.values), len(nodes))[:, None]
        need((self.children >= 0) & (self.children < limit), "a node has no such child or leaf")
        need((self.column >= LEAF) & (self.column < width) & ~np.isnan(nodes["threshold"]), "a bad split")
        need(len(np.unique(self.roots[self.roots >= 0])) == len(self.roots) == len(self.outputs), "bad roots")
        need((self.outputs >= 0) & (self.outputs <= len(self.base) - self.values.shape[1]), "no such output")
        need(len(self.roots) * self.values.shape[1] <= self.values.size + 2**16, "trees lack leaves")
        self._find_levels(splits := np.flatnonzero(self.column != LEAF))
        # Cell `i` holds the floats from `bottom[i]` to `top[i]` of column `owner[i]`. No split parts them.
        tests = np.empty(len(splits) + width, complex)
        tests.real = np.r_[self.column[splits], :width]
        tests.imag = np.r_[nodes["threshold"][splits], [np.inf] * width]
        tests, cells = np.unique(tests, return_inverse=True)
        self.owner, self.top, self.cell = tests.real.astype(int), tests.imag.copy(), np.zeros(len(nodes), int)
        self.cell[splits], below = cells[: len(splits)], np.roll(self.top, 1)
        self.bottom = np.where(below == np.inf, -np.inf, np.nextafter(below, np.inf))
        self._check_scaling(header["model"], **header["scaling"])

    def _find_levels(self, splits: Any) -> None:
        """Every node lies at a deeper level than its parents, and in their tree."""
        waiting = np.bincount(self.children[splits].ravel(), minlength=len(self.column))
        self.level, self.tree = np.full((2, len(self.column)), -1)
        self.tree[self.roots], ready, level = np.arange(len(self.roots)), np.flatnonzero(waiting == 0), 0
        need(waiting[self.roots] == 0, "a root has a parent")
        while len(ready):
            self.level[ready], level, ready = level, level + 1, ready[self.column[ready] != LEAF]
            np.maximum.at(self.tree, self.children[ready], self.tree[ready, None])
            np.subtract.at(waiting, self.children[ready], 1)
            ready = np.unique(self.children[ready][waiting[self.children[ready]] == 0])
        need(self.level >= 0, "a tree has a cycle")
        live = splits[self.tree[splits] >= 0]
        need(self.tree[self.children[live]] == self.tree[live, None], "two trees share a node")

    def _check_scaling(self, model: Any, exponent: int, leaf_allowance: int, allowances: list[int]) -> None:
        """The allowances must cover all that the library's additions can lose by rounding."""
        need([type(n) is int and 0 <= n < 2**36 for n in (leaf_allowance, *allowances)], "a bad allowance")
        self.scale, self.leaf_allowance, self.allowances = 2.0 ** int(exponent), leaf_allowance, allowances
        self.precision: Any = np.float32 if model["float32"] else np.float64
        bits, grain = (24, 2**12) if model["float32"] else (53, 1)
        self.fixed_order, numbers = model["fixed_order"], np.append(self.values, self.base)
        need(np.isfinite(numbers) & (numbers * self.scale / self.scale == numbers), "a leaf cannot be scaled")
        is_exact = not (numbers * self.scale % grain).any() and (self.precision(numbers) == numbers).all()
        self.doubt = Fraction(model.get("doubt", 0))
        self.other_base = np.array(model.get("other_base", self.base))
        is_covered = np.abs(self.other_base - self.base) <= float(self.doubt)
        need(is_covered, "the doubt does not cover the other base")
        leaves = np.flatnonzero((self.column == LEAF) & (self.tree >= 0))
        low, high = (np.full((len(self.roots), self.values.shape[1]), end) for end in (np.inf, -np.inf))
        np.minimum.at(low, self.tree[leaves], self.values[self.children[leaves, 0]])
        np.maximum.at(high, self.tree[leaves], self.values[self.children[leaves, 0]])
        for output, allowance in zip(range(len(self.base)), allowances, strict=True):
            least = most = Fraction(self.base[output])
            largest, total, trees = abs(most), Fraction(0), self.trees_of(output)
            for place in zip(trees, output - self.outputs[trees], strict=True):
                down, up = Fraction(low[place]), Fraction(high[place])
                least, most, largest = least + down, most + up, largest + max(-down, up)
                # An addition is off by at most 2**-bits of its result.
                total += max(-least, most) + self.doubt
            need(largest < 2**127 and largest * Fraction(self.scale) <= 2**36, "the sums are too large")
            error = (total if self.fixed_order else len(trees) * largest) * Fraction(self.scale)
            covered = allowance if model["float32"] else allowance + Fraction(leaf_allowance, 2)
            covered -= self.doubt * Fraction(self.scale)
            is_enough = error <= covered * (2**bits - len(trees))
            need((is_exact and not self.doubt) or is_enough, "an allowance is too small")

    def trees_of(self, output: int) -> Any:
        return np.flatnonzero((self.outputs <= output) & (output < self.outputs + self.values.shape[1]))

    def leaf_values(self, leaves: Any, output: int) -> Any:
        slots = output - self.outputs[self.tree[leaves]]
        adds = (slots >= 0) & (slots < self.values.shape[1])
        return np.where(adds, self.values[self.children[leaves, 0], slots * adds], 0.0)

    def gain(self, values: Any) -> Any:
        whole = np.ceil(values * self.scale)
        return whole.astype(np.int64) + (whole != values * self.scale) * self.leaf_allowance

    def extreme_sum(self, leaves: Any, output: int, sign: int) -> float:
        """In the library's own arithmetic, in which no sum falls when a term rises."""
        starts = sign * np.maximum(sign * self.base, sign * self.other_base)
        best, total = np.full(len(self.roots), -np.inf), float([*starts, 0][output])
        np.maximum.at(best, self.tree[leaves], sign * self.leaf_values(leaves, output))
        for value in (sign * best[self.trees_of(output)]).tolist():
            total = float(self.precision(total + value))
        return total


class Rows:
    """A copy of the trees within each of some rows' boxes, with its own nodes, columns and cells."""

    def __init__(self, trees: Trees, is_gap: Any, in_box: Any) -> None:
        self.trees, (self.count, width), size = trees, is_gap.shape, len(trees.column)
        self.cells, self.is_gap, n_cells = np.flatnonzero(in_box), is_gap.ravel(), len(trees.top)
        row, cell = np.divmod(self.cells, n_cells)
        self.ends = np.searchsorted(row * width + trees.owner[cell], np.arange(is_gap.size + 1))
        need((np.diff(self.ends) > 0) != self.is_gap, "its box is empty")
        # A copy's node is `row * size + node`. A `cut` is the first of `cells` on the right of a split.
        rank, ways = np.cumsum(in_box, dtype=np.int32), np.empty((2, self.count * size), np.int64)
        at = roots = (size * np.arange(self.count)[:, None] + trees.roots).ravel()
        target, layers = np.arange(self.count * size), []
        while len(at := at[trees.column[at - at // size * size] != LEAF]):
            node = at - (row := at // size) * size
            column, cut = row * width + trees.column[node], rank[row * n_cells + trees.cell[node]]
            gap, (left, right) = self.is_gap[column], trees.children.take(node, axis=0).T + row * size
            may_go_left = (cut > self.ends[column]) & ~gap | trees.missing_left[node] & gap
            may_go_right = (cut < self.ends[column + 1]) & ~gap | ~trees.missing_left[node] & gap
            layers.append((at, np.where(may_go_left, left, right), np.where(may_go_right, right, left)))
            at = distinct(np.append(layers[-1][1], right[may_go_left & may_go_right]))
        # A split whose sides come to the same node stands for that node.
        for at, left, right in reversed(layers):
            ways[0][at], ways[1][at] = left, right = target[left], target[right]
            target[at] = np.where(left == right, left, at)
        kept = np.concatenate([roots[:0], *(at[target[at] == at] for at, _, _ in layers)])
        self.keys = distinct(np.append(target[roots], ways[:, kept]))
        self.row, self.nodes = row, nodes = np.divmod(self.keys, size)
        self.is_leaf, level = trees.column[nodes] == LEAF, trees.level[nodes]
        self.roots: Any = self.keys.searchsorted(target[roots])
        self.children: Any = self.keys.searchsorted(np.where(self.is_leaf, 0, ways[:, self.keys])).T.copy()
        self.column, self.cut = row * width + trees.column[nodes], rank[row * n_cells + trees.cell[nodes]]
        self.tree = row * len(trees.roots) + trees.tree[nodes]
        splits = np.flatnonzero(~self.is_leaf)[np.argsort(level[~self.is_leaf])]
        self.levels = np.split(splits, np.flatnonzero(np.diff(level[splits])) + 1)
        self._find_spans(splits)

    def _find_spans(self, splits: Any) -> None:
        """For each edge, the cuts of its column that a path first comes to lie on that side of."""
        parent, side, paths = np.full((3, len(self.nodes)), [[-1], [0], [0]])
        parent[self.children[splits]], side[self.children[splits]] = splits[:, None], [0, 1]
        paths[self.roots] = 1
        for at in self.levels:
            np.add.at(paths, self.children[at], np.minimum(paths[at, None], 2))
        low, high, split, below = self.ends[self.column], self.ends[self.column + 1], splits, splits
        while len(split := split[parent[below] >= 0]):
            way, below = side[below][parent[below] >= 0], parent[below][parent[below] >= 0]
            is_same, cut = self.column[below] == self.column[split], self.cut[below]
            high[split] = np.where(is_same & (way == 0), np.minimum(high[split], cut), high[split])
            low[split] = np.where(is_same & (way == 1), np.maximum(low[split], cut), low[split])
        first, end = np.c_[self.cut, low + 1], np.c_[high, self.cut + 1]
        end = np.where(paths[:, None] == 1, np.maximum(first, end), first)  # none where paths merge
        self.spans = (2 * self.tree[:, None] + [0, 1]) * (len(self.cells) + 2) + np.array([first, end])

    def charges(self, multipliers: Any, rows: Any) -> tuple[Any, Any]:
        """What each edge pays and each cell collects. An input's paths pay no more than its cells collect."""
        node, side, amount = (multipliers[name].astype(np.int64) for name in ("node", "side", "amount"))
        need((amount >= 0).all() and sum(amount.tolist()) < 2**56, "a multiplier is negative or too large")
        place = np.minimum(self.keys.searchsorted(rows * len(self.trees.column) + node), len(self.keys) - 1)
        is_split = (self.row[place] == rows) & (self.nodes[place] == node) & ~self.is_leaf[place]
        need(is_split & (side < 2), "a stray multiplier")
        is_own, cut, column = multipliers["is_own"] > 0, self.cut[place], self.column[place]
        order = np.argsort(keys := (2 * self.tree[place] + side) * (len(self.cells) + 2) + cut)
        totals = np.append(0, np.cumsum((amount * ~is_own)[order]))[keys[order].searchsorted(self.spans)]
        pays, changes = totals[1] - totals[0], np.zeros(len(self.cells) + 1, np.int64)
        np.add.at(pays, (place, side), amount * is_own)
        np.add.at(changes, np.where(side, cut, self.ends[column]), amount)
        np.add.at(changes, np.where(side, self.ends[column + 1], cut), -amount)
        return pays, np.cumsum(changes)[:-1]

    def best_below(self, gains: Any, edges: Any) -> Any:
        best = gains.copy()
        for at in reversed(self.levels):
            best[at] = np.maximum(np.maximum(*(best[self.children[at]] + edges[at]).T), IMPOSSIBLE)
        return best

    def best_above(self, at_roots: Any, edges: Any) -> Any:
        best = np.full(len(self.nodes), IMPOSSIBLE)
        best[self.roots] = at_roots
        for at in self.levels:
            np.maximum.at(best, self.children[at], best[at, None] + edges[at])
        return best

    def totals(self, numbers: Any) -> Any:
        """Return each row's sum in Python's integers, which cannot overflow."""
        return np.array([sum(own) for own in numbers.reshape(self.count, -1).tolist()], object)

    def margin(self, plus: int, minus: int, leads: Any) -> tuple[Any, Any]:
        """Gains and constants whose total is not negative wherever `sum[plus] - sum[minus] >= lead`."""
        trees, leaves, gains = self.trees, self.nodes[self.is_leaf], np.zeros(len(self.nodes), np.int64)
        leads, which = np.unique(np.clip(leads, -(2.0**200), 2.0**200), return_inverse=True)
        constants = np.array([-math.ceil(Fraction(n) * Fraction(trees.scale)) for n in leads], object)[which]
        for output, sign in (pair for pair in ((plus, 1), (minus, -1)) if pair[0] != NO_OUTPUT):
            gains[self.is_leaf] += trees.gain(sign * trees.leaf_values(leaves, output))
            constants += int(trees.gain(sign * trees.base[output])) + trees.allowances[output]
        # Totals differ by multiples of a power of two, so one that reaches zero reaches this remainder.
        best = self.best_below(gains, np.zeros_like(self.children))[self.roots]
        bits = np.zeros(self.count, np.int64)
        np.bitwise_or.at(bits, self.row[self.is_leaf], (best[self.tree] - gains)[self.is_leaf])
        return gains, constants - (constants + self.totals(best)) % np.maximum(bits & -bits, 1).astype(object)

    def follow(self, steps: Any, allowed: Any, gains: Any, constants: Any) -> Any:
        """Check that each total is negative on all allowed cells, but for ties, whose leaves it yields."""
        boxes = [(allowed.ravel()[self.cells], np.ones(self.children.shape, bool))]
        edges_of_sides = np.c_[self.ends[self.column], self.cut, self.ends[self.column + 1]]
        while boxes:
            (cells, is_open), (taken, *multipliers) = boxes.pop(), next(steps, NO_STEP)
            need(taken["kind"] <= RIGHT_FIRST, "a branch or a rival has no proof")
            is_open = is_open & (np.diff(np.append(0, np.cumsum(cells))[edges_of_sides]) > 0)
            pays, collects = self.charges(*multipliers)
            edges, collects = np.where(is_open, -pays, IMPOSSIBLE), np.where(cells, collects, IMPOSSIBLE)
            best, most = self.best_below(gains, edges), np.zeros(len(self.is_gap), np.int64)
            most[~self.is_gap] = np.maximum.reduceat(collects, self.ends[:-1][~self.is_gap])
            bounds = constants + self.totals(best[self.roots]) + self.totals(most)
            if (taken["kind"] == BOUND).all():
                need(bounds < 0, "a bound does not rule out its box")
                continue
            (step,), bound = taken, min(max(-1, *bounds), 2**59)  # only a single row may take other steps
            # Drop each edge and each cell with which the bound would be negative.
            above = self.best_above(bound - best[self.roots], edges)
            is_open &= above[:, None] + edges + best[self.children] >= 0
            cells = cells & (bound + collects >= np.repeat(most, np.diff(self.ends)))
            if step["kind"] != TIE:
                is_cut = self.trees.owner[self.cells] == step["column"]
                is_right = is_cut & (self.trees.top[self.cells] > step["threshold"])
                halves = [(cells & ~is_right, is_open), (cells & (is_right | ~is_cut), is_open)]
                boxes += halves if step["kind"] == RIGHT_FIRST else halves[::-1]
                continue
            is_reached = self.is_leaf & (self.best_above(0, np.where(is_open, 0, IMPOSSIBLE)) == 0)
            if len(set(self.tree[is_reached].tolist())) == len(self.roots):
                yield self.nodes[is_reached]


class Certificate:
    @np.errstate(all="ignore")
    def __init__(self, header: Any, arrays: Any) -> None:
        self.header, self.model, self.columns = header, header["model"], header["columns"]
        self.arrays, self.n_rows = arrays, int(header["n_rows"])
        self.trees, self.claims, self.classes = Trees(header, arrays), arrays["claims"], self.model["classes"]
        self.boxes = arrays["boxes"].reshape(len(self.claims), 3, len(self.columns))
        self.first_step = np.append(0, np.cumsum(self.claims["n_steps"], dtype=np.int64))
        self.first_multiplier = np.append(0, np.cumsum(arrays["steps"]["n_multipliers"], dtype=np.int64))
        need(self.first_step[-1] == len(arrays["steps"]), "the steps are not those that the claims count")
        need(self.first_multiplier[-1] == len(arrays["multipliers"]), "multipliers are missing or left over")
        need(np.diff(self.claims["row"], prepend=-1, append=self.n_rows) > 0, "the rows are out of order")
        self.divisor = float(self.model["argmax_divisor"] or 0)
        self.is_whole = np.array([bool(column["whole"]) for column in self.columns])
        self.is_held = np.isin(np.arange(len(self.columns)), self.model["held"])
        self.uncovered = {int(row): str(reason) for row, reason in header["uncovered"].items()}
        if self.classes is not None:
            self.leads, sums = arrays["leads"].reshape(len(self.classes), -1), self.model["class_outputs"]
            need(len(sums) == len(self.classes) == self.leads.shape[1], "the classes are damaged")
            need([type(n) is int and NO_OUTPUT <= n < len(self.trees.base) for n in sums], "no such sum")
            need((self.claims["label"] >= 0) & (self.claims["label"] < len(sums)), "a label is no class")
        top, bottom, owner = self.trees.top, self.trees.bottom, self.trees.owner
        self.has_value = ~self.is_whole[owner] | (np.floor(top) >= bottom)
        times, over = np.array([column["step"] or (0, 1) for column in self.columns], float)[owner].T
        count = np.round(top * over / times)
        last_multiple = (count - (count * times / over > top)) * times / over
        self.allowed = ~((times > 0) & (over > 0) & (np.abs(count) < 2**52) & (last_multiple < bottom))
        for index, intervals in ((i, c["intervals"]) for i, c in enumerate(self.columns) if c["intervals"]):
            (low, high), cells = np.array(intervals, float).T, owner == index
            need(low <= high, "an interval is empty")
            n_begun = np.sort(low).searchsorted(top[cells], side="right")
            self.allowed[cells] &= n_begun > np.sort(high).searchsorted(bottom[cells])
        self.report([""] * len(self.claims), self.claims["row"][:1].tolist())  # reads the rest of the header

    def faults(self, notify: Any = len) -> list[str]:
        """Check every claim. Those of one label that need only bounds go together, which is quicker."""
        n_others = np.diff(np.append(0, np.cumsum(self.arrays["steps"]["kind"] != BOUND))[self.first_step])
        kinds = np.where(n_others, -1 - np.arange(len(self.claims)), np.abs(self.claims["label"]))
        order, size = np.argsort(kinds), 1 + NODES_AT_A_TIME // (len(self.trees.column) + len(self.trees.top))
        faults = np.full(len(order), "not checked", object)
        for alike in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
            for group in (alike[start : start + size] for start in range(0, len(alike), size)):
                all_hold = len(group) > 1 and not self.check(*group)
                faults[group] = "" if all_hold else [self.check(index) for index in group]
                notify(faults[group])
        return list(faults)

    def check(self, *indices: int) -> str:
        """Why the proof of one of these claims fails; empty if all hold."""
        try:
            self._check(np.array(indices))
        except (ArithmeticError, TypeError, ValueError) as fault:
            return str(fault) or repr(fault)
        return ""

    def _steps(self, numbers: Any) -> tuple[Any, Any, Any]:
        """One step a row, with all their multipliers and the row of each."""
        first, steps = self.first_multiplier, self.arrays["steps"][numbers]
        rows = np.repeat(np.arange(len(steps)), steps["n_multipliers"].astype(int))
        places = first[numbers][rows] + np.arange(len(rows)) - rows.searchsorted(rows)
        return steps, self.arrays["multipliers"][places], rows

    def _check(self, indices: Any) -> None:
        """For each rival class, or each way that a number may move, that it cannot get far enough."""
        trees, claims, boxes = self.trees, self.claims[indices], self.boxes[indices].swapaxes(0, 1)
        (lower, upper, value), (label, n_steps) = boxes, claims[["label", "n_steps"]][0].tolist()
        need((claims["label"] == label) & (claims["n_steps"] == n_steps), "the claims are not alike")
        need((lower <= value) & (value <= upper) | np.isnan(boxes).all(axis=0), "a damaged box")
        need(~(self.is_whole & (np.floor(value) < value)), "the row's own value is not whole")
        need(~(self.is_held & (lower < upper)), "a column moves that the trees take to be fixed")
        low, high, own = boxes.repeat(np.bincount(trees.owner), axis=2)
        allowed = self.allowed | ((trees.bottom <= own) & (own <= trees.top))
        rows = Rows(trees, np.isnan(lower), (trees.bottom <= high) & (trees.top >= low) & self.has_value)
        steps = (self._steps(self.first_step[indices] + number) for number in range(n_steps))
        cases = [(0, NO_OUTPUT, claims["rise"], True), (NO_OUTPUT, 0, claims["fall"], True)]
        if self.classes is not None:
            sums, needed = self.model["class_outputs"], self.leads[claims["label"]].T
            cases = [(output, sums[label], needed[n], n < label) for n, output in enumerate(sums)]
            del cases[label]
        for plus, minus, leads, wins_ties in cases:
            for leaves in rows.follow(steps, allowed, *rows.margin(plus, minus, leads)):
                need(trees.fixed_order, "a near-tie depends on the order of the additions")
                need(not trees.doubt or "other_base" in self.model, "a near-tie depends on the platform")
                high, low = trees.extreme_sum(leaves, plus, 1), trees.extreme_sum(leaves, minus, -1)
                is_behind = Fraction(high) - Fraction(low) < float(leads[0])
                if self.classes and self.divisor > 0:
                    divisor = trees.precision(self.divisor)
                    theirs, ours = trees.precision(high) / divisor, trees.precision(low) / divisor
                    is_behind = theirs < ours or (theirs == ours and not wins_ties)
                need(is_behind, "a near-tie may go the other way")
        need(next(steps, None) is None, "steps are left over")

    def describe(self, index: int, most_columns: int | None = None) -> str:
        claim, link, (lower, upper, _) = self.claims[index], self.model["link"], self.boxes[index]
        if self.classes is None:
            low, high = link["scale"] * np.array([-claim["fall"], claim["rise"]]) + link["bias"]
            holds = f"its {'raw score' if link['is_raw'] else 'prediction'} between {low} and {high}"
            holds += ", but for rounding,"
        else:
            holds = f"the label {self.classes[claim['label']]!r}"
        order = np.argsort(~(lower < upper), kind="stable")
        lines = [self._extent(place, *self.boxes[index, :, place].tolist()) for place in order[:most_columns]]
        if len(order) > len(lines):
            lines.append(f"and {len(order) - len(lines):,} more columns")
        return "\n  ".join([f"Row {claim['row']} keeps {holds} for all of these:", *lines])

    def _extent(self, place: int, low: float, high: float, value: float) -> str:
        (name, words), column = self.model["columns"][place], self.columns[place]
        alias, intervals = f", called {column['name']!r}" if column["name"] else "", column["intervals"]
        name = f"column {place}{alias}" if name is None else repr(name)
        if words is not None and low <= high and not column["step"]:
            words = ["(not shown)" if word is None else word for word in words]
            low, value = min(low, len(words) - 1), min(value, len(words) - 1)  # all unseen values act alike
            listed = {value, *(float(code) for code, _ in intervals)} if intervals else range(len(words))
            return f"{name}: {[w for code, w in enumerate(words) if low <= code <= high and code in listed]}"
        limits = [f"{low} to {high}", "whole numbers"] if column["whole"] else [f"{low} to {high}"]
        limits += [f"{value} or within {intervals!r}"] if intervals else []
        limits += ["{} or multiples of {!r}/{!r}".format(value, *column["step"])] if column["step"] else []
        return f"{name}: {', '.join(limits) if low < high else low if low == high else 'a gap'}"

    def report(self, faults: list[str], rows: list[int]) -> str:
        """With all that is proved about these rows or, without any, a little about the first."""
        numbers, stated = self.claims["row"].tolist(), self.model["stated"]
        held = {numbers[index]: index for index, fault in enumerate(faults) if not fault}
        lines = [f"{'NOT VALID' if any(faults) else 'Valid'}: {len(held)} of {self.n_rows} rows are proved."]
        lines += [f"Row {row} FAILS: {fault}." for row, fault in zip(numbers, faults, strict=True) if fault]
        lines += [f"Row {row} has no proof here: {reason!r}." for row, reason in self.uncovered.items()]
        lines += [f"Stated about the model, and not checked: {stated!r}."] if stated else []
        details = [self.describe(held[row]) if row in held else f"Row {row} is not proved." for row in rows]
        return "\n".join(lines + (details or [self.describe(index, 8) for index in [*held.values()][:1]]))


def main(path: str = "", *rows: str) -> int:
    try:
        certificate, shown = read(path), list(map(int, rows))
    except (OSError, ValueError) as error:
        print(f"error: {error}\nusage: python checker.py CERTIFICATE [ROW ...]", file=sys.stderr)
        return 2
    print(certificate.report(faults := certificate.faults(), shown))
    return int(any(faults))


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
