"""A first look, on data that ships with scikit-learn."""

import tempfile
from pathlib import Path

import numpy as np
from sklearn.datasets import load_wine
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from boxwood.importers import load_model
from boxwood.tasks.check import check_certificate
from boxwood.tasks.verify import verify

_SHARE_OF_IQR = 0.15
_ROWS_OF_EACH_KIND = 4


def run_demo() -> None:
    wine = load_wine(as_frame=True)
    labels = wine.target_names[wine.target]
    train, test, train_labels, test_labels = train_test_split(
        wine.data, labels, test_size=0.4, random_state=0
    )
    forest = RandomForestClassifier(n_estimators=50, random_state=0).fit(train, train_labels)
    accuracy = forest.score(test, test_labels)
    print(f"A forest of 50 trees tells three wine cultivars apart with {accuracy:.1%} accuracy.")
    print(
        f"Does it still, if each measurement may be off by {_SHARE_OF_IQR:.0%} of its interquartile range?\n"
    )

    model = load_model(forest)
    box = {"epsilon": _SHARE_OF_IQR, "scale": "iqr", "reference": train}
    verify(model, test[:1], **box)  # any compiling happens here, outside the times shown
    with tempfile.TemporaryDirectory() as folder:
        certificate = Path(folder, "proof.zip")
        result = verify(model, test, test_labels, **box, certificate=certificate)
        print(result.summary())
        confirmed = check_certificate(certificate, model).rows
    print(f"\nA separate checker confirms the certificate for {len(confirmed)} rows.")

    flipped = np.flatnonzero((result.verdicts == "violated") & ~result.misclassified)
    proved = np.flatnonzero(result.verdicts == "verified")
    rows = np.concatenate([flipped[:_ROWS_OF_EACH_KIND], proved[:_ROWS_OF_EACH_KIND]])
    print(f"\nEach solver decides {len(rows)} of the rows again, beside the box search:")
    for solver in ("cbc", "highs", "z3"):
        check = verify(
            model, test.iloc[rows], test_labels[rows], **box, backend=solver, presolve=False, cross_check=True
        )
        agreed = np.sum(check.verdicts == result.verdicts[rows])
        print(f"  {solver:<6}agrees on {agreed} of {len(rows)} in {check.seconds.sum():.2f} s")

    row = flipped[0]
    replayed = forest.predict(result.counterexamples.iloc[[row]])[0]
    print(
        f"\nRow {row} is {test_labels[row]}. After these changes, the forest's own predict() says {replayed}:"
    )
    print(result.changes(row).drop(columns="row").to_string(index=False))
