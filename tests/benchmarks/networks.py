"""Networks with known verdicts, on one thread.

python tests/benchmarks/networks.py FOLDER [SECONDS]

FOLDER has an instances.csv of `network`, `property` and `verdict`, or else each NAME.onnx beside a NAME.npz
of `lower`, `upper`, `labels` and `verdicts`. With `residual` in its place, a small ResNet is fitted.
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import sys
import time
from pathlib import Path

import numpy as np
import pandas as pd

import boxwood as bw

sys.path.insert(0, str(Path(__file__).parents[1]))


def instances(folder, seconds):
    """Each is timed whole, from its two files."""
    for network, vnnlib, known in pd.read_csv(folder / "instances.csv").itertuples(index=False):
        started = time.perf_counter()
        result = bw.verify_vnnlib(folder / network, folder / vnnlib, timeout=seconds)
        took, backend = time.perf_counter() - started, result.to_frame().backend.iloc[-1]
        print(network, vnnlib, known, result.verdict, backend, f"{took:.2f}", file=sys.stderr, flush=True)
        yield folder.name, known, result.verdict if took <= seconds else "unproven", backend, took


def boxes(folder, seconds):
    for path in sorted(folder.glob("*.onnx")):
        case = np.load(path.with_suffix(".npz"))
        result = bw.verify_boxes(path, case["lower"], case["upper"], case["labels"], timeout=seconds)
        for line in zip(case["verdicts"], result.verdicts, result.backends, result.seconds, strict=True):
            yield path.stem, *line


def residual(folder, seconds):
    from nets import residual_classifier

    proto, images, labels = residual_classifier()
    started, model = time.perf_counter(), bw.load_model(proto)
    print(f"{model.size()}, loaded in {time.perf_counter() - started:.2f} s")
    result = bw.verify(model, images[:40], labels[:40], epsilon=1 / 255, clip=(0, 1), timeout=seconds)
    for line in zip(result.verdicts, result.backends, result.seconds, strict=True):
        yield "residual", "unknown", *line


if __name__ == "__main__":
    folder, seconds = Path(sys.argv[1]), float(sys.argv[2]) if len(sys.argv) > 2 else 60
    run = (
        residual if str(folder) == "residual" else instances if (folder / "instances.csv").exists() else boxes
    )
    lines = run(folder, seconds)
    frame = pd.DataFrame(lines, columns=["set", "known", "verdict", "backend", "seconds"])
    print(frame.groupby(["set", "verdict", "backend"]).seconds.agg(["size", "median", "max", "sum"]).round(3))
    print(pd.crosstab(frame.known, frame.verdict))
    assert not any(
        {known, verdict} == {"verified", "violated"} for known, verdict in frame.iloc[:, 1:3].values
    )
