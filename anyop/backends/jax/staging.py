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
    """`body` compiled with `jax.jit`.

    A compiled program cannot raise, so checks on values, such as that an index is in range, are
    returned as one more result and tested afterwards.
    """

    def __init__(self, body: Body) -> None:
        self.body = body
        self.jitted = jax.jit(self._partitioned)

    def __call__(self, inputs: Sequence[Array], weights: Sequence[Array] = ()) -> tuple[Array, ...]:
        with concrete_if_possible(inputs):
            results, passed = self.jitted(*inputs, *weights)
            if passed is not None and not _unplaced().holds(passed):
                # Run again without jit, so that the failing op raises its own error.
                self.body(_unplaced(), [*inputs, *weights])
        return tuple(results)

    def _partitioned(self, *inputs: Array) -> Any:
        """Run the body. On a mesh with explicit axes, let XLA choose how to shard inside it.

        With explicit axes JAX would otherwise require every op to state its result's sharding.
        """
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
    """The namespace for use inside a program. Its constants are tied to no device."""
    return jax_namespace(jax.enable_x64.value, None)


def _spec_like(x: Any, shape: tuple[int, ...]) -> jax.P:
    """The sharding for a result of `shape`: that of `x`, on each axis that kept its length."""
    axes = zip(x.sharding.spec, x.shape, shape, strict=False)
    return jax.P(*(names if before == after else None for names, before, after in axes))


class JaxSession(Session):
    def prepare(self, graph: Graph) -> Executable:
        return JaxExecutable(self, graph)


class JaxExecutable(Executable):
    """A graph as one XLA program.

    The weights are passed as arguments. As constants, XLA would copy each into the program.
    """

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
        # Constant outputs, such as sizes, bypass the program. They then have values even under a
        # transform, which a later segment may need for its shapes.
        return [
            next(computed) if value.constant is None else self.session.xp.constant(value.constant)
            for value in self.graph.outputs.values()
        ]
