"""Lets a lowering that knows only the standard dtypes take the narrow ones too."""

from __future__ import annotations

from dataclasses import replace
from functools import wraps

from ...framework import Op
from ..emitter import Emitter
from ..epilogue import Epilogue
from ..moves import copy, new_in_order
from ..views import View
from .site import Lowering, Site


def in_standard_dtypes(lowering: Lowering) -> Lowering:
    """As for a portable body, operands are widened before it and results are rounded after it."""

    @wraps(lowering)
    def widened_lowering(op: Op, site: Site) -> None:
        site.plain_result()
        operands = [view and _widened(site.emitter, view) for view in site.operands]
        results = [epilogue.result for epilogue in site.epilogues]
        wide = [View.new(y.shape, y.dtype.carrier) if y.dtype.is_narrow else y for y in results]
        lowering(op, replace(site, operands=operands, epilogues=list(map(Epilogue, wide))))
        for made, result in zip(wide, results, strict=True):
            copy(site.emitter, made, result)

    return widened_lowering


def _widened(emitter: Emitter, view: View) -> View:
    if not view.dtype.is_narrow:
        return view
    carrier = view.dtype.carrier
    if (values := view.values) is not None:
        constant: View = view.derive("widened", lambda: View.of(values.astype(carrier.numpy)))
        return constant
    return copy(emitter, view, new_in_order(view.shape, carrier, view.memory_order()))
