"""The small logistic fits that a head makes before training."""

from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from mlchain.distributions import Factorized
from mlchain.heads.base import prior_logits
from mlchain.lbfgs import ColumnLBFGS
from mlchain.linear import Features, Linear

_PENALTIES = [10 ** (power / 2) for power in range(8, -5, -1)]
_MAX_STEPS = 100
_TOLERANCE = 1e-4
_SURE = 12.0


def label_losses(logits: Tensor, y: Tensor, weight: Tensor | None = None) -> Tensor:
    """Each label's logistic loss `[L]`, summed over the rows where it is observed."""
    terms = -Factorized(logits).label_log_probs(y)
    return terms.sum(0) if weight is None else weight @ terms


def minimise(losses: Callable[[], Tensor], weights: list[Tensor], bias: Tensor, l2: float) -> None:
    """Fit in place. Loss j depends on the last dimension's entry j of each parameter alone."""
    groups: list[dict[str, Any]] = [{"params": weights, "weight_decay": l2}, {"params": [bias]}]
    optimizer = ColumnLBFGS(groups, len(bias), _TOLERANCE)

    def backpropagate() -> Tensor:
        values = losses()
        values.sum().backward()
        return values.detach()

    for _ in range(_MAX_STEPS):
        optimizer.step(backpropagate)
        if optimizer.converged:
            break


class CrossFit(NamedTuple):
    """A layer fitted on all rows, and each row's logits from a fit that did not see that row."""

    weight: Tensor
    bias: Tensor
    held_out: Tensor


@torch.no_grad()
def cross_fit(
    x: Features, y: Tensor, folds: int, weight: Tensor | None = None, offset: Tensor | None = None
) -> CrossFit:
    """Logistic regressions that add to `offset [B, L]`, with the penalty best on held-out rows.

    The fits for all folds and for all rows are the columns of one problem.
    """
    rows, count = y.shape
    fold = (torch.randperm(rows, generator=torch.Generator().manual_seed(0)) % folds).to(y.device)
    is_held_out = fold[:, None] == torch.arange(folds + 1, device=y.device)
    targets = y[:, None].masked_fill(is_held_out[..., None], torch.nan).flatten(1)
    layer = Linear(x.shape[1], targets.shape[1]).to(y.device)
    start = prior_logits(targets)
    layer.make_constant(start if offset is None else torch.zeros_like(start))
    offsets = 0 if offset is None else offset.repeat(1, folds + 1)

    def losses() -> Tensor:
        return label_losses(layer(x) + offsets, targets, weight)

    fits = []
    for l2 in _PENALTIES:
        minimise(losses, [layer.weight], layer.bias, l2)
        held_out = (layer(x) + offsets).view(rows, folds + 1, count)[is_held_out]
        fit = CrossFit(layer.weight[:, -count:].clone(), layer.bias[-count:].clone(), held_out)
        # A label with one value in a fold has an ever growing logit there, whatever the penalty.
        bounded = held_out.clamp(-_SURE, _SURE)
        fits.append((float(label_losses(bounded, y, weight).sum()), fit))
        if len(fits) > 2 and fits[-1][0] > fits[-2][0] > fits[-3][0]:
            break
    return min(fits, key=lambda scored: scored[0])[1]
