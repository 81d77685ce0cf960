"""Builds an ONNX graph from nested calls, such as `g("Add", g("Exp", x), 1.0)`."""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

OPSETS = {"": 21, "ai.onnx.ml": 5}
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")


class Graph:
    """Collects ONNX nodes. A string operand names a tensor, and any other becomes a constant."""

    def __init__(self, taken: Collection[str]) -> None:
        self.taken = set(taken)
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def name(self, wanted: str) -> str:
        """Reserve and return a name that no other tensor has."""
        while wanted in self.taken:
            wanted += "_"
        self.taken.add(wanted)
        return wanted

    def constant(self, value: ArrayLike) -> str:
        """Add a constant tensor, and return its name."""
        name = self.name(f"constant{len(self.constants)}")
        self.constants.append(numpy_helper.from_array(np.asarray(value), name))
        return name

    def __call__(
        self, operator: str, *operands: ArrayLike, output: str = "", **attributes: object
    ) -> str:
        """Add a node, and return its first output."""
        inputs = [one if isinstance(one, str) else self.constant(one) for one in operands]
        outputs = [self.name(output or f"{operator}{len(self.nodes)}")]
        if operator == "TopK":
            outputs.append(self.name(f"places{len(self.nodes)}"))
        for key, value in attributes.items():
            if isinstance(value, np.ndarray):
                attributes[key] = numpy_helper.from_array(value)
        domain = "ai.onnx.ml" if operator in _ML_OPERATORS else ""
        name = f"node{len(self.nodes)}"  # onnxruntime 1.21 refuses a graph of unnamed nodes
        self.nodes.append(
            helper.make_node(operator, inputs, outputs, name, domain=domain, **attributes)
        )
        return outputs[0]

    def cast(self, tensor: str, dtype: type) -> str:
        """Convert a tensor to a NumPy type, and return the result's name."""
        return self("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def columns(self, matrix: str, numbers: ArrayLike) -> str:
        """Select some columns of a matrix, and return the result's name."""
        return self("Gather", matrix, np.asarray(numbers, np.int64), axis=1)
