"""Every part of an ONNX graph is mirrored or refused by name, and nothing in it can blow up."""

import pickle

import numpy as np
import onnx
import pytest
from nets import chain, run
from onnx import TensorProto, helper, numpy_helper
from skl2onnx import to_onnx
from sklearn.tree import DecisionTreeClassifier

import boxwood as bw

node = helper.make_node
ROWS = np.array([[0.0], [1.0]])


def with_outputs(proto, *names):
    del proto.graph.output[:]
    proto.graph.output.extend(map(helper.make_empty_tensor_value_info, names))
    return proto


def stump(*after, outputs=("sum",), classes=None, before=(), width=1, **changes):
    """A split of the last column at 0.5. A classifier's `sum` is its label, beside its `shares`."""
    prefix = "target" if classes is None else "class"
    attributes = {
        "nodes_treeids": [0, 0, 0],
        "nodes_nodeids": [0, 1, 2],
        "nodes_featureids": [width - 1, 0, 0],
        "nodes_modes": ["BRANCH_LEQ", "LEAF", "LEAF"],
        "nodes_values": [0.5, 0.0, 0.0],
        "nodes_truenodeids": [1, 0, 0],
        "nodes_falsenodeids": [2, 0, 0],
        f"{prefix}_treeids": [0, 0],
        f"{prefix}_nodeids": [1, 2],
        f"{prefix}_ids": [0, 0],
        f"{prefix}_weights": [0.25, 0.75],
        **({"n_targets": 1} if classes is None else {"classlabels_int64s": classes}),
    }
    trees = node(
        "TreeEnsembleRegressor" if classes is None else "TreeEnsembleClassifier",
        [before[-1].output[0] if before else "input"],
        ["sum"] if classes is None else ["sum", "shares"],
        domain="ai.onnx.ml",
        **attributes | changes,
    )
    source = helper.make_tensor_value_info("input", TensorProto.FLOAT, [None, width])
    constants = [numpy_helper.from_array(np.float32([v]), k) for k, v in (("one", 1), ("three", 3))]
    graph = helper.make_graph([*before, trees, *after], "stump", [source], [], constants)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid("ai.onnx.ml", 3)]
    return with_outputs(helper.make_model(graph, opset_imports=opsets, ir_version=8), *outputs)


def after_stump(operator, *operands, outputs=("y",), classes=None, **attributes):
    return stump(node(operator, operands, ["y"], **attributes), outputs=outputs, classes=classes)


def of_constants(operator, *operands):
    proto = chain([1, 2], (operator, *operands), ("ReduceSum",), ("Add", "input", ...))
    del proto.graph.node[0].input[0]
    return proto


def rewired(proto, place, **fields):
    for name, value in fields.items():
        proto.graph.node[place].ClearField(name)
        proto.graph.node[place].MergeFrom(onnx.NodeProto(**{name: value}))
    return proto


RELUS = ([1, 2], ("Relu",), ("Relu",))
LABELLED = ([1, 2], ("Neg",), ("ArgMax", {"axis": 1}))
ENDS = [0, 0, 1, 0, 0, 1]
REFUSED = [
    (after_stump("Cast", "sum", to=TensorProto.INT64), "Cast"),
    (after_stump("Cast", "sum", to=TensorProto.FLOAT16), "Cast"),
    (after_stump("Cast", "sum", to=TensorProto.BOOL, classes=[1, 2]), "Cast"),
    (after_stump("Mul", "three", "sum"), "Mul"),
    (after_stump("Neg", "sum", outputs=("sum", "y")), "output 'y'"),
    (after_stump("Mul", "shares", "three", outputs=("sum", "y"), classes=[0, 1]), "Mul"),
    (stump(classes=[0, 1], post_transform="SOFTMAX"), "SOFTMAX"),
    (stump(classes=[0, 1, 2], class_ids=[2, 1], class_weights=[0.0, 1.0]), "without a score"),
    (stump(target_nodeids=[1, 1]), "two weights"),
    (stump(nodes_modes=["BRANCH_MEMBER", "LEAF", "LEAF"]), "BRANCH_MEMBER|cannot run"),
    (stump(base_values_as_tensor=numpy_helper.from_array(np.float32([1]))), "base_values_as_tensor"),
    (stump(n_targets=10**10), "one score"),
    (with_outputs(chain(*LABELLED, ("Relu", "input")), "t1", "t2"), "output 't2'"),
    (rewired(chain(*RELUS), 0, input=["t1"]), "depends on itself"),
    (rewired(chain(*RELUS), 0, output=["t1"]), "'t1' twice"),
    (rewired(chain(*RELUS), 0, domain="com.example"), "com.example"),
    (chain([1, 2], ("Clip", np.nan)), "NaN"),
    (chain([1, 2], ("Slice", [1], [1], [1])), "empty"),
    (chain([1, 2], ("Slice", [1], [1], [1]), ("ReduceSum",)), "ReduceSum"),
    (chain([1, 1, 2], ("Pad", ENDS, -np.inf), ("Relu",)), "Relu.*minus infinity"),
    (chain([1, 1, 2], ("Pad", ENDS, -np.inf)), "minus infinity"),
    (chain([1, 1, 2], ("Pad", ENDS, -np.inf), ("MaxPool", {"kernel_shape": [1]})), "only padding"),
    (chain([1, 10**7], ("Relu",)), "limit"),
    (chain([1, 2], ("Tile", [2**40, 2**40])), "Tile.*limit"),
    (chain([1, 2], ("Expand", [10**11, 2])), "Expand.*limit"),
    (chain([1, 2], ("Pad", [0, 0, 0, 10**11])), "Pad.*limit"),
    (chain([1, 2], *[("Concat", ..., ..., {"axis": 1})] * 40), "Concat.*limit"),
    (chain([1, 1, 1000, 1000], ("MaxPool", {"kernel_shape": [500, 500]})), "MaxPool.*limit"),
    (chain([1, 10**5], ("ReduceSum",), ("Add", "input", ...)), "Add.*limit"),
    (of_constants("ConstantOfShape", [10**6, 10**6]), "ConstantOfShape.*limit"),
    (of_constants("Range", 0.0, 1e12, 1.0), "Range.*limit"),
]


@pytest.mark.parametrize(("proto", "named"), REFUSED, ids=[named for _, named in REFUSED])
def test_what_is_not_mirrored_is_refused_by_name(proto, named):
    with pytest.raises(bw.ModelError, match=named):
        bw.load_model(proto)


def test_nodes_may_come_in_any_order():
    proto = chain([1, 1], ("Sub", 5000.0), ("Relu",), ("Sub", "input", ...))
    proto.graph.node.reverse()
    assert bw.load_model(proto).sums(np.array([[1.0], [7000.0]])).ravel().tolist() == [1, 5000]


def test_a_label_may_have_its_probabilities_beside_it():
    proto = with_outputs(chain(*LABELLED, ("Cast", "t0", {"to": 11}), ("Softmax",)), "t3", "t1")
    assert bw.load_model(proto).replay(np.eye(2)).tolist() == [1, 0]


@pytest.mark.parametrize("options", [{"zipmap": "columns"}, {"zipmap": False, "output_class_labels": True}])
def test_trees_may_lay_out_their_probabilities_and_classes(options):
    tree = DecisionTreeClassifier().fit(ROWS, ["no", "yes"])
    model = bw.load_model(to_onnx(tree, ROWS.astype(np.float32), options=options))
    assert model.classes.tolist() == ["no", "yes"]


def test_trees_with_a_scaled_exponential():
    proto = stump(node("Mul", ["three", "e"], ["y"]), node("Exp", ["sum"], ["e"]), outputs=["y"])
    gap = float(np.ptp(run(proto, ROWS)))
    verdicts = [bw.verify(proto, ROWS[:1], epsilon=1, within=gap * k).verdicts[0] for k in (0.99, 1.01)]
    assert verdicts == ["violated", "verified"]


def test_an_imputer_with_too_few_values_uses_its_first():
    attributes = {"imputed_value_floats": [0.0, 1.0], "replaced_value_float": 77.0, "domain": "ai.onnx.ml"}
    proto = stump(before=[node("Imputer", ["input"], ["filled"], **attributes)], width=4)
    rows = np.full((1, 4), 77.0)
    assert bw.load_model(proto).sums(rows).tolist() == run(proto, rows).tolist() == [[0.25]]


@pytest.mark.parametrize("as_file", [True, False])
def test_external_data_is_read_once(as_file, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    proto = chain([1, 1], ("Mul", [2.0]))
    onnx.save(proto, "net.onnx", save_as_external_data=True, location="weights", size_threshold=0)
    bare = onnx.load("net.onnx", load_external_data=False)
    model = bw.load_model("net.onnx" if as_file else bare)
    for path in tmp_path.iterdir():
        path.unlink()
    assert pickle.loads(pickle.dumps(model)).replay(ROWS).ravel().tolist() == [0, 2]
    with pytest.raises(bw.ModelError, match="external data"):
        bw.load_model(bare)
