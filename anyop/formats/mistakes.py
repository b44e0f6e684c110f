"""Files that people take for models or inputs, told by their first bytes. None is ever unpacked."""

from __future__ import annotations

import re
from collections.abc import Iterable

from ..framework.errors import FormatError

_AGAIN = "Download the file itself, not the page that shows it."
_UNPACK = "Unpack it, and load the model that it holds."
_EXPORT = "anyop never unpickles a file. Export the model with torch.onnx.export."
_RESTORE = "If you trust it, open it with anyop.restore."
_CONVERT = "Export the model to ONNX or TFLite."

#: How each starts, what it is, and what would work.
_FAILED_DOWNLOADS = (
    (rb"\s*\Z", "empty", "The download or the export that made it did not finish."),
    (rb"version https://git-lfs", "a Git LFS pointer", "Fetch the file with `git lfs pull`."),
    (rb"/annex/objects/", "a git-annex pointer", "Fetch the file with `git annex get`."),
    (rb"(\xef\xbb\xbf)?\s*<(!--|\?xml|(?i:!doctype|html|head))", "an HTML or XML page", _AGAIN),
)
_OTHER_FORMATS = (
    (rb"PK\x03\x04.*data\.pkl", "a PyTorch checkpoint", _EXPORT),
    (rb"PK\x03\x04", "a zip archive", _UNPACK),
    (rb"\x1f\x8b\x08", "a gzip archive", _UNPACK),
    (rb"BZh[1-9]|\xfd7zXZ|\x28\xb5\x2f\xfd|7z\xbc\xaf", "a compressed archive", _UNPACK),
    (rb".{257}ustar(\x0000|  \x00)", "a tar archive", _UNPACK),
    (rb'.{4}\0{4}\{\s*"', "a safetensors file, which has weights but no graph", _CONVERT),
    (rb"\x80[\x02-\x05]", "a Python pickle, as older PyTorch checkpoints are", _EXPORT),
    (rb"\x89HDF", "an HDF5 file, as Keras writes", _CONVERT),
    (rb"\x89anyop\r\n", "a compiled model with machine code in it", _RESTORE),
    (rb"GGUF", "a GGUF file", _CONVERT),
    (rb".{4}ORTM", "in ONNX Runtime's own format", "Load the .onnx file that it was made from."),
    (rb"\x93NUMPY", "a NumPy array", "It can be an input of a model."),
    (rb"\x89PNG|\xff\xd8\xff", "an image", "It can be an input of a model."),
)
_HEAD = 512  # bytes


def refuse_mistaken(content: bytes) -> None:
    """Raise an error that says what `content` is, if that is known not to be a model."""
    _refuse(content, (*_FAILED_DOWNLOADS, *_OTHER_FORMATS), "this is not a model: it is")


def refuse_failed_download(content: bytes) -> None:
    _refuse(content, _FAILED_DOWNLOADS, "this file is")


def _refuse(content: bytes, mistakes: Iterable[tuple[bytes, str, str]], opening: str) -> None:
    for pattern, what, hint in mistakes:
        if re.match(pattern, content[:_HEAD], re.DOTALL):
            raise FormatError(f"{opening} {what}", hint=hint)
