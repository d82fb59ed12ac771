"""A program without loops to a TFLite flatbuffer, in float32 or int8, for any batch size."""

from collections.abc import Sequence
from copy import copy
from typing import Any

import flatbuffers
import numpy as np
from ai_edge_litert import schema_py_generated as schema

from edge_ids.ir.ops import FUNCTIONS, LOWEST_CODE, Grid
from edge_ids.ir.program import Op, Program, Tensor
from edge_ids.ir.tracing import trace

# The version that each builtin needs for int8, where it is not 2. All of them load in tflite-runtime 2.14.
_INT8_VERSIONS = {
    "FULLY_CONNECTED": 4,
    "CONV_2D": 3,
    "DEPTHWISE_CONV_2D": 3,
    "RESHAPE": 1,
    "LEAKY_RELU": 1,
    "ELU": 1,
    "CAST": 1,
}
_UFUNCS = {"subtract": "SUB", "multiply": "MUL", "divide": "DIV", "negative": "NEG", "absolute": "ABS"}
_ALIGNMENT = 16  # kernels read constants in place, with vector loads


def write_tflite(program: Program) -> bytes:
    """The model takes [n, inputs] and gives [n, outputs]."""
    return _Writer(program).pack()


class _AlignedBuffer(schema.BufferT):
    def Pack(self, builder: flatbuffers.Builder) -> int:
        if self.data is not None:
            builder.Prep(_ALIGNMENT, len(self.data))
        return int(super().Pack(builder))


class _SharedTensor(schema.TensorT):
    """A description that is packed once, however many tensors it serves. Packing is what takes the time."""

    _offset = 0

    def Pack(self, builder: flatbuffers.Builder) -> int:
        self._offset = self._offset or int(super().Pack(builder))
        return self._offset


class _Writer:
    """Dense kernels take flat rows, and windowed ones images of height 1. Reshapes are added only at need."""

    def __init__(self, program: Program) -> None:
        self._grids = program.grids
        self._buffers: dict[bytes, int] = {b"": 0}
        self._descriptions: dict[Any, _SharedTensor] = {}
        self._codes: dict[tuple[str, int], int] = {}
        self._graph = schema.SubGraphT(tensors=[], operators=[], name="main")
        self._tensor = program.input  # that is being computed
        self._graph.inputs = [self._activation([program.input.size])]
        # Each tensor's index in the file, by its shape there.
        self._forms: dict[Tensor, dict[tuple[int, ...], int]] = {
            program.input: {(program.input.size,): self._graph.inputs[0]}
        }
        for op in program.ops:
            if op.kind == "reshape":
                self._forms[op.output] = self._forms[op.inputs[0]]
            else:
                index = self._write(op)
                self._forms[op.output] = {self._shape(index): index}
        self._graph.outputs = [self._flat(program.output)]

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

    def _declare(
        self, dtype: str, shape: Sequence[int], grid: Grid | None, axis: int = 0, **more: Any
    ) -> int:
        scales = np.asarray(grid.scale if grid else (), np.float32).ravel()
        key = (self._tensor.layer, dtype, *shape, scales.tobytes(), grid and grid.zero, axis, repr(more))
        if key not in self._descriptions:
            zeros = np.full(len(scales), grid.zero if grid else 0, np.int64)
            self._descriptions[key] = _SharedTensor(
                name=self._tensor.layer,
                type=getattr(schema.TensorType, dtype.upper()),
                shape=list(shape),
                quantization=grid
                and schema.QuantizationParametersT(scale=scales, zeroPoint=zeros, quantizedDimension=axis),
                **more,
            )
        self._graph.tensors.append(self._descriptions[key])
        return len(self._graph.tensors) - 1

    def _activation(self, shape: Sequence[int], dtype: str | None = None) -> int:
        grid = None if dtype else self._grids.get(self._tensor)
        return self._declare(
            dtype or ("int8" if grid else "float32"), (1, *shape), grid, shapeSignature=[-1, *shape]
        )

    def _constant(self, values: Any, grid: Grid | None = None, axis: int = 0) -> int:
        buffer = self._buffers.setdefault(values.tobytes(), len(self._buffers))
        return self._declare(values.dtype.name, values.shape, grid, axis, buffer=buffer)

    def _shape(self, index: int) -> tuple[int, ...]:
        return tuple(self._graph.tensors[index].shape[1:])

    def _operator(
        self,
        builtin: str,
        inputs: list[int],
        shape: Sequence[int],
        options: Any = None,
        dtype: str | None = None,
        version: int = 0,
    ) -> int:
        version = (version or _INT8_VERSIONS.get(builtin, 2)) if self._grids else 1
        code = self._codes.setdefault((builtin, version), len(self._codes))
        operator = schema.OperatorT(opcodeIndex=code, inputs=inputs, outputs=[self._activation(shape, dtype)])
        if options:
            operator.builtinOptions = options
            operator.builtinOptionsType = getattr(
                schema.BuiltinOptions, type(options).__name__.removesuffix("T")
            )
        self._graph.operators.append(operator)
        return int(operator.outputs[0])

    def _shaped(self, tensor: Tensor, shape: tuple[int, ...]) -> int:
        forms, self._tensor = self._forms[tensor], tensor
        if shape not in forms:
            inputs = [next(iter(forms.values())), self._constant(np.array([-1, *shape], np.int32))]
            forms[shape] = self._operator("RESHAPE", inputs, shape)
        return forms[shape]

    def _flat(self, tensor: Tensor) -> int:
        return self._shaped(tensor, (tensor.size,))

    def _inputs(self, op: Op) -> list[int]:
        if op.kind == "table":
            return [next(iter(self._forms[op.inputs[0]].values()))]
        if op.kind in ("dense", "slice") or len(op.output.shape) == 1:
            return list(map(self._flat, op.inputs))
        images = [self._shaped(tensor, (1, *tensor.shape)) for tensor in op.inputs]
        window, reach = op.window, (op.window.size - 1) * op.window.dilation
        if op.weights is None or not any(window.padding) or _is_same(op, reach):
            return images
        steps, channels = op.inputs[0].shape
        paddings = self._constant(np.array([(0, 0), (0, 0), window.padding, (0, 0)], np.int32))
        return [self._operator("PAD", [*images, paddings], (1, steps + sum(window.padding), channels))]

    def _write(self, op: Op) -> int:
        inputs, self._tensor = self._inputs(op), op.output
        window, flat = op.window, (op.output.size,)
        shape = flat if len(op.output.shape) == 1 else (1, *op.output.shape)
        fused = {
            "fusedActivationFunction": getattr(schema.ActivationFunctionType, (op.clamp or "none").upper())
        }
        is_padded_here = any(window.padding) and self._shape(inputs[0])[1] == op.inputs[0].shape[0]
        padding = schema.Padding.SAME if is_padded_here else schema.Padding.VALID
        sliding = {"padding": padding, "strideW": window.stride, "strideH": 1, **fused}
        match op.kind:
            case "dense":
                return self._operator(
                    "FULLY_CONNECTED",
                    inputs + self._weights(op),
                    flat,
                    schema.FullyConnectedOptionsT(**fused),
                )
            case "conv":
                options = schema.Conv2DOptionsT(dilationWFactor=window.dilation, **sliding)
                return self._operator("CONV_2D", inputs + self._weights(op), shape, options)
            case "depthwise":
                options = schema.DepthwiseConv2DOptionsT(
                    depthMultiplier=1, dilationWFactor=window.dilation, **sliding
                )
                return self._operator("DEPTHWISE_CONV_2D", inputs + self._weights(op), shape, options)
            case "max_pool":
                options = schema.Pool2DOptionsT(filterWidth=window.size, filterHeight=1, **sliding)
                return self._operator("MAX_POOL_2D", inputs, shape, options)
            case "concat" if len(inputs) == 1:
                return inputs[0]
            case "concat":
                return self._operator(
                    "CONCATENATION", inputs, shape, schema.ConcatenationOptionsT(axis=len(shape))
                )
            case "slice":
                # Told that a slice's input may change size, tflite-runtime 2.14 plans no memory past that op.
                self._graph.tensors[inputs[0]] = source = copy(self._graph.tensors[inputs[0]])
                source.shapeSignature = None
                inputs += [self._constant(np.array(part, np.int32)) for part in ([0, op.start], [-1, *flat])]
                return self._operator("SLICE", inputs, flat)
            case "matmul":
                return self._operator(
                    "BATCH_MATMUL", inputs, shape, schema.BatchMatMulOptionsT(adjY=op.transposed)
                )
            case "table":
                return self._table(op, inputs[0])
        # A product with a multiplier of 1 or more came with version 3.
        is_large = op.kind == "mul" and op.rescale and (op.rescale.multipliers >> op.rescale.shifts).any()
        options = getattr(schema, f"{op.kind.title()}OptionsT")(**fused)
        return self._operator(op.kind.upper(), inputs, shape, options, version=3 if is_large else 2)

    def _weights(self, op: Op) -> list[int]:
        assert op.weights is not None and op.bias is not None
        weights = (
            op.weights[:, None]
            if op.kind == "conv"
            else op.weights.T[None, None]
            if op.kind == "depthwise"
            else op.weights
        )
        if not op.rescale:
            return [self._constant(np.float32(weights)), self._constant(np.float32(op.bias))]
        # The runtime works its multiplier out from the three scales.
        scale_in, scale_out = self._grids[op.inputs[0]].scale, self._grids[op.output].scale
        bias_scales = np.ldexp(op.rescale.multipliers, -op.rescale.shifts) * scale_out
        axis = 3 if op.kind == "depthwise" else 0
        return [
            self._constant(weights, Grid(bias_scales / scale_in, 0), axis),
            self._constant(op.bias, Grid(bias_scales, 0)),
        ]

    def _table(self, op: Op, source: int) -> int:
        function, shape = FUNCTIONS[op.function], self._shape(source)
        if function.tflite == "LEAKY_RELU":
            return self._operator(function.tflite, [source], shape, schema.LeakyReluOptionsT(alpha=op.alpha))
        if function.tflite and op.alpha == function.alpha:
            return self._operator(function.tflite, [source], shape)
        if op.table is None:

            def write(ufunc: str, *inputs: int | float) -> int:
                indices = [
                    x if isinstance(x, int) else self._constant(np.array([x], np.float32)) for x in inputs
                ]
                return self._operator(_UFUNCS.get(ufunc, ufunc.upper()), indices, shape)

            return int(trace(op.function, op.alpha, source, write))
        codes = self._operator("CAST", [source], shape, dtype="int32")
        offset = self._constant(np.array([-LOWEST_CODE], np.int32))
        places = self._operator("ADD", [codes, offset], shape, schema.AddOptionsT(), "int32", version=1)
        table = self._constant(op.table, self._grids[op.output])
        return self._operator("GATHER", [table, places], shape, schema.GatherOptionsT())


def _is_same(op: Op, reach: int) -> bool:
    """Whether the op's padding is what TFLite calls SAME."""
    return op.window.stride == 1 and op.window.padding == (reach // 2, reach - reach // 2)
