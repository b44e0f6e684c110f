"""What each op kind takes and gives, and the table of kinds."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import MISSING, dataclass, replace
from typing import Any, NamedTuple, TypeVar

from ...framework import DType, TensorType
from ...framework.attributes import Attribute
from ...framework.errors import DTypeError, GraphError, InvalidAttributeError
from .attributes import ATTRIBUTES, converted, describe
from .tensors import DTYPES, NAMES, LogicalTensor

F = TypeVar("F", bound=Callable[..., Any])

#: Marks an attribute without a default.
REQUIRED: Any = MISSING

_FLOATS = ("f32", "bf16", "f16")


class SourceOp(NamedTuple):
    """An op as it was added, with every attribute checked and the defaults filled in."""

    kind: str
    name: str
    inputs: tuple[LogicalTensor, ...]
    outputs: tuple[LogicalTensor, ...]
    attributes: Mapping[str, Any]

    @property
    def label(self) -> str:
        return f"{self.kind} {self.name!r}"


class Site(NamedTuple):
    """An op's surroundings in the graph, for the translations that depend on them."""

    op: SourceOp
    dst: TensorType  # the first output, as it is declared
    readers: Sequence[SourceOp]  # of that output


@dataclass(frozen=True)
class Schema:
    """An op kind. `translate` takes its inputs and attributes, and gives a term for each output."""

    inputs: Sequence[str]
    outputs: Sequence[str]
    attributes: Mapping[str, Attribute]
    translate: Callable[..., Any]

    def check_attributes(self, given: Mapping[str, object]) -> dict[str, Any]:
        if unknown := given.keys() - self.attributes.keys():
            hint = f"It has {', '.join(self.attributes) or 'none'}."
            raise InvalidAttributeError(f"it has no attribute {min(unknown)!r}", hint=hint)
        values = {}
        for name, attribute in self.attributes.items():
            if name not in given and attribute.is_required:
                raise InvalidAttributeError(f"it needs the attribute {name}: {describe(attribute)}")
            values[name] = converted(attribute, given[name]) if name in given else attribute.default
        return values

    def check_counts(self, inputs: int, outputs: int) -> None:
        for noun, ports, count in (
            ("inputs", self.inputs, inputs),
            ("outputs", self.outputs, outputs),
        ):
            least = sum(not port.endswith("?") for port in ports)
            if not least <= count <= len(ports):
                wanted = least if least == len(ports) else f"{least} to {len(ports)}"
                raise GraphError(f"the number of its {noun} must be {wanted}, not {count}")

    def output_dtypes(self, inputs: Sequence[DType], declared: Sequence[str]) -> list[DType]:
        """Check the dtypes of all inputs and outputs, and return those of the outputs.

        An output that is "undef" gets the first input's dtype if its port allows that, or else the
        port's only dtype.
        """
        given = [NAMES[dtype] for dtype in inputs]
        shared = next((n for n, port in zip(given, self.inputs, strict=False) if port == "T"), "")
        expansions = {"F": _FLOATS, "T": (shared,) if shared in _FLOATS else _FLOATS}
        dtypes = []
        for noun, ports, names in ("input", self.inputs, given), ("output", self.outputs, declared):
            for index, (port, name) in enumerate(zip(ports, names, strict=False)):
                parts = port.rstrip("?").split("|")
                allowed = list(
                    dict.fromkeys(n for each in parts for n in expansions.get(each, [each]))
                )
                if name == "undef" and (given[0] in allowed or len(allowed) == 1):
                    name = given[0] if given[0] in allowed else allowed[0]
                if name not in allowed:
                    raise DTypeError(f"{noun} {index} must be {' or '.join(allowed)}, not {name}")
                dtypes.append(DTYPES[name])
        return dtypes[len(inputs) :]


SCHEMAS: dict[str, Schema] = {}


def kind(
    name: str, ports: str, limits: Mapping[str, str | int] | None = None, /, **defaults: Any
) -> Callable[[F], F]:
    """Register the decorated function as the translation of the op kind `name`.

    `ports` lists the allowed dtypes of the inputs and outputs, as in "T T f32? -> T|f32". F is any
    float type, T is one float type that all T ports share, and ? marks an optional port.

    The kind's attributes are the function's keyword-only parameters, plus `defaults`. `limits`
    restricts some of them: a string lists the allowed choices, and an integer is a minimum. A
    parameter named `site` is not an attribute, and receives a `Site`.
    """

    def register(translate: F) -> F:
        declared = {
            each.name: REQUIRED if each.default is each.empty else each.default
            for each in inspect.signature(translate).parameters.values()
            if each.kind is each.KEYWORD_ONLY and each.name != "site"
        }
        attributes = {
            k: replace(ATTRIBUTES[k], default=v) for k, v in (declared | defaults).items()
        }
        for key, limit in (limits or {}).items():
            if isinstance(limit, str):
                attributes[key] = replace(attributes[key], choices=tuple(limit.split()))
            else:
                attributes[key] = replace(attributes[key], minimum=limit)
        inputs, outputs = (side.split() for side in ports.split("->"))
        SCHEMAS[name] = Schema(inputs, outputs, attributes, translate)
        return translate

    return register
