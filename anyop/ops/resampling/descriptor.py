"""oneDNN's resampling primitive: described once, then run forward or backward."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import MISSING, dataclass, replace
from typing import Any, Literal

from ...framework import Array, DType, Kind, TensorType
from ...framework.attributes import Attribute, attributes_of
from ...framework.errors import DTypeError, InvalidAttributeError, ShapeError
from ...framework.registry import select
from ...framework.types import common_dtype, require_shape
from ..support.terms import ArrayTerm, Term, relaid
from ..support.vocabulary import Amounts, rearranged
from ..training.separable import resample_backward
from .function import resample_op

_PROP_KIND = Attribute("prop_kind", str, MISSING, choices=("forward_training", "forward_inference"))
_ALGORITHM = Attribute(
    "algorithm", str, MISSING, choices=("resampling_nearest", "resampling_linear")
)


@dataclass(frozen=True)
class MemoryDesc:
    """The shape, dtype and layout of a tensor, as oneDNN describes them.

    `dims` is always (batch, channels, *spatial). `layout` is the order of the axes in the array.
    """

    dims: Amounts
    dtype: DType = DType.float32
    layout: Literal["NCX", "NXC", "any"] = "NCX"

    def __post_init__(self) -> None:
        for name, attribute in attributes_of(MemoryDesc).items():
            self.__dict__[name] = attribute.convert(getattr(self, name))
        if not 3 <= len(self.dims) <= 5:
            raise ShapeError(f"dims={self.dims} is not a batch, channels and 1 to 3 spatial axes")
        common_dtype(TensorType(self.dtype, self.dims), kind=Kind.REAL)

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of an array."""
        if self.layout == "any":
            raise InvalidAttributeError("the layout 'any' has no shape until a descriptor chooses")
        return rearranged(self.dims, "NCX", self.layout)


class ResamplingDesc:
    """oneDNN's resampling primitive, from the tensor `src` to the tensor `dst`.

    Give either `dst` or one of `factors` for each spatial axis; if both are given, `dst` decides.
    `algorithm` is "resampling_nearest" or "resampling_linear". `prop_kind` is "forward_training" or
    "forward_inference", which compute the same. If the layout of `dst` is "any", the backend
    chooses one, and the attribute `dst` shows its choice.
    """

    def __init__(
        self,
        prop_kind: str,
        algorithm: str,
        src: MemoryDesc,
        dst: MemoryDesc | None = None,
        *,
        factors: Sequence[float] | None = None,
        backend: str | None = None,
    ) -> None:
        self.prop_kind = _PROP_KIND.convert(prop_kind)
        self.algorithm = str(_ALGORITHM.convert(algorithm))
        self.src, self.backend = src, backend
        if src.layout == "any":
            raise InvalidAttributeError("src must be NCX or NXC; only dst may be 'any'")
        dst = dst or self._scaled(factors)
        if len(dst.dims) != len(src.dims) or dst.dims[:2] != src.dims[:2]:
            raise ShapeError(f"src{src.dims} and dst{dst.dims} may differ only in spatial lengths")
        if dst.layout == "any":
            prefers_last = select(backend, []).preferences.channels_last
            dst = replace(dst, layout="NXC" if prefers_last else src.layout)
        self.dst = dst

    def forward(self, src: Array) -> Array:
        """Resample the array `src`. Integers are rounded once, ties to even, and saturated."""
        x = self._checked("src", src, self.src)
        if x.dtype is not self.src.dtype:
            raise DTypeError(f"src must be {self.src.dtype}, not {x.dtype}")
        if self.algorithm == "resampling_linear" or self.dst.dtype is not x.dtype:
            x = x.cast(DType.float64 if x.dtype is DType.float64 else DType.float32)
        y = x.apply(resample_op(x.type, sizes=self.dst.dims[2:], **self._options))
        return relaid(y.round_to(self.dst.dtype), self.src.layout, self.dst.layout).value

    def backward(self, diff_dst: Array) -> Array:
        """The gradient of src, from that of dst. It has src's layout and `diff_dst`'s dtype."""
        dy = relaid(self._checked("diff_dst", diff_dst, self.dst), self.dst.layout, self.src.layout)
        sizes = self.dst.dims[2:]
        return resample_backward(dy, src_shape=self.src.shape, sizes=sizes, **self._options).value

    @property
    def _options(self) -> dict[str, Any]:
        mode = self.algorithm.removeprefix("resampling_")
        return {"mode": mode, "like": "onednn", "data_format": self.src.layout}

    def _scaled(self, factors: Sequence[float] | None) -> MemoryDesc:
        if factors is None or len(factors) != len(self.src.dims) - 2:
            raise InvalidAttributeError("give dst, or a factor for each spatial axis")
        x = TensorType(DType.float32, self.src.shape)
        shape = resample_op(x, factors=factors, **self._options).infer(x).sizes
        return replace(self.src, dims=rearranged(shape, self.src.layout, "NCX"))

    def _checked(self, name: str, array: Array, described: MemoryDesc) -> Term:
        term = ArrayTerm(array, self.backend)
        require_shape(f"{name}, as {described.layout},", term.type, described.shape)
        return term
