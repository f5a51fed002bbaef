import numpy as np
from hypothesis import given, strategies as st

from boxwood.model.floats import cut_after_float32_cast, last_true

THRESHOLDS = st.floats(allow_nan=False) | st.floats(allow_nan=False, width=32)


@given(threshold=THRESHOLDS, strict=st.booleans())
def test_the_closed_form_cut_is_what_bisection_finds(threshold, strict):
    def holds(values):
        cast = values.astype(np.float32).astype(np.float64)
        return cast < threshold if strict else cast <= threshold

    assert cut_after_float32_cast(np.array([threshold]), strict=strict) == last_true(holds, 1)


@given(st.floats(-1e308, 1e308))
def test_bisection_finds_any_float(value):
    assert last_true(lambda values: values <= value, 1) == value
