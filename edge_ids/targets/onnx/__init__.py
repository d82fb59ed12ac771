"""A float program and its encoder as one ONNX model."""
