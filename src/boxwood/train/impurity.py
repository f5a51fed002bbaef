"""A split's Gini gain once the rows within reach of it have moved to the worst side.

This is GROOT's criterion (Vos and Verwer, ICML 2021), for any number of classes. The impurity is concave in
each class's weight on the left, so coordinate ascent finds its maximum. With two classes it starts there.
"""

import math

from boxwood.arrays import Floats
from boxwood.compiled import kernel

_MAX_SWEEPS = 50
_TOLERANCE = 1e-9


@kernel
def worst_gain(total: Floats, least: Floats, most: Floats, left: Floats, to_beat: float) -> float:
    """Of each class's `total`, from `least` to `most` goes left. The worst amounts are written to `left`.

    It stops early with some gain of at most `to_beat` if the worst is no more than that.
    """
    floor, ceiling, n_present = 0.0, 1.0, 0
    for k in range(len(total)):
        if total[k] > 0:
            floor, ceiling = max(floor, least[k] / total[k]), min(ceiling, most[k] / total[k])
            n_present += 1
    if floor <= ceiling:  # the same share of every class can go left
        return 0.0
    for k in range(len(total)):
        left[k] = min(max(total[k] * (floor + ceiling) / 2, least[k]), most[k])
    gain = _gain(total, left)
    for _ in range(_MAX_SWEEPS if n_present > 2 else 0):
        if gain <= to_beat:
            break
        _sweep(total, least, most, left)
        before, gain = gain, _gain(total, left)
        if before - gain <= _TOLERANCE * before:
            break
    return gain


@kernel
def _gain(total: Floats, left: Floats) -> float:
    """The fall in Gini impurity times weight, in a form in which nothing large cancels."""
    weight, on_left, squares = 0.0, 0.0, 0.0
    for k in range(len(total)):
        weight += total[k]
        on_left += left[k]
    share = on_left / weight
    for k in range(len(total)):
        excess = left[k] - share * total[k]
        squares += excess * excess
    return squares / (on_left * (1 - share)) if 0 < share < 1 else 0.0


@kernel
def _sweep(total: Floats, least: Floats, most: Floats, left: Floats) -> None:
    """Give each class in turn its worst amount, with the others held."""
    on_left, on_right, squares_left, squares_right = 0.0, 0.0, 0.0, 0.0
    for k in range(len(total)):
        sent, rest = left[k], total[k] - left[k]
        on_left, squares_left = on_left + sent, squares_left + sent * sent
        on_right, squares_right = on_right + rest, squares_right + rest * rest
    for k in range(len(total)):
        if least[k] >= most[k]:
            continue
        sent, rest = left[k], total[k] - left[k]
        on_left, squares_left = on_left - sent, squares_left - sent * sent
        on_right, squares_right = on_right - rest, squares_right - rest * rest
        # The derivative is zero where the sides' weights are in the ratio of these roots.
        pull_left = math.sqrt(max(squares_left + on_left * on_left, 0.0))
        pull_right = math.sqrt(max(squares_right + on_right * on_right, 0.0))
        if pull_left + pull_right > 0:
            sent = (on_left + on_right + total[k]) * pull_left / (pull_left + pull_right) - on_left
            sent = min(max(sent, least[k]), most[k])
        left[k], rest = sent, total[k] - sent
        on_left, squares_left = on_left + sent, squares_left + sent * sent
        on_right, squares_right = on_right + rest, squares_right + rest * rest
