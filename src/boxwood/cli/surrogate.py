"""Fits a surrogate tree to a model file."""

from pathlib import Path

import numpy as np

from boxwood.cli.groups import Source
from boxwood.cli.inputs import CommandInputs
from boxwood.cli.outputs import check_picture
from boxwood.errors import InputError
from boxwood.explain.trepan import TrepanClassifier
from boxwood.region.reading import read_rows
from boxwood.texts import counted
from boxwood.writing import write_bytes

_ONE_IN = 5


def run_surrogate(
    source: Source, sizes: dict[str, int], seed: int, out: Path | None, *, overwrite: bool
) -> None:
    check_picture(out, overwrite=overwrite)
    if not 0 <= seed < 2**32:
        raise InputError("--seed must be from 0 to 2**32 - 1")
    inputs = CommandInputs(source)
    model, table, _ = read_rows(inputs.model, inputs.rows, inputs.labels)
    if len(table) < _ONE_IN:
        raise InputError(f"a surrogate needs at least {_ONE_IN} rows, so that some can be held out")
    features = table.features(table.rows(np.random.default_rng(seed).permutation(len(table))))
    if table.container.frame is None and model.columns[0].name is None:
        features = features.to_numpy()
    held_out, training = features[: len(table) // _ONE_IN], features[len(table) // _ONE_IN :]
    surrogate = TrepanClassifier(model, random_state=seed, **sizes).fit(training)
    print(surrogate.rules())
    print(
        f"\n{counted(surrogate.n_nodes_, 'test')}. The tree agrees with the model on "
        f"{surrogate.fidelity(held_out):.1%} of {len(held_out):,} held-out rows."
    )
    if out is not None:
        import matplotlib

        matplotlib.use("agg")
        from boxwood.plot import surrogate_tree
        from boxwood.plot.style import picture_bytes

        figure = surrogate_tree(surrogate).get_figure(root=True)
        assert figure is not None
        write_bytes(out, picture_bytes(figure, out.suffix.lower().removeprefix(".")))
