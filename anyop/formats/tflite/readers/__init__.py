"""How each TFLite op is said in anyop's ops. Importing fills the table."""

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
