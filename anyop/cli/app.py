"""The list of commands, and the one place where an error becomes a message."""

from __future__ import annotations

import sys

import typer

from ..framework.errors import AnyopError
from .backends import backends
from .bench import bench
from .compile import compile
from .conform import conform
from .demo import demo
from .diff import diff
from .inspect import inspect
from .optimize import optimize
from .run import run
from .terminal import complain

app = typer.Typer(
    help="Run neural-network models on any array library.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["--help", "-h"]},
)
for _command in (demo, run, bench, inspect, optimize, compile, diff, conform, backends):
    app.command()(_command)


def main() -> None:
    try:
        app()
    except AnyopError as error:
        complain("\n".join([f"{type(error).__name__}: {error}", *getattr(error, "__notes__", ())]))
        sys.exit(1)
    except MemoryError as error:
        complain(f"There is not enough memory. {error}")
        sys.exit(1)
