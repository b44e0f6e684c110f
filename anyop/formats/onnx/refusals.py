"""Why anyop leaves out some of ONNX for good. Other ops that it lacks are only named."""

from __future__ import annotations

NO_STRINGS = "the array API has no strings"

_ON_STRINGS = ("StringConcat", "StringNormalizer", "StringSplit", "RegexFullMatch", "Tokenizer")
_SEARCHES = ("BeamSearch", "GreedySearch", "Sampling", "WhisperBeamSearch")


def reason_for(domain: str, op_type: str) -> str:
    """The end of the message that refuses an op: the reason in brackets, or nothing."""
    if op_type in _ON_STRINGS:
        return f" ({NO_STRINGS})"
    if domain == "ai.onnx.ml":
        return " (ai.onnx.ml works on trees, maps and labels, which the array API has no place for)"
    if domain == "com.microsoft" and op_type in _SEARCHES:
        return (
            " (it runs a whole search, which the array API has no place for;"
            " export the decoder alone and call it in a loop)"
        )
    if op_type == "ImageDecoder":
        return " (the array API cannot decode a file; decode the image first)"
    return ""
