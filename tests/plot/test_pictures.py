import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from zoo import forest, hand_made, hard_case, numeric_data

import boxwood as bw
from boxwood import plot

X, Y = numeric_data(0, 3)
NAMES = ["$\\frac{$", "_hidden", "plain"]
FRAME, LABELS = pd.DataFrame(X, columns=NAMES), np.array(NAMES)[Y]
MODEL = forest().fit(FRAME, LABELS)


@pytest.fixture
def ax():
    """Drawn at the end, because that is when text that matplotlib cannot parse fails."""
    figure = Figure()
    yield figure.subplots()
    figure.draw_without_rendering()


def test_regions_change_exactly_at_the_thresholds(ax):
    model = hand_made([(0, 0.3, -1.0, (1, 0.6, 1.0, -1.0))], n_features=2)
    result = bw.verify(model, [[0.25, 0.2], [0.9, 0.9]], epsilon=0.1)
    assert plot.decision_regions(result, ax=ax) is ax
    mesh = ax.collections[0]
    assert mesh.get_coordinates()[1, 1].tolist() == pytest.approx([0.3, 0.6], abs=1e-7)
    assert mesh.get_array().tolist() == [[0, 1], [0, 0]]
    assert [text.get_text() for text in ax.get_legend().texts][-2:] == ["verified (1)", "violated (1)"]
    assert [list(arrow.xy) for arrow in ax.texts] == [result.counterexamples[0].tolist()]


def test_the_curve_is_accuracy_at_with_a_band_for_unproven_rows(ax):
    exact = bw.minimal_adversarial(MODEL, FRAME, LABELS)
    model, lower, upper = hard_case(n_trees=100, offset=1.0)
    rushed = bw.minimal_adversarial(model, lower / 2 + upper / 2, timeout=1e-9)
    plot.accuracy_curve({NAMES[0]: exact, NAMES[1]: rushed}, ax=ax)
    radii, shares = ax.lines[0].get_data()
    assert shares.tolist() == exact.accuracy_at(radii)[0].tolist()
    assert len(ax.collections) == 1 and len(ax.get_legend().texts) == 3


def test_an_image_its_example_and_their_difference(ax):
    images = np.random.default_rng(0).random((40, 4, 4))
    model = forest().fit(images.reshape(40, -1), images[:, 0, 0] > 0.5)
    result = bw.minimal_adversarial(model, images[:2], norm=0)
    panels = plot.image_example(result, 1, ax=ax)
    assert panels[2].images[0].get_array().tolist() == (result.examples[1] - images[1]).tolist()
    assert f"L0 distance {result.upper[1]:.0f}" in panels[2].get_title()
    with pytest.raises(bw.InputError, match="no example"):
        plot.image_example(bw.verify(model, images[:1], epsilon=0), 0, ax=ax)


def test_score_ranges(ax):
    ranges = bw.score_ranges(MODEL, FRAME[:1] - 1, FRAME[:1] + 1)
    plot.score_ranges(ranges, ax=ax)
    assert [bar.get_x() for bar in ax.patches] == ranges.lower[0].tolist()
    assert ax.collections[0].get_offsets()[:, 0].tolist() == MODEL.predict_proba(FRAME[:1])[0].tolist()


def test_column_use(ax):
    result = bw.minimal_adversarial(MODEL, FRAME)
    plot.column_use(result, ax=ax)
    assert [bar.get_width() for bar in ax.patches] == result.column_counts().tolist()


def test_precision_curves(ax):
    curves = bw.precision_curves(forest(), X, Y, folds=2)
    plot.precision_curves(curves, "wrong", ax=ax)
    expected = curves.query("finding == 'wrong' and signal == 'trust score'").precision
    assert ax.lines[0].get_ydata().tolist() == expected.tolist()


def test_no_two_boxes_of_a_surrogate_overlap():
    tree = bw.TrepanClassifier(MODEL, random_state=0).fit(FRAME)
    ax = plot.surrogate_tree(tree)
    ax.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in ax.texts]
    assert len(boxes) == 4 * tree.n_nodes_ + 1
    assert not any(box.overlaps(other) for index, box in enumerate(boxes) for other in boxes[:index])


def test_results_are_tables_in_a_notebook_and_their_text_stays_text():
    model = forest().fit(X, np.array(["<b>", "b", "c"])[Y])
    results = [
        bw.verify(model, X[:9], epsilon=1),
        bw.minimal_adversarial(model, X[:9]),
        bw.score_ranges(model, X[:2], X[:2]),
    ]
    for result in results:
        assert "<table" in result._repr_html_() and "&lt;b&gt;" in result._repr_html_()
        assert "<b>" not in result._repr_html_()
