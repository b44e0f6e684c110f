"""NumPy arrays that compute as CuPy 14's do, where its source shows the two to differ.

CuPy compiles its kernels with -ftz=true, so arithmetic, comparisons and casts take a subnormal
float32 for zero and never make one. Its floor division is floor(a / b), and its remainder is
a - floor(a / b) * b. It has no scalars, only arrays without axes.
"""

from types import ModuleType

import numpy as np
from array_api_compat import numpy as standard


def flushed(x):
    if isinstance(x, np.ndarray | np.generic) and x.dtype == np.float32:
        x = np.asarray(x)
        return np.where(abs(x) < np.finfo(x.dtype).smallest_normal, np.copysign(0, x), x)
    return np.asarray(x) if isinstance(x, DeviceArray) else x


def on_device(x):
    if isinstance(x, DeviceArray):
        return x
    if isinstance(x, np.ndarray | np.generic):
        return np.asarray(x).view(DeviceArray)
    return type(x)(map(on_device, x)) if type(x) in (list, tuple) else x


class DeviceArray(np.ndarray):
    def __array_ufunc__(self, ufunc, method, *operands, out=None, **options):
        if ufunc in (np.floor_divide, np.remainder) and np.result_type(*operands).kind == "f":
            a, b = operands
            result = np.floor(a / b) if ufunc is np.floor_divide else a - np.floor(a / b) * b
        elif method == "at":
            return ufunc.at(np.asarray(operands[0]), *map(flushed, operands[1:]))
        else:
            result = flushed(getattr(ufunc, method)(*map(flushed, operands), **options))
        if out is None:
            return on_device(result)
        out[0][...] = result
        return out[0]

    def astype(self, dtype, **options):
        if self.dtype == dtype:
            return super().astype(dtype, **options)
        return on_device(flushed(flushed(self).astype(dtype, **options)))


class Library(ModuleType):
    """The standard namespace, with such arrays as its results."""

    def __getattr__(self, name):
        found = getattr(standard, name)
        if isinstance(found, type) or not callable(found):
            return found
        return lambda *arguments, **options: on_device(found(*arguments, **options))


LIBRARY = Library("emulated")
