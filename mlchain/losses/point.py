"""Losses on point predictions of real targets. A model trained by one gives no density."""

from typing import Any, Literal

from torch import Tensor

from mlchain.distributions.continuous import as_levels
from mlchain.losses.base import Loss
from mlchain.tracing import has_gaps


class _PointLoss(Loss):
    """A sum over the observed targets. Over many rows its corners are too fine to stop L-BFGS."""

    needs = "mean"
    calibrated = False

    def errors(self, dist: Any, y: Tensor, teacher_forced: bool = False) -> Tensor:
        """Truth less prediction, with 0 for a gap."""
        y, points = dist.as_targets(y), dist.scorer()
        prediction = points.fitted(y) if teacher_forced else points.mean()
        return (y - prediction).where(~y.isnan(), 0)


class Squared(_PointLoss):
    """Half the squared error, so that l2 is ridge's alpha. Links see the true earlier targets.

    >>> import torch
    >>> from mlchain.distributions import Points
    >>> Squared()(Points(torch.zeros(1, 2)), torch.tensor([[3.0, torch.nan]]))
    tensor(4.5000)
    """

    def per_row(self, dist: Any, y: Tensor) -> Tensor:
        return self.errors(dist, y, teacher_forced=True).square().sum(-1) / 2

    def per_label(self, dist: Any, y: Tensor) -> Tensor | None:
        if dist.links is not None and has_gaps(y):
            return None
        return self.errors(dist, y, teacher_forced=True).square() / 2


class Absolute(_PointLoss):
    """The absolute error, which the median minimises."""

    def per_row(self, dist: Any, y: Tensor) -> Tensor:
        return self.errors(dist, y).abs().sum(-1)


class Pinball(_PointLoss):
    """max(level * error, (level - 1) * error), which the quantile at `level` minimises."""

    def __init__(
        self, level: float = 0.9, reduction: Literal["mean", "sum", "none"] = "mean"
    ) -> None:
        super().__init__(reduction)
        (self.level,) = as_levels([level])

    def per_row(self, dist: Any, y: Tensor) -> Tensor:
        errors = self.errors(dist, y)
        return (errors * self.level).maximum(errors * (self.level - 1)).sum(-1)
