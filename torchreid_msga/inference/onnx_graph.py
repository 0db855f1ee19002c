"""Tidying an exported graph, so that every runtime reads it and none computes shapes."""

from typing import Any

import numpy as np
import torch
from torch import Tensor, nn

_BROADCASTING = {"Add", "Sub", "Mul", "Div", "Where", "Or", "And"}


class ErfGelu(nn.Module):
    """GELU, with its factors in the order that OpenCV recognises. The exporter's own order crashes it."""

    def forward(self, x: Tensor) -> Tensor:
        return (x * (torch.erf(x / 2**0.5) + 1)) * 0.5


def remove_shape_nodes(model: Any) -> None:
    """Only the batch size is unknown, and -1 in a Reshape, or broadcasting, can stand for that.

    ONNX Runtime runs shape arithmetic on the CPU, which boxmot forbids on a GPU.
    """
    from onnxscript import ir

    graph = model.graph
    for node in list(graph):
        result = node.outputs[0]
        if node.op_type not in ("Reshape", "Expand") or result.shape is None:
            continue
        if node.op_type == "Expand" and all(user.op_type in _BROADCASTING for user in result.consumers()):
            ir.convenience.replace_all_uses_with(result, node.inputs[0])
        elif sum(not isinstance(side, int) for side in result.shape) == 1:
            unknown = -1 if node.op_type == "Reshape" else 1
            sides = np.array([side if isinstance(side, int) else unknown for side in result.shape], np.int64)
            shape = ir.Value(name=f"{result.name}_shape", const_value=ir.tensor(sides))
            graph.register_initializer(shape)
            node.replace_input_with(1, shape)
            node.attributes.pop("allowzero", None)
    ir.passes.common.RemoveUnusedNodesPass()(model)
