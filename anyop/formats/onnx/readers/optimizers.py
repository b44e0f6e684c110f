"""The update steps of the training domain."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from ....framework.errors import FormatError
from ....ops.elementwise import Pow, Sqrt
from ....ops.support.terms import Term
from ..source import SourceNode, reads

_DOMAIN = "ai.onnx.preview.training"


def _update(node: SourceNode, states: int, step: Callable[..., Sequence[Term]]) -> list[Term]:
    """Apply `step(rate, count, x, gradient, *states)` to each of the node's tensors.

    The inputs list all tensors, then all gradients, then each kind of state; the outputs likewise.
    """
    operands = [node.term(i) for i in range(2, len(node.proto.input))]
    tensors, spare = divmod(len(operands), 2 + states)
    if spare or not tensors:
        raise FormatError(f"it takes a rate, a count and {2 + states} inputs for each tensor")
    updates = []
    for i in range(tensors):
        x, gradient, *kept = operands[i::tensors]
        rate, count = (node.term(k).cast(x.dtype) for k in (0, 1))
        gradient = x * node.attribute("norm_coefficient", 0.0) + gradient
        updates.append(step(rate, count, x, gradient, *kept))
    return [result for results in zip(*updates, strict=True) for result in results]


@reads(f"{_DOMAIN}.Adagrad")
def adagrad(node: SourceNode) -> list[Term]:
    decay, epsilon = node.attribute("decay_factor", 0.0), node.attribute("epsilon", 1e-6)

    def step(rate: Term, count: Term, x: Term, gradient: Term, squares: Term) -> list[Term]:
        squares = squares + gradient * gradient
        rate = rate / (1 + count * decay)
        return [x - rate * gradient / (squares.apply(Sqrt()) + epsilon), squares]

    return _update(node, 1, step)


@reads(f"{_DOMAIN}.Momentum")
def momentum(node: SourceNode) -> list[Term]:
    alpha, beta = node.attribute("alpha"), node.attribute("beta")
    is_nesterov = node.choice("mode", None, ["standard", "nesterov"]) == "nesterov"

    def step(rate: Term, count: Term, x: Term, gradient: Term, velocity: Term) -> list[Term]:
        velocity = alpha * velocity + (beta * gradient).where(count > 0, gradient)
        return [x - rate * (gradient + alpha * velocity if is_nesterov else velocity), velocity]

    return _update(node, 1, step)


@reads(f"{_DOMAIN}.Adam")
def adam(node: SourceNode) -> list[Term]:
    alpha, beta = node.attribute("alpha", 0.9), node.attribute("beta", 0.999)
    epsilon, decay = node.attribute("epsilon", 1e-6), node.attribute("norm_coefficient_post", 0.0)

    def step(
        rate: Term, count: Term, x: Term, gradient: Term, mean: Term, squares: Term
    ) -> list[Term]:
        mean = alpha * mean + (1 - alpha) * gradient
        squares = beta * squares + (1 - beta) * (gradient * gradient)
        first, second = (1 - count.constant(each).apply(Pow(), count) for each in (alpha, beta))
        rate = (rate * second.apply(Sqrt()) / first).where(count > 0, rate)
        moved = x - rate * (mean / (squares.apply(Sqrt()) + epsilon))
        return [(1 - decay) * moved, mean, squares]

    return _update(node, 2, step)
