"""Label probabilities that follow a hierarchy."""

import torch
from torch import Tensor

from mlchain.distributions.factorized import Factorized
from mlchain.errors import InputError


class Nested(Factorized):
    """Independent labels, of which `pairs[0]` are at least as likely as `pairs[1]` below them.

    `pairs [2, P]` joins each label to all its ancestors. A logit rises as far as that takes.

    >>> Nested(torch.tensor([[-1.0, 2.0]]), torch.tensor([[0], [1]])).logits
    tensor([[2., 2.]])
    """

    def __init__(self, logits: Tensor, pairs: Tensor) -> None:
        self.pairs = pairs
        super().__init__(_spread(logits, *pairs))

    def condition(self, y: Tensor) -> Factorized:
        """A label that is on turns on those above it, and one that is off turns off those below."""
        y, (above, below) = self.as_targets(y), self.pairs
        on = _spread(y.nan_to_num(0), above, below) > 0
        off = _spread(1 - y.nan_to_num(1), below, above) > 0
        if len(rows := (on & off).any(1).nonzero()):
            raise InputError(
                f"Row {int(rows[0])} gives a label as 1 and one above it in model.hierarchy as 0."
            )
        return super().condition(torch.where(on | off, on.to(y.dtype), y))


def _spread(values: Tensor, into: Tensor, source: Tensor) -> Tensor:
    """`values [B, L]`, with each column in `into` raised to its `source`."""
    return values.scatter_reduce(1, into.expand(len(values), -1), values[:, source], "amax")
