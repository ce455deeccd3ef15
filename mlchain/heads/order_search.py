"""A local search for a chain's order."""

import torch
from torch import Tensor

from mlchain.heads.cross_fit import cross_fit, label_losses, minimise
from mlchain.linear import Features

_FOLDS = 3
_MAX_ROUNDS = 32
_WORTHWHILE = 0.5  # in log-likelihood over all rows


@torch.no_grad()
def search_order(x: Features, y: Tensor) -> list[int]:
    """Swap neighbours in the chain for as long as that raises its likelihood.

    A swap changes only the terms of its two labels, so one fit judges every second pair. Each
    label's out-of-fold logit stands in for the features, which keeps that fit small.
    """
    count = y.shape[1]
    logits = cross_fit(x, y, _FOLDS).held_out
    inputs = torch.cat([logits, y.where(~y.isnan(), logits.sigmoid())], 1)
    inputs -= inputs.mean(0)
    weight = y.new_zeros(2 * count, count, requires_grad=True)
    bias = y.new_zeros(count, requires_grad=True)

    def terms(order: Tensor) -> Tensor:
        place = order.argsort()
        earlier = place[:, None] < place
        mask = torch.cat([torch.ones_like(earlier), earlier])

        def losses() -> Tensor:
            return label_losses(logits + inputs @ (weight * mask) + bias, y)

        minimise(losses, [weight], bias, 1.0)
        return losses() + (weight * mask).square().sum(0) / 2

    order = torch.arange(count, device=y.device)
    current, idle = terms(order), 0
    for turn in range(_MAX_ROUNDS):
        left = torch.arange(count - 1, device=y.device)[turn % 2 :: 2]
        pairs = torch.stack([left, left + 1], 1)
        swapped = order.index_put((pairs,), order[pairs.flip(1)])
        tried = terms(swapped)
        better = pairs[(current - tried)[order[pairs]].sum(1) > _WORTHWHILE]
        current[order[better]] = tried[order[better]]
        order[better] = swapped[better]
        idle = 0 if len(better) else idle + 1
        if idle == 2:
            break
    return order.tolist()
