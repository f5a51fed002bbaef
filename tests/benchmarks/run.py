"""Boxwood's benchmarks. docs/performance.md holds the results.

python tests/benchmarks/run.py [FOLDER] [--suite verify] [--case NAME]
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import argparse
import importlib.util
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from cases import load_cases
from peers import run_plain_milp, run_veritas

import boxwood as bw


def timed_verify(model, case, rows, limit, repeats=1, **options):
    """The whole call, with its replay. Raises if a known verdict is contradicted."""
    box = {"epsilon": case.epsilon, "clip": (0, 1), "timeout": limit, **options}
    bw.verify(model, case.X[:2], case.y[:2], **box)
    times = []
    for _ in range(repeats):
        started = time.perf_counter()
        result = bw.verify(model, case.X[:rows], case.y[:rows], **box)
        times.append(time.perf_counter() - started)
    for row, (ours, known) in enumerate(zip(result.verdicts, case.verdicts, strict=False)):
        assert {ours, known} != {"verified", "violated"}, (
            f"{case.name}, row {row}: {ours}, but known to be {known}"
        )
    return np.median(times), result.verdicts


def undecided(verdicts):
    return int(np.sum(verdicts == "unproven"))


def verify_suite(case, rows=200, limit=1):
    bw.load_model(case.model)  # the first import also loads the kernels
    started = time.perf_counter()
    model = bw.load_model(case.model)
    line = {"leaves": len(model.trees.values), "import s": time.perf_counter() - started}
    seconds, verdicts = timed_verify(model, case, rows, limit, repeats=5)
    line |= {
        "verified": int(np.sum(verdicts == "verified")),
        "Boxwood s": seconds,
        "undecided": undecided(verdicts),
    }
    if importlib.util.find_spec("veritas"):
        peer_seconds, peer = run_veritas(case, rows, limit)
        line |= {
            "Veritas s": peer_seconds,
            "its undecided": undecided(peer),
            "speed-up": peer_seconds / seconds,
        }
        line["it differs"] = int(np.sum((peer != verdicts) & (peer != "unproven") & (verdicts != "unproven")))
    return line


def solvers_suite(case, rows=100, limit=1):
    model, line = bw.load_model(case.model), {}
    runs = {name: timed_verify(model, case, rows, limit, backend=name) for name in ("highs", "cbc", "z3")}
    runs["plain MILP"] = run_plain_milp(case, rows, limit)
    for name, (seconds, verdicts) in runs.items():
        line |= {f"{name} s": seconds, f"{name} undecided": undecided(verdicts)}
    return line | {"speed-up": runs["plain MILP"][0] / runs["highs"][0]}


def distances(case, norm, rows, limit, **aim):
    model, options = bw.load_model(case.model), {"norm": norm, "clip": (0, 1), "timeout": limit, **aim}
    bw.minimal_adversarial(model, case.X[:rows], case.y[:rows], **options | {"timeout": 0.01})
    started = time.perf_counter()
    result = bw.minimal_adversarial(model, case.X[:rows], case.y[:rows], **options)
    seconds = time.perf_counter() - started
    if norm == "inf" and not aim:
        for row, (low, high) in enumerate(case.radii[:rows]):
            assert low - 1e-6 <= result.upper[row] and result.lower[row] <= high + 1e-6, (
                f"{case.name}, row {row}"
            )
    solved = int(np.sum(result.lower == result.upper))
    return {
        "solved": solved,
        "ms a row": 1000 * seconds / rows,
        "median ms": 1000 * np.median(result.seconds),
        "longest s": result.seconds.max(),
    }


def radius_suite(case, rows=50, limit=1):
    return distances(case, "inf", rows, limit)


def norms_suite(case, rows=20, limit=60):
    return {f"L{norm} {k}": v for norm in (0, 1, 2) for k, v in distances(case, norm, rows, limit).items()}


def targets_suite(case, rows=20, limit=5):
    """Each row's target is the class after its own."""
    aim = {"target": (case.y[:rows] + 1) % len(case.model.classes_)}
    return {
        f"L{norm} {k}": v for norm in ("inf", 1) for k, v in distances(case, norm, rows, limit, **aim).items()
    }


def ranges_suite(case, rows=20, limit=5, radius=None):
    found = bw.score_ranges(
        case.model, case.X[:rows], epsilon=radius or case.epsilon, clip=(0, 1), timeout=limit
    )
    return {"exact": found.exact.sum(), "median ms": 1000 * np.median(found.seconds)}


def certificates_suite(case, rows=200, limit=None):
    model = bw.load_model(case.model)
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "proof.zip")
        plain, verdicts = timed_verify(model, case, rows, limit, repeats=5)
        written, _ = timed_verify(model, case, rows, limit, repeats=5, certificate=path)
        started = time.perf_counter()
        found = bw.check_certificate(path, model)
        assert found.valid and len(found.rows) == np.sum(verdicts == "verified")
        line = {"rows": len(found.rows), "verify ms": 1e3 * plain, "with it ms": 1e3 * written}
        return line | {"check s": time.perf_counter() - started, "MB": path.stat().st_size / 1e6}


def reasons_suite(case, rows=50, limit=5, smallest=False):
    model = bw.load_model(case.model)
    bw.sufficient_reasons(model, case.X[:1], domain=(0, 1), timeout=0.1)
    found = bw.sufficient_reasons(model, case.X[:rows], domain=(0, 1), timeout=limit, smallest=smallest)
    line = {"minimal": found.minimal.sum(), "median size": np.median(found.sizes)}
    line |= {"smallest": found.summary().smallest, "median lower": np.median(found.lower)} if smallest else {}
    return line | {"median ms": 1e3 * np.median(found.seconds), "longest ms": 1e3 * found.seconds.max()}


SUITES = {
    "reasons": reasons_suite,
    "smallest": partial(reasons_suite, smallest=True),
    "verify": verify_suite,
    "solvers": solvers_suite,
    "radius": radius_suite,
    "norms": norms_suite,
    "certificates": certificates_suite,
    "targets": targets_suite,
    "ranges": ranges_suite,
}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "folder", nargs="?", type=Path, help="a folder of cases; without one, cases are fitted here"
    )
    parser.add_argument("--suite", choices=SUITES, default="verify")
    parser.add_argument("--case", action="append", help="only this case; repeatable")
    parser.add_argument("--rows", type=int)
    parser.add_argument("--limit", type=float, help="seconds a row")
    parser.add_argument("--radius", type=float, help="for the ranges, in place of the case's own")
    options = parser.parse_args(arguments)
    sizes = {name: getattr(options, name) for name in ("rows", "limit", "radius") if getattr(options, name)}
    lines = {
        case.name: SUITES[options.suite](case, **sizes) for case in load_cases(options.folder, options.case)
    }
    table = pd.DataFrame.from_dict(lines, orient="index")
    print(table.to_string(float_format="{:.3g}".format))
    if "speed-up" in table:
        ratios = table["speed-up"]
        print(f"\nSpeed-up: geometric mean {np.exp(np.log(ratios).mean()):.1f}, least {ratios.min():.1f}")


if __name__ == "__main__":
    main()
