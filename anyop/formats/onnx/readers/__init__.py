"""How each ONNX op, at each opset version, is said in anyop's ops. Importing fills the table.

An op that has no reader here is expanded from the function body in its schema.
"""

from . import (  # noqa: F401
    angles,
    attention,
    containers,
    control,
    elementwise,
    indexing,
    network,
    normalization,
    optimizers,
    packed,
    quantization,
    random,
    reduction,
    resampling,
    retired,
    signal,
    statistics,
    tensor,
)
