"""VNN-LIB 2, on a network with Y[0, 0] = X[0, 0, 2] - X[0, 1, 0] and Y[0, 1] = X[0, 1, 2]."""

import numpy as np
import pytest
from nets import chain, run

import boxwood as bw

WEIGHTS = [[0.0, 0], [0, 0], [1, 0], [-1, 0], [0, 0], [0, 1]]
NETWORK = chain([1, 2, 3], ("Flatten",), ("Gemm", WEIGHTS, [0.0, 0]))
VERSION = "(vnnlib-version <2.0>) ; a comment\n"
TENSORS = "(declare-input In float32 [1, 2, 3]) (declare-output Out float32 [1,2])"
BOUNDS = [
    f"(assert (>= In[0,{i},{j}] 0.0)) (assert (<= In [0, {i}, {j}] {3 * i + j}.1))"
    for i, j in np.ndindex(2, 3)
]
BOX = "".join(BOUNDS)


def declaring(tensors=TENSORS):
    return f"{VERSION}(declare-network net {tensors})"


def verify(text, tmp_path, **options):
    (tmp_path / "p.vnnlib").write_text(text)
    return bw.verify_vnnlib(NETWORK, tmp_path / "p.vnnlib", **options)


@pytest.mark.parametrize(
    ("formula", "breaks"),
    [
        ("(>= Out[0,0] 2.2)", None),
        ("(>= Out[0,0] 2.0)", lambda x, y: y[0] >= 2),
        ("(or (< Out[0,0] -3.2) (> Out[0,1] 5.2))", None),
        ("(and (< (* -1.0 Out[0,1]) -5.0) (< Out[0,0] (- 3.0)))", lambda x, y: y[1] > 5 and y[0] < -3),
        ("(and (== In[0,1,0] 3.0) (>= Out[0,0] -8.0e-1))", None),
        ("(and (== In[0,1,0] 0.1) (> Out[0,0] 1.9))", lambda x, y: x[3] == np.float32(0.1) and y[0] > 1.9),
        ("(and (!= Out[0,1] 0.0) (>= Out[0,0] 2.0))", lambda x, y: y[1] != 0 and y[0] >= 2),
        ("(and (!= In[0,1,2] In[0,1,2]) (>= Out[0,0] 2.2))", None),
    ],
)
def test_verdicts(formula, breaks, tmp_path):
    result = verify(f"{declaring()}{BOX}(assert {formula})", tmp_path)
    assert result.verdict == ("violated" if breaks else "verified")
    if breaks:
        assert breaks(result.witness, np.ravel(run(NETWORK, result.witness[None])))


def test_a_number_has_the_type_of_the_tensors(tmp_path):
    """The float32 nearest to 5.1 is below it."""
    assertions = f"{BOX}(assert (>= Out[0,1] 5.1))"
    assert verify(declaring() + assertions, tmp_path).verdict == "violated"
    in_reals = declaring(TENSORS.replace("float32", "real")) + assertions
    assert verify(in_reals, tmp_path, timeout=0.3).verdict != "violated"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (declaring() + f"(declare-network other {TENSORS})", "several networks"),
        (declaring("(equal-to other) " + TENSORS), "several networks"),
        (declaring(TENSORS + '(declare-hidden H float32 [1,6] "t0")'), "hidden nodes"),
        (declaring(TENSORS + "(declare-output Z float32 [1])"), "several inputs or outputs"),
        (declaring(TENSORS.replace("2, 3", "3, 2")), r"shape \[1, 3, 2\]"),
        (declaring(TENSORS.replace("[1,2]", "[3]")), r"shape \[3\]"),
        (declaring(TENSORS.replace("float32", "float16")), "float16"),
        (declaring() + BOX + "(assert (>= (* Out[0,0] Out[0,1]) 1.0))", "not linear"),
        (declaring() + BOX + "(assert (>= Out[0,2] 1.0))", "not one element"),
        (declaring() + BOX + "(assert (>= Out[1] 1.0))", "not one element"),
        (declaring() + BOX + "(assert (>= Y_0 1.0))", "Y_0 is neither"),
        (declaring() + BOX + "(assert (>= Out[0,0] 1e39))", "too large"),
        (declaring() + "".join(BOUNDS[:-1]) + "(assert (>= Out[0,0] 1.0))", r"In\[0, 1, 2\] lacks"),
        (declaring() + BOX + "\0(assert (>= Out[0,0] 1.0))", "command"),
        (declaring() + "(declare-const X_0 Real)", "declare-const"),
        (declaring().replace("2.0", "3.0"), "version <3.0>"),
        (declaring().removeprefix(VERSION), "must start with"),
    ],
    ids=lambda value: value[-24:].replace("\0", ""),
)
def test_anything_else_is_refused_by_name(text, named, tmp_path):
    with pytest.raises(bw.InputError, match=named):
        verify(text, tmp_path)
