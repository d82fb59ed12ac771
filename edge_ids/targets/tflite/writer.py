"""A program to a TFLite flatbuffer, in float32 or int8, for any batch size."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edge_ids.ir.program import Op, Program, Tensor

# Kind -> the builtin, and its version for int8. All of them load in tflite-runtime 2.14.
_BUILTINS = {
    "dense": ("FULLY_CONNECTED", 4),
    "conv": ("CONV_2D", 3),
    "depthwise": ("DEPTHWISE_CONV_2D", 3),
    "add": ("ADD", 2),
    "mul": ("MUL", 2),
    "concat": ("CONCATENATION", 2),
    "slice": ("SLICE", 2),
    "reshape": ("RESHAPE", 1),
    "pad": ("PAD", 2),
    "max_pool": ("MAX_POOL_2D", 2),
    "average_pool": ("AVERAGE_POOL_2D", 2),
    "requantize": ("QUANTIZE", 1),
    "sigmoid": ("LOGISTIC", 2),
    "tanh": ("TANH", 2),
    "softmax": ("SOFTMAX", 2),
    "relu": ("RELU", 2),
    "relu6": ("RELU6", 2),
    "leaky_relu": ("LEAKY_RELU", 1),
    "elu": ("ELU", 1),
    "gelu": ("GELU", 2),
}
_TYPES = {
    "float32": schema.TensorType.FLOAT32,
    "int8": schema.TensorType.INT8,
    "int32": schema.TensorType.INT32,
}
_ALIGNMENT = 16  # kernels read constants in place, with vector loads


class Grid(NamedTuple):
    """real value = scale * (code - zero)"""

    scale: Any
    zero: Any


class IntegerWeights(NamedTuple):
    weights: np.ndarray  # int8
    scales: np.ndarray  # one for each output channel
    bias: np.ndarray  # int32
    clamp: str | None


@dataclass(frozen=True)
class Int8Parameters:
    grids: Mapping[Tensor, Grid]
    weights: Mapping[Op, IntegerWeights]


def write_tflite(
    program: Program, int8: Int8Parameters | None = None, outputs: Sequence[Tensor] = ()
) -> bytes:
    """`outputs` replace the program's own, to look inside it."""
    return _Writer(program, int8, outputs or [program.output]).pack()


class _AlignedBuffer(schema.BufferT):
    def Pack(self, builder: flatbuffers.Builder) -> int:
        if self.data is not None:
            builder.Prep(_ALIGNMENT, len(self.data))
        return int(super().Pack(builder))


class _Writer:
    def __init__(self, program: Program, int8: Int8Parameters | None, outputs: Sequence[Tensor]) -> None:
        self._int8 = int8
        self._buffers: dict[bytes, int] = {b"": 0}
        self._codes: dict[tuple[str, int], int] = {}
        self._graph = schema.SubGraphT(tensors=[], operators=[], name="main")
        self._sliced = {op.inputs[0] for op in program.ops if op.kind == "slice"}
        self._indices = {tensor: self._activation(tensor) for tensor in program.tensors}
        self._graph.operators = [self._operator(op) for op in program.ops]
        self._graph.inputs = [self._indices[program.input]]
        self._graph.outputs = [self._indices[tensor] for tensor in outputs]

    def pack(self) -> bytes:
        codes = [(getattr(schema.BuiltinOperator, name), version) for name, version in self._codes]
        model = schema.ModelT(
            version=3,
            description="edge-ids",
            subgraphs=[self._graph],
            operatorCodes=[
                schema.OperatorCodeT(min(code, 127), None, version, code) for code, version in codes
            ],
            buffers=[
                _AlignedBuffer(np.frombuffer(data, np.uint8) if data else None) for data in self._buffers
            ],
            signatureDefs=[
                schema.SignatureDefT(
                    inputs=[schema.TensorMapT("rows", self._graph.inputs[0])],
                    outputs=[schema.TensorMapT("logits", self._graph.outputs[0])],
                    signatureKey="serving_default",
                )
            ],
        )
        builder = flatbuffers.Builder()
        builder.Finish(model.Pack(builder), b"TFL3")
        return bytes(builder.Output())

    def _tensor(
        self, name: str, dtype: str, shape: Sequence[int], grid: Grid | None, axis: int = 0, **more: Any
    ) -> int:
        tensor = schema.TensorT(name=name, type=_TYPES[dtype], shape=list(shape), **more)
        if grid:
            scales = np.atleast_1d(grid.scale).astype(np.float32)
            zeros = np.full(len(scales), grid.zero, np.int64)
            tensor.quantization = schema.QuantizationParametersT(
                scale=scales, zeroPoint=zeros, quantizedDimension=axis
            )
        self._graph.tensors.append(tensor)
        return len(self._graph.tensors) - 1

    def _activation(self, tensor: Tensor) -> int:
        grid = self._int8.grids[tensor] if self._int8 else None
        dtype = "int8" if grid else "float32"
        # Told that a slice's input may change size, tflite-runtime 2.14 plans no memory past that op.
        signature = None if tensor in self._sliced else [-1, *tensor.shape]
        return self._tensor(tensor.name, dtype, (1, *tensor.shape), grid, shapeSignature=signature)

    def _constant(self, name: str, values: np.ndarray, grid: Grid | None = None, axis: int = 0) -> int:
        buffer = self._buffers.setdefault(values.tobytes(), len(self._buffers))
        return self._tensor(name, values.dtype.name, values.shape, grid, axis, buffer=buffer)

    def _constants(self, op: Op) -> list[int]:
        name = op.output.name
        if self._int8 and op.weights is not None:
            weights, scales, bias, _ = self._int8.weights[op]
            bias_scales = scales * self._int8.grids[op.inputs[0]].scale
            return [
                self._constant(
                    f"{name}/weights", weights, Grid(scales, 0), 3 if op.kind == "depthwise" else 0
                ),
                self._constant(f"{name}/bias", bias, Grid(bias_scales, 0)),
            ]
        arguments: dict[str, Any] = {}
        if op.weights is not None:
            arguments = {"weights": op.weights, "bias": op.bias}
        elif op.kind == "slice":
            arguments = {"begin": [0, op.start], "size": [-1, op.output.size]}
        elif op.kind == "pad":
            arguments = {"paddings": [(0, 0), (0, 0), op.window.padding, (0, 0)]}
        elif self._kind(op) == "reshape":
            arguments = {"shape": [-1, *op.output.shape]}
        dtype = np.int32 if op.weights is None else np.float32
        return [
            self._constant(f"{name}/{part}", np.array(values, dtype)) for part, values in arguments.items()
        ]

    def _kind(self, op: Op) -> str:
        return "reshape" if op.kind == "requantize" and not self._int8 else op.kind

    def _operator(self, op: Op) -> Any:
        builtin, version = _BUILTINS[self._kind(op)]
        if self._int8 and op.kind == "mul":
            first, second, result = (self._int8.grids[tensor].scale for tensor in (*op.inputs, op.output))
            version += first * second >= result  # a multiplier of 1 or more came with version 3
        operator = schema.OperatorT(
            opcodeIndex=self._codes.setdefault((builtin, version if self._int8 else 1), len(self._codes)),
            inputs=[*(self._indices[tensor] for tensor in op.inputs), *self._constants(op)],
            outputs=[self._indices[op.output]],
        )
        clamp = self._int8.weights[op].clamp if self._int8 and op.weights is not None else op.clamp
        if options := _options(op, clamp):
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(
                schema.BuiltinOptions, type(options).__name__.removesuffix("T")
            )
        return operator


def _options(op: Op, clamp: str | None) -> Any:
    fused = {"fusedActivationFunction": getattr(schema.ActivationFunctionType, (clamp or "none").upper())}
    padding = schema.Padding.SAME if any(op.window.padding) else schema.Padding.VALID
    sliding = {"padding": padding, "strideW": op.window.stride, "strideH": 1, **fused}
    match op.kind:
        case "dense":
            return schema.FullyConnectedOptionsT(**fused)
        case "conv":
            return schema.Conv2DOptionsT(dilationWFactor=op.window.dilation, **sliding)
        case "depthwise":
            return schema.DepthwiseConv2DOptionsT(depthMultiplier=1, **sliding)
        case "max_pool" | "average_pool":
            return schema.Pool2DOptionsT(filterWidth=op.window.size, filterHeight=1, **sliding)
        case "add":
            return schema.AddOptionsT(**fused)
        case "mul":
            return schema.MulOptionsT(**fused)
        case "concat":
            return schema.ConcatenationOptionsT(axis=len(op.output.shape))
        case "softmax":
            return schema.SoftmaxOptionsT(beta=1.0)
        case "leaky_relu":
            return schema.LeakyReluOptionsT(alpha=op.alpha)
    return None
