"""The backend with no overrides."""

from ..framework import Backend


class PortableBackend(Backend):
    """The op definitions alone, on the arrays' own namespace: torch, array-api-strict, others."""
