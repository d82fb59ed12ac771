"""A manifest of an earlier format as today's. The stored files are never changed."""

from typing import Any

Content = dict[str, Any]


def migrated(content: Content) -> Content:
    for step in _STEPS[content["format"] - 1 :]:
        content = step(content)
    return content


def _from_format_1(content: Content) -> Content:
    training, details = dict(content["training"]), dict(content["details"])
    training["data"] = content["training"]
    if training.get("arch") == "imported":  # its "validation" rows were training rows
        training = {key: value for key, value in training.items() if not key.startswith("validation_")}
    is_fpga = content["backend"] == "fpga"
    if details.get("precision") == "int8":
        details["builtin_kernel_error"] = 0.5  # it was not measured, and this is the most that has been seen
    if is_fpga:
        details["core"] = "verilog" if "twin.npz" in content["files"] else "hls"
    return content | {
        "training": training,
        "details": details,
        "precision": details.get("precision", "fixed point" if is_fpga else "float32"),
        "multiply_adds": details.get("multiply_adds"),
        "packed_data": details.get("sample"),
    }


_STEPS = [_from_format_1]  # each takes one format to the next
