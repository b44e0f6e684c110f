"""From nodes to kernel launches: which kernel, on which views, in what units."""

from collections import ChainMap

from ....codegen import joining, rows
from ..schedule import CpuSchedule
from . import attention, convolution, elementwise, products, reductions, resampling, windows

__all__ = ["NumpySchedule"]

_FAMILIES = (attention, convolution, joining, products, reductions, resampling, rows, windows)


class NumpySchedule(CpuSchedule):
    lowerings = dict(ChainMap(*(family.LOWERINGS for family in _FAMILIES)))  # noqa: RUF012

    map = elementwise.map_elements
    along_rows = reductions.along_rows
