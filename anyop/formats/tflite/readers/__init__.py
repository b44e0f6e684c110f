"""How each TFLite op is said in anyop's ops. Importing fills the table."""

from . import (  # noqa: F401
    activation,
    arithmetic,
    indexing,
    network,
    reduction,
    selection,
    spectral,
    structure,
    tensor,
)
