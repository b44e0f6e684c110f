"""A complete third-party backend: long 1-D convolutions by FFT, on any library that has `fft`."""

from typing import ClassVar

from anyop.framework import Backend, Override
from anyop.ops.convolution import Conv


def is_long_and_plain(op, xp, x, weight, bias=None):
    """The cases that the override takes. Every other one runs the op's own definition."""
    layout = op.data_format, op.weights_format
    is_plain = layout == ("NCX", "OIX") and op.groups == 1 and op.dilations == (1,)
    return is_plain and weight.shape[2] >= 32 and xp.isdtype(x.dtype, "real floating")


def conv_by_fft(op, xp, x, weight, bias=None):
    (slide,) = op.slides(x.shape, op.kernel(weight.shape))  # with auto_pad resolved
    length = slide.before + slide.size + slide.after  # the padding wraps round as zeros
    spectra = xp.fft.rfft(x, n=length)[:, None, ...] * xp.conj(xp.fft.rfft(weight, n=length))
    y = xp.roll(xp.fft.irfft(xp.sum(spectra, axis=2), n=length), slide.before, axis=2)
    y = y[..., : length - slide.kernel + 1 : slide.stride]
    return y if bias is None else y + bias[:, None]


class FftBackend(Backend):
    name = "fft"
    overrides: ClassVar = {Conv: Override(conv_by_fft, is_long_and_plain)}

    def describe(self):
        return "long 1-D convolutions by FFT, on the arrays' own library"
