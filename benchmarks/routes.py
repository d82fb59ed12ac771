"""Each route from raw rows to verdicts, as a function of one batch. Runs on the host and on the emulated Pi.

Like ours, the peers run on one thread, with buffers made once and inputs written straight into the
runtime's own memory. They skip our checks of the input's shape and of missing values.
"""

import json
import os
from pathlib import Path

import numpy as np

from edge_ids.runtime.backends.litert import tensor_view
from edge_ids.runtime.detector import Detector
from edge_ids.runtime.encoder import BinEncoder
from edge_ids.runtime.manifest import read_manifest


def scaler(encoder, count, grid=None):
    """The fewest NumPy calls that fill a model's input; with `grid`, an int8 input."""
    scale, zero = grid or (1, 0)
    if isinstance(encoder, BinEncoder):
        codes = (
            np.rint(encoder.values / scale + zero).clip(-128, 127).astype(np.int8) if grid else encoder.values
        )
        return BinEncoder(encoder.edges, encoder.missing_bins, codes).writer(count)
    factors = np.tile(encoder.scales / scale, (count, 1)).astype(np.float32)
    shifts = (zero - encoder.offsets * factors).astype(np.float32)

    def write(rows, out):
        np.multiply(rows, factors, out)
        np.add(out, shifts, out)

    return write


def stock_tflite(path, manifest, count):
    from ai_edge_litert.interpreter import Interpreter

    interpreter = Interpreter(model_path=str(path), num_threads=1)
    interpreter.allocate_tensors()
    into, out_of = interpreter.get_input_details()[0], interpreter.get_output_details()[0]
    size = int(into["shape"][0])
    inputs, outputs = tensor_view(interpreter, into).reshape(size, -1), tensor_view(interpreter, out_of)[:, 0]
    write = scaler(manifest.encoder, size, into["quantization"] if into["dtype"] == np.int8 else None)
    scale, zero = out_of["quantization"] if out_of["dtype"] == np.int8 else (1, 0)
    cut = np.full(
        size,
        np.floor(manifest.cut / scale + zero) if out_of["dtype"] == np.int8 else manifest.cut,
        outputs.dtype,
    )
    invoke = interpreter.invoke

    def predict(rows):
        write(rows, inputs)
        invoke()
        return outputs > cut

    return (
        predict
        if size == count
        else lambda rows: np.concatenate([predict(rows[i : i + size]) for i in range(0, count, size)])
    )


def onnx_runtime(path, manifest, count):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    session = onnxruntime.InferenceSession(str(path), options)
    inputs, outputs = (
        np.zeros((count, manifest.encoder.width, 1), np.float32),
        np.zeros((count, 1), np.float32),
    )
    binding = session.io_binding()
    binding.bind_input(session.get_inputs()[0].name, "cpu", 0, np.float32, inputs.shape, inputs.ctypes.data)
    binding.bind_output(
        session.get_outputs()[0].name, "cpu", 0, np.float32, outputs.shape, outputs.ctypes.data
    )
    write, flat, margins = scaler(manifest.encoder, count), inputs[:, :, 0], outputs[:, 0]
    cut = np.full(count, manifest.cut, np.float32)

    def predict(rows):
        write(rows, flat)
        session.run_with_iobinding(binding)
        return margins > cut

    return predict


def open_route(path, bundle, model, count):
    if path == bundle:
        classify = Detector.load(bundle).classify
        return lambda rows: classify(rows).verdicts
    return (onnx_runtime if path.suffix == ".onnx" else stock_tflite)(path, read_manifest(model), count)


def run_between_markers(job):
    """For the instruction counter, which prints its total whenever getppid is called."""
    count, calls = job["count"], job["calls"]
    predict = open_route(*map(Path, job["paths"]), count)
    rows = np.load(job["rows"])
    batches = [rows[start : start + count] for start in range(0, calls * count, count)]
    for _ in range(2 if count > 1 else 20):  # Python specialises its bytecode over the first calls
        predict(batches[0])
    os.getppid()
    for batch in batches:
        predict(batch)
    os.getppid()


def run_jobs(text):
    for job in json.loads(text):
        run_between_markers(job)
