"""How much probability a model gives to the truth."""

from typing import Any, Protocol

import torch
from torch import Tensor

from mlchain.errors import InputError
from mlchain.metrics.checks import check_labels, check_shapes
from mlchain.metrics.row_mean import RowMean


class Likelihood(Protocol):
    def log_prob(self, y: Tensor, /) -> Tensor: ...


class LogLoss(RowMean):
    """The mean of -log P(a row's observed labels), in nats.

    `preds` is a distribution whose `log_prob(target)` is [B], or probabilities [B, L] of
    independent labels. Nothing is clipped: probability 0 for the truth gives infinity.

    >>> round(LogLoss()(torch.tensor([[0.5, 0.5]]), torch.tensor([[1, 0]])).item(), 3)
    1.386
    """

    higher_is_better = False

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def update(self, preds: Tensor | Likelihood, target: Tensor) -> None:
        observed = ~target.isnan()
        if isinstance(preds, Tensor):
            check_shapes(preds, target)
            check_labels(target)
            if (wrong := ~((preds >= 0) & (preds <= 1))).any():
                raise InputError(
                    f"Log loss takes probabilities from 0 to 1, not {preds[wrong][0]:g}. "
                    "Apply a sigmoid to logits first."
                )
            p = preds.double()
            log_prob = torch.where(target == 1, p.log(), (-p).log1p()).where(observed, 0).sum(-1)
        else:
            log_prob = preds.log_prob(target if target.is_floating_point() else target.float())
            if target.ndim != 2 or log_prob.shape != target.shape[:1]:
                raise InputError(
                    "log_prob must give one value for each row of [rows, labels] targets, "
                    f"not {list(log_prob.shape)} for {list(target.shape)}."
                )
        self.add(-log_prob, observed.any(-1))
