"""How each of anyop's ops is said in standard ONNX. Importing fills the table."""

from . import (  # noqa: F401
    composite,
    control,
    elementwise,
    fixed_point,
    integer,
    network,
    quantization,
    resampling,
    tensor,
    training,
)
