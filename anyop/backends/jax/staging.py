"""Turns an op, or a whole static segment, into one XLA program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial

import jax
import jax.numpy as jnp

from ...framework import Array, Backend, Constant, Executable, Graph, Namespace, Session
from ...framework.evaluate import evaluate
from .namespace import postponed_checks

Body = Callable[[Sequence[Array]], Sequence[Array]]


class Staged:
    """`body` under `jax.jit`. The checks that it makes on elements become one more result."""

    def __init__(self, xp: Namespace, body: Body) -> None:
        self.xp = xp
        self.body = body
        self.jitted = jax.jit(partial(_with_checks, body))

    def __call__(self, inputs: Sequence[Array]) -> tuple[Array, ...]:
        results, passed = self.jitted(inputs)
        if passed is not None and not self.xp.holds(passed):
            self.body(inputs)  # on concrete arrays it raises, and names the node
        return tuple(results)


def _with_checks(body: Body, inputs: Sequence[Array]) -> tuple[Sequence[Array], Array]:
    # Left to itself, JAX multiplies float32 as TF32 or bfloat16 on an accelerator.
    precision = jax.config.jax_default_matmul_precision or "highest"  # type: ignore[attr-defined]
    with jax.default_matmul_precision(precision), postponed_checks() as conditions:
        results = body(inputs)
    return results, jnp.stack(conditions) if conditions else None


class JaxSession(Session):
    def prepare(self, graph: Graph) -> Executable:
        return JaxExecutable(self, graph)


class JaxExecutable(Executable):
    """A graph as one program. Weights are its arguments: XLA would compile a copy of each in."""

    def __init__(self, session: Session, graph: Graph) -> None:
        super().__init__(session, graph)
        constants = [node for node in graph.nodes if isinstance(node.op, Constant)]
        body = Graph(
            (*graph.inputs, *(node.output for node in constants)),
            tuple(node for node in graph.nodes if not isinstance(node.op, Constant)),
            {name: value for name, value in graph.outputs.items() if value.constant is None},
        )
        self.weights = [session.run(node.op, session.xp, (), ())[0] for node in constants]
        run = partial(Backend.run, session.backend)
        self.program = Staged(session.xp, partial(evaluate, body, session.xp, run=run))

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        computed = iter(self.program([*inputs, *self.weights]))
        # Sizes stay out of the program, so a later segment can read them under a transform too.
        return [
            next(computed) if value.constant is None else self.session.xp.constant(value.constant)
            for value in self.graph.outputs.values()
        ]
