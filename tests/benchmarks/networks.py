"""Each NAME.onnx in FOLDER, on the `lower`, `upper`, `labels` and known `verdicts` of NAME.npz.

python tests/benchmarks/networks.py FOLDER
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import sys
from pathlib import Path

import numpy as np

import boxwood as bw

if __name__ == "__main__":
    for path in sorted(Path(sys.argv[1]).glob("*.onnx")):
        case = np.load(path.with_suffix(".npz"))
        result = bw.verify_boxes(
            bw.load_model(path), case["lower"], case["upper"], case["labels"], timeout=60
        )
        for row, pair in enumerate(zip(result.verdicts, case["verdicts"], strict=True)):
            assert set(pair) != {"verified", "violated"}, f"{path.stem}, row {row}"
        stages = result.to_frame().groupby(["verdict", "backend"]).seconds.agg(["size", "median", "max"])
        print(f"{path.stem}\n{stages.round(3)}\n", flush=True)
