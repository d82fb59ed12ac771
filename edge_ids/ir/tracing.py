"""Running a formula of ops.FUNCTIONS on a writer's values, so that it becomes that format's operators."""

from collections.abc import Callable
from typing import Any

from numpy.lib.mixins import NDArrayOperatorsMixin

from edge_ids.ir.ops import FUNCTIONS

# Writes the ufunc of this name, on the writer's own values and on floats, and returns the result.
UfuncWriter = Callable[..., Any]


def trace(function: str, alpha: float, value: Any, write: UfuncWriter) -> Any:
    return FUNCTIONS[function].formula(_Traced(value, write), alpha).value


class _Traced(NDArrayOperatorsMixin):
    def __init__(self, value: Any, write: UfuncWriter) -> None:
        self.value, self._write = value, write

    def __array_ufunc__(self, ufunc: Any, _method: str, *inputs: Any) -> "_Traced":
        values = (item.value if isinstance(item, _Traced) else float(item) for item in inputs)
        return _Traced(self._write(ufunc.__name__, *values), self._write)
