"""A multi-layer perceptron."""

from collections.abc import Sequence
from itertools import pairwise

from torch import nn

from mlchain.errors import InputError, check_count
from mlchain.linear import Linear


class MLP(nn.Sequential):
    """Layers of `hidden` rectified units with dropout, over dense or sparse features.

    >>> import torch
    >>> MLP(in_features=5, hidden=[16, 8])(torch.randn(2, 5).to_sparse()).shape
    torch.Size([2, 8])
    """

    def __init__(
        self, in_features: int, hidden: int | Sequence[int] = 256, dropout: float = 0.3
    ) -> None:
        widths = [in_features, *(hidden if isinstance(hidden, list | tuple) else [hidden])]
        if not 0 <= dropout < 1:
            raise InputError(f"dropout must be at least 0 and below 1, not {dropout}.")
        layers: list[nn.Module] = []
        for inputs, outputs in pairwise(widths):
            check_count("hidden", outputs, most=2**16)
            layers += [Linear(inputs, outputs), nn.ReLU(), nn.Dropout(dropout)]
        super().__init__(*layers)
        self.out_features = widths[-1]
