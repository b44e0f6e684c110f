"""Passes take a graph and return a new one that means the same."""

from .affine import FoldAffine
from .folding import FoldConstants
from .fusion import Fuse
from .layout import ChannelsLast
from .pipeline import Pipeline, default_pipeline
from .qdq import QdqToIntegers
from .recognition import Recognize
from .simplify import EliminateCommonSubexpressions, EliminateDeadNodes, Simplify

__all__ = [
    "ChannelsLast",
    "EliminateCommonSubexpressions",
    "EliminateDeadNodes",
    "FoldAffine",
    "FoldConstants",
    "Fuse",
    "Pipeline",
    "QdqToIntegers",
    "Recognize",
    "Simplify",
    "default_pipeline",
]
