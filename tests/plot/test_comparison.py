"""The pictures of a comparison name presolve, and keep their legends off the data."""

from zoo import numeric_data, xgb

import boxwood as bw
from boxwood.plot.style import new_figure


def test_presolve_is_named_in_a_legend_outside_the_axes():
    X, y = numeric_data(0)
    comparison = bw.compare_backends(xgb().fit(X, y), X[:20], epsilon=0.5, backends=["box", "highs"])
    count = comparison.summary().by_presolve["highs"]
    assert 0 < count < 20
    figure = new_figure(10, 4.4)
    left, right = figure.subplots(1, 2)
    bw.plot.cactus(comparison, ax=left)
    bw.plot.scatter(comparison, "box", "highs", ax=right)
    figure.draw_without_rendering()
    for ax, words in {left: f"highs: 20 of 20, {count} by presolve", right: f"for both ({count})"}.items():
        legend = ax.get_legend()
        assert any(words in text.get_text() for text in legend.texts)
        assert legend.get_window_extent().y0 >= 0
        assert legend.get_window_extent().y1 <= ax.xaxis.label.get_window_extent().y0
