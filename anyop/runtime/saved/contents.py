"""The documents of a saved model, each read when it is first needed."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING, Any

from ...framework.choice import requested
from ...framework.errors import AnyopError, FormatError
from .build import this_build
from .container import Reader
from .values import Decoder

if TYPE_CHECKING:
    from ...codegen.linking import LinkedPlan, MachineCode
    from ...codegen.plan import Plan


class Contents:
    """`backend` and `threads` replace those that the model was compiled with, unless None."""

    def __init__(self, file: Reader, backend: str | None, threads: int | None) -> None:
        self._file = file
        options = self.decoded("options")
        self.backend: str | None = requested(backend or options["backend"])
        self.threads: int | None = threads or options["threads"]
        self._is_of_this_build = "build" in file and file.document("build") == this_build()

    def decoded(self, name: str) -> Any:
        try:
            return Decoder(self._file)(self._file.document(name))
        except AnyopError:
            raise
        except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
            raise FormatError(f"this saved model's {name} is not well formed") from error

    def compiled(self, name: str) -> Any:
        """A document of the compiled part. None if it is missing, or another build wrote it."""
        return self.decoded(name) if self._is_of_this_build and name in self._file else None

    @cached_property
    def source(self) -> dict[str, Any]:
        source: dict[str, Any] = self.decoded("source")
        return source

    @cached_property
    def code(self) -> MachineCode | None:
        """The machine code, if it is what this process would generate. It is then installed."""
        code: MachineCode | None = self.compiled("code")
        return code if code and code.install() else None

    @cached_property
    def link(self) -> Callable[[Plan], LinkedPlan] | None:
        """What links the stored plans, if they serve here."""
        return self.code.linker(self.threads) if self.code else None
