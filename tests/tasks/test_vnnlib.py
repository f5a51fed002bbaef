"""From a property as it is typed to its verdict. The network is Y_0 = |X_0 - X_1| and Y_1 = X_0 + X_1."""

import gzip
import json
from contextlib import nullcontext
from fractions import Fraction
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
from nets import chain, run

import boxwood as bw

LAYERS = (
    ("Gemm", [[1.0, -1, 1], [-1, 1, 1]], [0.0, 0, 8]),
    ("Relu",),
    ("Gemm", [[1.0, 0], [1, 0], [0, 1]], [0.0, -8]),
)
NETWORK = chain([1, 2], *LAYERS)
DECLARED = "; a comment (\n" + "".join(
    f"(declare-const {name} Real)\n" for name in ("X_0", "X_1", "Y_0", "Y_1")
)
BOX = "(assert (>= X_0 0)) (assert (<= X_0 1.0)) (assert (<= (- 1) X_1 1e-1))"
TWO_BOXES = (
    "(assert (or (and (<= 0 X_0 1) (<= 0 X_1 1)) (and (<= 2 X_0 3) (<= -1 X_1 0)) (and (<= 5 X_0 4))))"
)


def verify(text, tmp_path, **options):
    (tmp_path / "p.vnnlib").write_text(DECLARED + text)
    return bw.verify_vnnlib(NETWORK, tmp_path / "p.vnnlib", **options)


@pytest.mark.parametrize(
    ("boxes", "formula", "breaks"),
    [
        (BOX, "(>= Y_0 2.01)", None),
        (BOX, "(>= Y_0 1.99)", lambda x, y: y[0] >= 1.99),
        (BOX, "(not (< Y_0 1.99))", lambda x, y: y[0] >= 1.99),
        (BOX, "(not (or (< Y_0 1.9) (> Y_1 -0.2)))", None),
        (BOX, "(and (>= Y_0 1.9) (<= Y_1 -0.05))", lambda x, y: y[0] >= 1.9 and y[1] <= -0.05),
        (BOX, "(or (< Y_1 -1.01) (> Y_1 1.11))", None),
        (BOX, "(or (< Y_1 -1.01) (and (> Y_1 1.09) (> Y_0 0)))", lambda x, y: y[1] > 1.09),
        (BOX, "(>= (- (* 2 Y_1) (/ Y_0 0.5)) 0.41)", None),
        (BOX, "(>= (- (* Y_1 2) (/ Y_0 0.5)) 0.39)", lambda x, y: y[1] - y[0] >= 0.195),
        (BOX, "(and (= X_0 X_0) (= X_1 0) (> (+ Y_0 (- Y_1)) 0.001))", None),
        (BOX, "(and (<= X_0 X_1) (>= Y_0 0.11))", None),
        (BOX, "(and (<= X_0 X_1) (>= Y_0 0.09))", lambda x, y: x[0] <= x[1] and y[0] >= 0.09),
        (BOX, "(>= Y_0 (+ X_0 1.01))", None),
        (BOX, "(>= Y_0 (+ X_0 0.99))", lambda x, y: y[0] >= x[0] + 0.99),
        (TWO_BOXES, "(>= Y_0 4.01)", None),
        (TWO_BOXES, "(>= Y_0 3.9)", lambda x, y: x[0] >= 2 and y[0] >= 3.9),
        # Each condition holds in its own box only, and between the boxes Y_0 would be 1.5.
        (TWO_BOXES, "(or (and (<= X_0 1) (>= Y_0 1.1)) (and (>= X_0 2) (<= Y_0 1.9)))", None),
        (TWO_BOXES, "(or (and (<= X_0 1) (>= Y_0 1.1)) (>= X_0 2))", lambda x, y: x[0] >= 2),
    ],
)
@pytest.mark.parametrize("backend", ["auto", "highs"])
def test_verdicts_and_witnesses(boxes, formula, breaks, backend, tmp_path):
    result = verify(f"{boxes} (assert {formula}) (check-sat)", tmp_path, backend=backend)
    assert result.verdict == ("verified" if breaks is None else "violated")
    if breaks:
        x = result.witness
        assert breaks(x, run(NETWORK, x[None])[0])
        assert (x.astype(np.float32) == x).all()
        assert boxes != BOX or (0 <= x[0] <= 1 and -1 <= x[1] <= 0.1)


def test_a_strict_condition_is_not_met_by_equality(tmp_path):
    assert verify(BOX + "(assert (>= Y_0 2))", tmp_path).verdict == "violated"
    assert verify(BOX + "(assert (> Y_0 2))", tmp_path).verdict == "unproven"


def test_a_cast_that_leaves_the_box_is_no_violation(tmp_path):
    assert float(np.float32(0.1)) > 0.1
    assert verify("(assert (and (<= 0 X_0 0.1) (= X_1 0) (> Y_0 0.1)))", tmp_path).verdict == "unproven"


@pytest.mark.parametrize("precision", [np.float32, np.float64])
@pytest.mark.parametrize(
    ("bounds", "condition", "has_a_witness"),
    [
        ("(<= 0 X_0 0.1)", "(> Y_0 0.1)", False),
        ("(<= 0.7 X_0 1)", "(< Y_0 0.7)", False),
        ("(< 0 X_0 1)", "(>= Y_0 1)", False),
        ("(= X_0 0.1)", "(> Y_0 0)", False),
        ("(<= 0.05 X_0 0.1)", "(> Y_0 0.0999999)", True),
    ],
)
def test_a_witness_is_a_float_within_the_exact_bounds(precision, bounds, condition, has_a_witness, tmp_path):
    network = chain([1, 1], ("Identity",))
    network.graph.input[0].type.tensor_type.elem_type = onnx.helper.np_dtype_to_tensor_dtype(
        np.dtype(precision)
    )
    text = f"(declare-const X_0 Real) (declare-const Y_0 Real) (assert (and {bounds} {condition}))"
    (tmp_path / "p.vnnlib").write_text(text)
    result = bw.verify_vnnlib(network, tmp_path / "p.vnnlib")
    assert result.verdict == ("violated" if has_a_witness else "unproven")
    assert ("widen" in repr(result)) == bounds.startswith("(=")
    if has_a_witness:
        assert Fraction(result.witness[0]) <= Fraction("0.1")
        assert float(precision(result.witness[0])) == result.witness[0]


@pytest.mark.parametrize("outputs", [["t2", "t3"], ["t3", "t2"], ["t3"], ["t4", "t3"]])
def test_y_is_only_ever_the_first_output(outputs, tmp_path):
    network = chain([1, 2], *LAYERS, ("ArgMax", {"axis": 1}), ("Softmax", "t2"))
    del network.graph.output[:]
    network.graph.output.extend(map(onnx.helper.make_empty_tensor_value_info, outputs))
    (tmp_path / "p.vnnlib").write_text(DECLARED + BOX + "(assert (>= Y_0 3))")
    with nullcontext() if outputs[0] == "t2" else pytest.raises(bw.ModelError, match="raw scores"):
        assert bw.verify_vnnlib(network, tmp_path / "p.vnnlib").verdict == "verified"


@pytest.mark.parametrize("quote", '"|')
def test_quoted_text_asserts_nothing(quote, tmp_path):
    note = f"(set-info :notes {quote}a) (assert (>= Y_0 3)) (set-info :b {quote})"
    assert verify(BOX + note + "(assert (>= Y_0 1))", tmp_path).verdict == "violated"


@pytest.mark.parametrize(
    ("text", "named"),
    [
        (BOX + "(assert (>= (* 1e400 Y_0) 1e400))", "too large"),
        (BOX + "(assert (>= (* Y_0 Y_1) 1))", "not linear"),
        (BOX + "(assert (>= (abs Y_0) 1))", "abs"),
        (BOX + "(assert (=> (>= Y_0 1) (>= Y_1 1)))", "=>"),
        (BOX + "(assert (>= Y_2 1))", "Y_2 is neither"),
        (BOX + "(assert (>= Y_0 nan))", "nan is neither"),
        (BOX + "(assert (>= Y_0 1e999))", "too large"),
        (BOX + "(assert (>= Y_0 1)", "cut short"),
        (BOX + "(assert (>= Y_0 1)))", "too many"),
        (BOX, "no condition on the outputs"),
        (BOX + "(assert (>= X_0 2)) (assert (>= Y_0 1))", "no input at all"),
        ("(assert (<= 0 X_0 1)) (assert (<= 0 X_1)) (assert (>= Y_0 1))", "X_1 lacks"),
        ("(declare-const X_2 Real)", "only 2"),
        ("(declare-const Y_0 Int)", "Y_0 Int"),
        ("(push 1)", "push"),
        (BOX + "(assert (>= Y_0 1)) (check-sat) (assert (>= Y_0 3))", "follows .check-sat"),
        (BOX + "(assert (>= Y_0 1)) (exit) (assert (>= Y_0 3))", "follows .exit"),
        (BOX + "(check-sat (assert (>= Y_0 3)))", "check-sat"),
        (BOX + '(set-info :notes "a)', "quote"),
        (BOX + "(assert (>= (* 1e-400 Y_0) 0))", "too small"),
        ("(assert (and (<= 0 X_0 1e39) (= X_1 0) (>= Y_0 1)))", "X_0 has a bound beyond"),
        pytest.param(f"(assert (>= Y_0 (/ 1 {'7e900 ' * 5000})))", "digits", id="long quotient"),
        pytest.param("()" * 1_100_000, "words and brackets", id="long"),
        pytest.param(
            f"(assert (and {'(or (>= Y_0 1) (>= Y_1 1))' * 14} {'(>= Y_0 0)' * 999}))",
            "comparisons",
            id="large",
        ),
        pytest.param(
            "(assert (or (>= Y_0 1) (>= Y_1 1)))" * 14 + "(assert (>= Y_0 0))" * 999,
            "conditions",
            id="common",
        ),
        ("(vnnlib-version <2.0>)", "VNN-LIB 2"),
        pytest.param("(assert " + "(not " * 200, "nested", id="deep"),
        pytest.param(BOX + "(assert (or (>= Y_0 1) (>= Y_1 1)))" * 40, "20,000 cases", id="wide"),
    ],
)
def test_anything_else_is_refused_by_name(text, named, tmp_path):
    with pytest.raises(bw.InputError, match=named):
        verify(text, tmp_path)


def test_the_command(boxwood):
    onnx.save(NETWORK, "net.onnx")
    onnx.save(chain([1, 2], *LAYERS, ("Softmax",)), "softmax.onnx")
    Path("holds.vnnlib").write_text(DECLARED + BOX + "(assert (>= Y_0 3))")
    Path("breaks.vnnlib.gz").write_bytes(
        gzip.compress((DECLARED + TWO_BOXES + "(assert (>= Y_0 3))").encode())
    )
    assert boxwood("verify", "net.onnx", "--vnnlib", "holds.vnnlib").returncode == 0
    broken = boxwood("verify", "net.onnx", "--vnnlib", "breaks.vnnlib.gz", "--json", "--out", "r.csv")
    assert (broken.returncode, json.loads(broken.stdout)["summary"]["verdict"]) == (1, "violated")
    lines = pd.read_csv("r.csv")
    assert lines.verdict.tolist() == ["verified", "violated"]
    assert lines.X_0[1] - lines.X_1[1] == pytest.approx(lines.Y_0[1])
    for words, named in (("net.onnx --epsilon 1", "whole question"), ("softmax.onnx", "softmax")):
        refused = boxwood("verify", *words.split(), "--vnnlib", "holds.vnnlib")
        assert (refused.returncode, named in refused.stderr) == (2, True)
