"""The readers, which translate each TFLite op into anyop's ops. Importing registers them."""

from . import (  # noqa: F401
    activation,
    arithmetic,
    detection,
    indexing,
    network,
    pooling,
    recurrent,
    reduction,
    resizing,
    selection,
    softmax,
    spectral,
    structure,
    tensor,
    variables,
)
