"""Turns an op, or a whole static segment, into one XLA program."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
import jax.numpy as jnp
from jax.sharding import auto_axes, use_abstract_mesh

from ...framework import Array, Backend, Constant, Executable, Graph, Namespace, Session
from ...framework.evaluate import evaluate
from .namespace import concrete_if_possible, jax_namespace, postponed_checks

Body = Callable[[Namespace, Sequence[Array]], Sequence[Array]]


class Staged:
    """`body` under `jax.jit`. The checks that it makes on elements become one more result."""

    def __init__(self, body: Body) -> None:
        self.body = body
        self.jitted = jax.jit(self._partitioned)

    def __call__(self, inputs: Sequence[Array], weights: Sequence[Array] = ()) -> tuple[Array, ...]:
        with concrete_if_possible(inputs):
            results, passed = self.jitted(*inputs, *weights)
            if passed is not None and not _unplaced().holds(passed):
                self.body(_unplaced(), [*inputs, *weights])  # unstaged, it raises and says where
        return tuple(results)

    def _partitioned(self, *inputs: Array) -> Any:
        """On explicit mesh axes JAX asks each op how to shard, so XLA is left to decide inside."""
        types = map(jax.typeof, jax.tree.leaves(inputs))
        sharded = next((each for each in types if any(each.sharding.spec)), None)
        if sharded is None:
            return self._checked(*inputs)
        mesh = sharded.sharding.mesh
        plain = jax.tree.map(lambda x: jax.ShapeDtypeStruct(x.shape, x.dtype), inputs)
        results = jax.eval_shape(self._checked, *plain)
        specs = jax.tree.map(lambda y: _spec_like(sharded, y.shape), results)
        with use_abstract_mesh(mesh):
            return auto_axes(self._checked, axes=mesh.explicit_axes, out_sharding=specs)(*inputs)

    def _checked(self, *inputs: Array) -> tuple[Sequence[Array], Array]:
        # Left to itself, JAX multiplies float32 as TF32 or bfloat16 on an accelerator.
        precision = jax.default_matmul_precision.value or "highest"
        with jax.default_matmul_precision(precision), postponed_checks() as conditions:
            results = self.body(_unplaced(), inputs)
        return results, jnp.stack(conditions).all() if conditions else None


def _unplaced() -> Namespace:
    """The namespace inside a program, whose constants follow it to any device."""
    return jax_namespace(jax.enable_x64.value, None)


def _spec_like(x: Any, shape: tuple[int, ...]) -> jax.P:
    """A result is split as the type `x` is along each axis that keeps its length."""
    axes = zip(x.sharding.spec, x.shape, shape, strict=False)
    return jax.P(*(names if before == after else None for names, before, after in axes))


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
        self.program = Staged(partial(evaluate, body, run=run))

    def __call__(self, inputs: Sequence[Array]) -> Sequence[Array]:
        computed = iter(self.program(inputs, self.weights))
        # Sizes stay out of the program, so a later segment can read them under a transform too.
        return [
            next(computed) if value.constant is None else self.session.xp.constant(value.constant)
            for value in self.graph.outputs.values()
        ]
