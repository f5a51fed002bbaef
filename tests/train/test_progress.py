"""A fit's progress bar."""

import pytest
from sklearn.base import clone
from zoo import numeric_data

import boxwood as bw


def test_it_counts_trees_and_steps_and_changes_nothing(capsys):
    X, y = numeric_data(0)
    forest = bw.RobustForestClassifier(n_estimators=4, refit_steps=2, n_jobs=2, random_state=0)
    quiet = forest.fit(X, y).predict_proba(X)
    assert "grown" not in capsys.readouterr().err
    assert (forest.set_params(progress=True).fit(X, y).predict_proba(X) == quiet).all()
    shown = capsys.readouterr().err
    assert "6/6" in shown and "4 grown, 2 refitting steps" in shown
    with pytest.raises(bw.InputError, match="progress must be True or False"):
        forest.set_params(progress="yes").fit(X, y)


def test_an_estimator_that_was_stored_without_it_still_fits():
    tree = bw.RobustTreeClassifier()
    del tree.progress
    assert clone(tree).fit(*numeric_data(0)).progress is None
