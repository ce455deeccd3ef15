"""A user's own network as the encoder."""

import copy

import torch
from torch import Tensor, nn

from mlchain.errors import InputError
from mlchain.linear import Features, dense


class Custom(nn.Module):
    """Trains a copy of `module`, which maps dense `[B, in_features]` rows to `[B, any]`."""

    def __init__(self, in_features: int, module: nn.Module) -> None:
        super().__init__()
        self.module = copy.deepcopy(module).cpu().eval()
        try:
            with torch.no_grad():
                _, self.out_features = self.module(torch.zeros(2, in_features)).shape
        except (RuntimeError, ValueError, AttributeError) as error:
            raise InputError(
                f"The encoder must map a [rows, {in_features}] tensor to a 2D tensor ({error})."
            ) from error

    def forward(self, x: Features) -> Tensor:
        return self.module(dense(x))
