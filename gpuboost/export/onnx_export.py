"""Exports a model as an ONNX graph of standard operators. See `docs/deployment.md`."""

import numpy as np
from numpy.typing import DTypeLike
from onnx import ModelProto, TensorProto, helper

from gpuboost import __version__
from gpuboost.export.onnx_features import Compared, FeatureGraph, missing_token
from gpuboost.export.onnx_graph import OPSETS, Graph
from gpuboost.model.links import Link, width_after
from gpuboost.model.program import Operation, Program
from gpuboost.model.trees import NO_SPLIT, NodeTrees
from gpuboost.runtime.notices import warn
from gpuboost.tables.fields import Field

_LEQ, _EQ = 0, 4  # TreeEnsemble's node modes
_TREES_AT_ONCE = 16  # whose vector leaves are in memory together
_MEANINGS = {
    "number": "",
    "vector": "not used",
    "datetime": "seconds since 1970 in UTC",
    "time": "seconds since midnight",
    "duration": "seconds",
}


def to_onnx(program: Program) -> ModelProto:
    """Return a model as ONNX, with an input of shape (rows, 1) for each column."""
    schema = program.schema
    if "" in schema.names:
        raise ValueError("ONNX cannot name an input after a column whose name is empty.")
    _check_terms(program)
    g = Graph(schema.names)
    inputs = [_input(field) for field in schema.fields]
    raw = _raw(g, program)
    if program.ensemble.needs_offset:
        offset = g.name("offset")
        shape = ["rows", program.n_outputs]
        inputs.append(helper.make_tensor_value_info(offset, TensorProto.DOUBLE, shape))
        raw = g("Add", raw, offset)
    outputs = _outputs(g, program, raw)
    graph = helper.make_graph(g.nodes, "gpuboost", inputs, outputs, g.constants)
    return helper.make_model(
        graph,
        opset_imports=[helper.make_opsetid(*opset) for opset in OPSETS.items()],
        ir_version=10,
        producer_name="gpuboost",
        producer_version=__version__,
    )


def _check_terms(program: Program) -> None:
    """Refuse free text and vectors, and warn of a category whose words the model reads.

    ONNX cannot cut a text into tokens, and can only look up what a known level gives.
    """
    schema = program.schema
    for field in (schema.fields[c] for c in dict.fromkeys(schema.term_columns)):
        if field.unused:
            continue
        if not field.is_category:
            raise ValueError(
                f"ONNX cannot read the {field.kind} column {field.name!r} as this model does. "
                "Serve the model from Python or with export_c, or train without that column."
            )
        if not _reads_words(program, field):
            continue
        cure = f"For a graph that always agrees, train with cat_features=[{field.name!r}]."
        if field.kind != "category":
            raise ValueError(f"ONNX cannot read the words of the column {field.name!r}. {cure}")
        warn(
            f"In ONNX, a text of the column {field.name!r} that training never met is only a new "
            f"level, while this model reads its words too. {cure}"
        )


def _reads_words(program: Program, field: Field) -> bool:
    """Tell whether any feature takes a text's tokens or its length, which is its last input."""
    schema = program.schema
    length = schema.first_inputs[field.name] + len(field.input_names) - 1
    return any(field.term_sizes) or any(
        step.a == length for step in program.steps_of(Operation.NUMERIC)
    )


def _input(field: Field) -> object:
    if field.is_category or field.kind in ("ordinal", "text"):
        kind = TensorProto.STRING
        meaning = f"a missing value is {missing_token(field)!r}"
        if field.is_category and field.value_kind:
            unit = _MEANINGS[field.value_kind] or "a plain number"
            meaning += f"; a value that is no level is written as {unit}"
    else:
        kind = TensorProto.DOUBLE
        meaning = _MEANINGS[field.kind]
    return helper.make_tensor_value_info(field.name, kind, ["rows", 1], meaning)


def _raw(g: Graph, program: Program) -> str:
    features = FeatureGraph(g, program)
    nodes = program.trees.nodes
    roots = nodes.starts[:-1]
    stumps = roots[nodes.feature[roots] == NO_SPLIT]  # TreeEnsemble has no tree of one leaf
    constant = program.bias + nodes.values[nodes.target[stumps]].sum(axis=0)
    raw = g("Expand", constant[None], g("Shape", program.schema.names[0]))
    for shift in program.shifts:
        codes = features.codes(shift.input)
        known = g("And", g("GreaterOrEqual", codes, 0), g("Less", codes, shift.size))
        raw = g("Add", raw, g("Where", known, 0.0, shift.values))
    if len(stumps) == len(roots):
        return raw
    compared = features.compared()
    roots = np.setdiff1d(roots, stumps)
    if len(constant) == 1:
        targets = np.zeros(len(nodes.values), int)
        return g("Add", raw, _trees(g, compared, nodes, roots, targets, nodes.values[:, 0]))
    # A leaf of TreeEnsemble holds one number, so for vectors it holds their row in a table.
    targets = np.searchsorted(nodes.tree[roots], nodes.tree[nodes.feature == NO_SPLIT]) % len(roots)
    leaves = g.cast(_trees(g, compared, nodes, roots, targets, np.arange(len(targets))), np.int64)
    values = g.constant(nodes.values)
    for some in np.array_split(np.arange(len(roots)), -(-len(roots) // _TREES_AT_ONCE)):
        added = g("Gather", values, g.columns(leaves, some))
        raw = g("Add", raw, g("ReduceSum", added, [1], keepdims=0))
    return raw


def _trees(
    g: Graph,
    compared: Compared,
    nodes: NodeTrees,
    roots: np.ndarray,
    targets: np.ndarray,
    weights: np.ndarray,
) -> str:
    is_leaf = nodes.feature == NO_SPLIT
    splits = np.flatnonzero(~is_leaf)
    number = np.where(is_leaf, nodes.target, np.cumsum(~is_leaf) - 1)  # among its own kind
    first = nodes.target[splits]
    low = nodes.low[splits]
    lists = {
        "tree_roots": number[roots],
        "nodes_featureids": compared.columns[nodes.feature[splits]],
        "nodes_missing_value_tracks_true": low == 0,
        "nodes_truenodeids": number[first],
        "nodes_trueleafs": is_leaf[first],
        "nodes_falsenodeids": number[first + 1],
        "nodes_falseleafs": is_leaf[first + 1],
        "leaf_targetids": targets,
    }
    return g(
        "TreeEnsemble",
        compared.matrix,
        n_targets=int(targets.max()) + 1,
        nodes_modes=np.where(low > 1, _EQ, _LEQ).astype(np.uint8),
        nodes_splits=compared.thresholds[nodes.feature[splits], nodes.high[splits]],
        leaf_weights=weights.astype(np.float64),
        **{name: array.astype(int).tolist() for name, array in lists.items()},
    )


def _outputs(g: Graph, program: Program, raw: str) -> list[object]:
    """Return the graph's outputs: that of `predict`, then of `predict_proba` or `return_std`."""
    link, classes = program.link, program.ensemble.classes
    width = width_after(link, program.n_outputs)

    def output(name: str, tensor: str, *shape: int, dtype: DTypeLike = np.float64) -> object:
        shaped = g("Reshape", tensor, [-1, *shape], output=name)
        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return helper.make_tensor_value_info(shaped, kind, ["rows", *shape])

    if link == Link.GAUSSIAN:
        mean, log_deviation = (g.columns(raw, [k]) for k in range(2))
        return [output("prediction", mean), output("std", g("Exp", log_deviation))]
    linked = _linked(g, link, raw, width)
    if classes is None:
        shape = [width] if width > 1 else []
        return [output("prediction", linked, *shape)]
    if link == Link.MULTILABEL:
        chosen = g.cast(g("Greater", linked, 0.5), np.int64)
        prediction = output("prediction", chosen, width, dtype=np.int64)
    else:
        labels = classes if classes.dtype.kind in "biuf" else classes.astype(str).astype(object)
        chosen = g("Gather", labels, g("ArgMax", linked, axis=1))
        prediction = output("prediction", chosen, dtype=labels.dtype)
    return [prediction, output("probabilities", linked, width)]


def _linked(g: Graph, link: Link, raw: str, width: int) -> str:
    match link:
        case Link.EXP:
            return g("Exp", raw)
        case Link.SORTED:
            return g("TopK", raw, [width], largest=0)
        case Link.SOFTMAX:
            return g("Softmax", raw)
        case Link.BINARY | Link.MULTILABEL | Link.SIGMOID:
            # Runtimes approximate the operator Sigmoid in its tails.
            signs = [1.0, -1.0] if link == Link.BINARY else -1.0
            return g("Div", 1.0, g("Add", g("Exp", g("Mul", raw, signs)), 1.0))
    return raw
