"""Writing ONNX nodes as expressions."""

from collections.abc import Collection

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, TensorProto, helper, numpy_helper

OPSETS = {"": 21, "ai.onnx.ml": 5}
_ML_OPERATORS = ("LabelEncoder", "TreeEnsemble")


class Graph:
    """A tensor is known by its name. Any other operand becomes a constant."""

    def __init__(self, taken: Collection[str]) -> None:
        self.taken = set(taken)
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []

    def name(self, wanted: str) -> str:
        while wanted in self.taken:
            wanted += "_"
        self.taken.add(wanted)
        return wanted

    def constant(self, value: ArrayLike) -> str:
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
        return self("Cast", tensor, to=helper.np_dtype_to_tensor_dtype(np.dtype(dtype)))

    def columns(self, matrix: str, numbers: ArrayLike) -> str:
        return self("Gather", matrix, np.asarray(numbers, np.int64), axis=1)
