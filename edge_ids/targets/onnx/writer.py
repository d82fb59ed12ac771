"""A program and its encoder to one ONNX model that takes raw rows."""

import json
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from edge_ids.ir.ops import FUNCTIONS
from edge_ids.ir.program import Op, Program
from edge_ids.ir.tracing import trace
from edge_ids.ir.unrolling import unroll
from edge_ids.runtime.manifest import Manifest
from edge_ids.targets.onnx.encoder import row_shape, write_encoder

_OPSET, _IR_VERSION = 17, 8  # what ONNX Runtime has run since 1.13
_OPERATORS = {"subtract": "Sub", "multiply": "Mul", "divide": "Div", "maximum": "Max", "minimum": "Min"}
_OPERATORS |= {"negative": "Neg", "absolute": "Abs"}


def write_onnx(program: Program, manifest: Manifest) -> bytes:
    """Input `rows` [n, features]; outputs `logits` [n, outputs] and `score` [n]."""
    writer = _Writer()
    inputs = write_encoder(writer.node, "rows", manifest)
    names = {program.input: inputs}  # every value is a flat row, and an op that needs steps shapes its own
    for op in unroll(program).ops:
        result = writer.operation(op, [names[tensor] for tensor in op.inputs])
        names[op.output] = writer.function(result, op.clamp, 0) if op.clamp else result
    logits = names[program.output]
    margin = writer.node("Gather", logits, np.int64(0), axis=1)
    if manifest.head == "softmax":
        best_attack = writer.node(
            "ReduceMax", writer.part(logits, 1, program.output.size), axes=[1], keepdims=0
        )
        margin = writer.node("Sub", best_attack, margin)
    writer.nodes += [
        helper.make_node("Identity", [logits], ["logits"]),
        helper.make_node("Sigmoid", [margin], ["score"]),
    ]

    def port(name: str, *shape: int) -> Any:
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, ["n", *shape])

    outputs = [port("logits", program.output.size), port("score")]
    graph = helper.make_graph(
        writer.nodes, "edge_ids", [port("rows", *row_shape(manifest))], outputs, writer.constants.values()
    )
    model = helper.make_model(
        graph,
        producer_name="edge-ids",
        ir_version=_IR_VERSION,
        opset_imports=[helper.make_opsetid("", _OPSET)],
    )
    helper.set_model_props(
        model, {"features": json.dumps(manifest.features), "classes": json.dumps(manifest.classes)}
    )
    onnx.checker.check_model(model)
    return bytes(model.SerializeToString())


class _Writer:
    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: Any = {}

    def node(self, kind: str, *inputs: Any, **attributes: Any) -> str:
        """An input is a value's name, or a constant."""
        name = f"{kind}_{len(self.nodes)}"
        names = [item if isinstance(item, str) else self._constant(item) for item in inputs]
        self.nodes.append(helper.make_node(kind, names, [name], **attributes))
        return name

    def _constant(self, values: Any) -> str:
        array = np.asarray(values)
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        key = (array.dtype.name, array.shape, array.tobytes())
        if key not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, f"constant_{len(self.constants)}")
        return str(self.constants[key].name)

    def part(self, value: str, start: int, end: int) -> str:
        return self.node("Slice", value, [start], [end], [1])

    def function(self, value: str, name: str, alpha: float) -> str:
        function = FUNCTIONS[name]
        if function.onnx and alpha == function.alpha:
            return self.node(function.onnx, value)
        return str(
            trace(
                name,
                alpha,
                value,
                lambda ufunc, *inputs: self.node(_OPERATORS.get(ufunc, ufunc.title()), *inputs),
            )
        )

    def operation(self, op: Op, inputs: list[str]) -> str:
        match op.kind:
            case "reshape":
                return inputs[0]
            case "dense":
                return self.node("Gemm", inputs[0], np.float32(op.weights), np.float32(op.bias), transB=1)
            case "slice":
                return self.part(inputs[0], op.start, op.start + op.output.size)
            case "table":
                return self.function(inputs[0], op.function, op.alpha)
        if len(op.output.shape) == 2:
            inputs = [self.node("Reshape", v, [-1, *t.shape]) for v, t in zip(inputs, op.inputs, strict=True)]
        if op.kind in ("conv", "depthwise", "max_pool"):
            channels_first = self.node("Transpose", inputs[0], perm=[0, 2, 1])
            result = self.node("Transpose", self._sliding(op, channels_first), perm=[0, 2, 1])
        elif op.kind == "matmul":
            second = self.node("Transpose", inputs[1], perm=[0, 2, 1]) if op.transposed else inputs[1]
            result = self.node("MatMul", inputs[0], second)
        else:
            result = self.node(op.kind.title(), *inputs, **({"axis": -1} if op.kind == "concat" else {}))
        return self.node("Flatten", result) if len(op.output.shape) == 2 else result

    def _sliding(self, op: Op, value: str) -> str:
        window = op.window
        sliding = {"kernel_shape": [window.size], "strides": [window.stride], "pads": window.padding}
        if op.weights is None:
            return self.node("MaxPool", value, **sliding)
        weights, groups = (
            (op.weights.swapaxes(1, 2), 1) if op.kind == "conv" else (op.weights[:, None], len(op.weights))
        )
        return self.node(
            "Conv", value, weights, op.bias, dilations=[window.dilation], group=groups, **sliding
        )
