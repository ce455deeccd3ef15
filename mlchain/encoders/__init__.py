"""Modules that turn features into the input of a head. Each has `out_features`."""

from mlchain.encoders.custom import Custom
from mlchain.encoders.identity import Identity
from mlchain.encoders.kernel import Kernel
from mlchain.encoders.mlp import MLP
from mlchain.encoders.transformer import Transformer

__all__ = [
    "MLP",
    "Custom",
    "Identity",
    "Kernel",
    "Transformer",
]
