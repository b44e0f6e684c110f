"""What becomes of a kernel's results: the elementwise ops that follow it, and where it all goes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from ..framework import DType, Op
from .tracing import OpChain
from .views import View


@dataclass(frozen=True)
class Epilogue:
    """Each element that a kernel makes, the *head*, goes through `chains` and into `result`.

    `operands` are those of each chain in turn. They are broadcast to the result's shape, so they
    stay aligned with it when all are viewed in the same way.
    """

    result: View
    chains: tuple[OpChain, ...] = ()
    operands: tuple[View, ...] = ()

    @staticmethod
    def to_new(shape: Sequence[int], dtype: DType) -> Epilogue:
        """An epilogue that only stores the results, into a new array."""
        return Epilogue(View.new(shape, dtype))

    @property
    def shape(self) -> tuple[int, ...]:
        return self.result.shape

    def preceded_by(self, op: Op, dtype: DType, *operands: View) -> Epilogue:
        """This epilogue with `op(head, *operands)`, which gives `dtype`, done first."""
        return self.preceded_by_chain(OpChain.of(op, dtype, len(operands)), operands)

    def preceded_by_chain(self, chain: OpChain, operands: Sequence[View]) -> Epilogue:
        stretched = (view.broadcast_to(self.shape) for view in operands)
        return Epilogue(self.result, (chain, *self.chains), (*stretched, *self.operands))

    def viewed(self, function: Callable[[View], View]) -> Epilogue:
        """This epilogue, with `function` applied to the views of its result and operands."""
        return Epilogue(function(self.result), self.chains, tuple(map(function, self.operands)))
