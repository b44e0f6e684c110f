"""The conformance suite: cases for every op, their oracles, and the means to judge a backend.

What is public is what it takes to put something new under test. See docs/conformance.md.
"""

from .adapters import Adapter
from .subjects import Subject

__all__ = ["Adapter", "Subject"]
