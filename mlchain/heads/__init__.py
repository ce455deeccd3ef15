"""Modules that turn features into a distribution over the targets."""

from mlchain.heads.base import Head
from mlchain.heads.binary_relevance import BinaryRelevance
from mlchain.heads.classifier_chain import ClassifierChain
from mlchain.heads.label_powerset import LabelPowerset
from mlchain.heads.regressor_chain import RegressorChain

__all__ = [
    "BinaryRelevance",
    "ClassifierChain",
    "Head",
    "LabelPowerset",
    "RegressorChain",
]
