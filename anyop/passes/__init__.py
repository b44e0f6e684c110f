"""Passes take a graph and return a new one that means the same."""

from .affine import FoldAffine
from .bias import JoinBias
from .casts import MixedPrecision, PropagateCasts, Strategy
from .composites import ExpandComposites
from .folding import FoldConstants
from .fusion import Fuse
from .layout import ChannelsLast, SinkTransposes
from .padding import FoldPads
from .pipeline import Pipeline, default_pipeline
from .qdq import QdqToIntegers
from .recognition import Recognize
from .redundancy import RemoveRedundancy
from .report import Report
from .simplify import Simplify
from .subexpressions import EliminateCommonSubexpressions

__all__ = [
    "ChannelsLast",
    "EliminateCommonSubexpressions",
    "ExpandComposites",
    "FoldAffine",
    "FoldConstants",
    "FoldPads",
    "Fuse",
    "JoinBias",
    "MixedPrecision",
    "Pipeline",
    "PropagateCasts",
    "QdqToIntegers",
    "Recognize",
    "RemoveRedundancy",
    "Report",
    "Simplify",
    "SinkTransposes",
    "Strategy",
    "default_pipeline",
]
