"""How each backend scales with trees, depth and radius, and a cactus plot. Draws both into FOLDER.

python tests/benchmarks/scaling.py FOLDER
"""

import os

os.environ["OMP_NUM_THREADS"] = "1"

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
from cases import synthetic_rows
from xgboost import XGBClassifier

import boxwood as bw
from boxwood.plot.style import line_style

USUAL = {"trees": 100, "depth": 5, "radius": 0.05}
VARIED = {
    "trees": [10, 30, 100, 300, 1000],
    "depth": [2, 3, 5, 7, 9],
    "radius": [0.01, 0.02, 0.05, 0.1, 0.2],
}


def compare(rows, limit, trees, depth, radius):
    X, y = synthetic_rows(6000)
    model = XGBClassifier(n_estimators=trees, max_depth=depth, learning_rate=0.1).fit(X[200:], y[200:])
    boxes = bw.boxes_around(X[:rows], epsilon=radius, clip=(0, 1))
    return bw.compare_backends(bw.load_model(model), *boxes, y[:rows], timeout=limit)


def main(folder, rows=30, limit=2):
    bw.plot.cactus(cactus := compare(200, limit, **USUAL))
    plt.savefig(folder / "cactus.png")
    print(cactus)
    _, axes = plt.subplots(1, 3, figsize=(11, 3.6), sharey=True, layout="constrained")
    for ax, (factor, values) in zip(axes, VARIED.items(), strict=True):
        runs = pd.concat(
            {v: compare(rows, limit, **USUAL | {factor: v}).summary() for v in values}, names=[factor]
        )
        means, undecided = (runs.total_seconds / rows).unstack(), (runs.rows - runs.decided).unstack()
        print(f"\nMean seconds a row, and undecided rows:\n{pd.concat([means.round(4), undecided], axis=1)}")
        for index, backend in enumerate(means):
            ax.plot(means[backend], marker="o", markersize=4, label=backend, **line_style(index))
        ax.set(xscale="linear" if factor == "depth" else "log", yscale="log", xlabel=factor.capitalize())
        ax.set_xticks(values, map(str, values))
        ax.set_xticks([], minor=True)
        ax.grid(alpha=0.25)
    axes[0].set_ylabel(f"Mean seconds a row, at most {limit}")
    axes[0].figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right upper")
    plt.savefig(folder / "scaling.png")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
