"""The encoder of a linear model."""

from torch import nn

from mlchain.linear import Features


class Identity(nn.Module):
    """Passes dense or sparse features on as they are: the head holds the linear layer."""

    def __init__(self, in_features: int) -> None:
        super().__init__()
        self.out_features = in_features

    def forward(self, x: Features) -> Features:
        return x
