"""Bound masked data. Imported on first use, because np.ma is slow to import."""

from typing import Any

import numpy as np

from logjoint.graph.tracing.traced import Traced

# NumPy's own versions of these drop the mask.
_KEEPING = {
    getattr(np, name): getattr(np.ma, name)
    for name in "concatenate stack hstack vstack dstack column_stack append where".split()  # noqa: SIM905
}


class MaskedData(np.ma.MaskedArray[Any, Any]):
    """A masked array whose missing cells stay missing, and whose other cells stay data.

    It leaves arithmetic with a traced value to that value, which checks it.
    """

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        if function not in _KEEPING or Traced in types or not np.ma.is_masked(self):
            return super().__array_function__(function, types, args, kwargs)
        result = _KEEPING[function](*args, **kwargs)
        return result.view(MaskedData) if isinstance(result, np.ma.MaskedArray) else result

    def __array_wrap__(self, array: Any, context: Any = None, return_scalar: bool = False) -> Any:
        result = super().__array_wrap__(array, context, return_scalar)
        return (
            _unmasked(result, *context[:2])
            if context and len(context[1]) == context[0].nin
            else result
        )


def _unmasked(result: Any, compute: Any, operands: tuple[Any, ...]) -> Any:
    """np.ma masks the logarithm of 0 and the like, which would then pass for missing data."""
    if isinstance(result, np.ma.MaskedArray) and np.ma.is_masked(result):
        lost = result.mask
        for operand in operands:
            lost = lost & ~np.ma.getmask(operand)
        if lost.any():
            with np.errstate(all="ignore"):
                result[lost] = compute(*map(np.ma.getdata, operands))[lost]
    return result


def _deferring(name: str) -> Any:
    def operator(self: MaskedData, other: Any) -> Any:
        if isinstance(other, Traced):
            return NotImplemented
        result = getattr(np.ma.MaskedArray, name)(self, other)
        return _unmasked(result, getattr(np.ndarray, name), (self, other))

    return operator


for _name in "add sub mul truediv rtruediv floordiv pow eq ne lt le gt ge".split():  # noqa: SIM905
    setattr(MaskedData, f"__{_name}__", _deferring(f"__{_name}__"))
