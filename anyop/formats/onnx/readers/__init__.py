"""The readers, which translate each ONNX op into anyop's ops. Importing registers them.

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
    ngrams,
    normalization,
    optimizers,
    packed,
    quantization,
    random,
    recurrent,
    reduction,
    resampling,
    retired,
    signal,
    tensor,
)
