"""Registers readers for ONNX Runtime's own ops, and the errors for those that have none."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from onnx import AttributeProto

from ....framework import Value
from ....framework.errors import FormatError, UnsupportedError
from ....ops.support.terms import Term
from ..attributes import kind_name
from ..refusals import reason_for
from ..source import Reader, Results, SourceNode, reads

DOMAIN = "com.microsoft"

_REMEDY = (
    "Use the model as it was before ONNX Runtime's tools rewrote it, "
    "or define the op with anyop.formats.onnx.custom_op."
)

#: The onnx package has no schemas for these ops, so the kinds of their attributes are listed here.
#: One that is not listed is an INT.
_KINDS = {
    name: kind
    for kind, names in {
        AttributeProto.FLOAT: "alpha beta clip epsilon epsion k_norm_epsilon mask_filter_value "
        "q_norm_epsilon qk_norm_epsilon scale softcap "
        "FusedGemm.activation_alpha FusedGemm.activation_beta FusedGemm.activation_gamma",
        AttributeProto.FLOATS: "activation_alpha activation_beta activation_params",
        AttributeProto.INTS: "axes dilations kernel_shape pads qkv_hidden_sizes strides",
        AttributeProto.STRING: "activation auto_pad direction k_quant_type v_quant_type",
        AttributeProto.STRINGS: "activations",
    }.items()
    for name in names.split()
}


def reads_contrib(*op_types: str, domain: str = DOMAIN) -> Callable[[Reader], Reader]:
    """Like `reads`, but it checks the types of attributes, and adds a remedy to every refusal."""

    def register(reader: Reader) -> Reader:
        def read(node: SourceNode) -> Results:
            try:
                _require_kinds(node)
                made = reader(node)
                results: Sequence[Value | Term | None]
                results = [made] if isinstance(made, Value | Term) else made
                node.check_all_read(len(results))
            except UnsupportedError as error:
                error.hint = error.hint or _REMEDY
                raise
            return results

        reads(*(f"{domain}.{each}" if domain else each for each in op_types))(read)
        return reader

    return register


def _require_kinds(node: SourceNode) -> None:
    for name, bound in node.attributes.items():
        wanted = _KINDS.get(f"{node.op_type}.{name}") or _KINDS.get(name, AttributeProto.INT)
        if (found := bound.attribute.kind) != wanted:
            # Not a FormatError: this may be a valid attribute that `_KINDS` does not list.
            raise UnsupportedError(f"{node.op_type} with {name} as {kind_name(found)}")


def positive(node: SourceNode, name: str) -> int:
    """A required attribute that counts something."""
    count: int = node.attribute(name)
    if count < 1:
        raise FormatError(f"its attribute {name} must be positive, not {count}")
    return count


@reads(f"{DOMAIN}.*")
def unknown_op(node: SourceNode) -> Results:
    reason = reason_for(node.domain, node.op_type)  # a known reason includes its own remedy
    raise UnsupportedError(f"the op {node.full_type}{reason}", hint="" if reason else _REMEDY)


@reads(f"{DOMAIN}.nchwc.*")
def op_for_one_cpu(node: SourceNode) -> Results:
    hint = "This layout is for one CPU. Optimise the model with ORT_ENABLE_EXTENDED at most."
    raise UnsupportedError(f"the op {node.full_type}", hint=hint)
