"""The discrete Fourier transform."""

from __future__ import annotations

from ...ops.fourier import Fourier
from ..loop_tasks import FourierTask
from .site import Lowerings, Site
from .widening import in_standard_dtypes


@in_standard_dtypes
def as_transform_of_rows(op: Fourier, site: Site) -> None:
    x, result = (view.move_axis(op.axis, -2) for view in (*site.operands, site.plain_result()))
    length, is_mirrored = op.signal_length(x.shape[-2]), op.inverse and op.onesided
    site.emitter.add(FourierTask(x, length, op.inverse, is_mirrored, result))


LOWERINGS: Lowerings = {Fourier: [as_transform_of_rows]}
