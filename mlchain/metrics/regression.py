"""Errors on real targets: found for each target from its observed cells, then averaged."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from mlchain.errors import InputError
from mlchain.metrics.checks import check_shapes


class _PerTarget(Metric):
    """Keeps each batch's float64 sums and moments, which merge exactly at any offset."""

    is_differentiable = False
    full_state_update = False
    higher_is_better: bool | None = False
    batches: list[Tensor]

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.add_state("batches", [], dist_reduce_fx="cat")

    def update(self, preds: Tensor, target: Tensor) -> None:
        check_shapes(preds, target)
        y, seen = target.double(), ~target.isnan()
        errors = (preds.detach().double() - y).where(seen, 0)
        if not errors.isfinite().all():
            raise InputError("Predictions and observed targets must be finite.")
        mean = y.nanmean(0).nan_to_num(0)
        mean = mean + (y - mean).nanmean(0).nan_to_num(0)  # now exact for a constant target
        sums = [seen.sum(0), errors.abs().sum(0), errors.square().sum(0)]
        self.batches.append(torch.stack([*sums, mean, (y - mean).square().nansum(0)])[None])

    def per_target(self) -> Tensor:
        """`[L]`, with NaN for a target on which the metric is undefined."""
        batches = self.batches if isinstance(self.batches, Tensor) else torch.cat(self.batches)
        counts, absolute, squared, means, scatter = batches.unbind(1)
        count = counts.sum(0)
        anchor = means.gather(0, counts.argmax(0, keepdim=True))[0]
        mean = anchor + (counts * (means - anchor)).sum(0) / count
        variance = (scatter + counts * (means - mean).square()).sum(0) / count
        return self._value(absolute.sum(0) / count, squared.sum(0) / count, mean, variance)

    def _value(self, absolute: Tensor, squared: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        raise NotImplementedError

    def compute(self) -> Tensor:
        return self.per_target().nanmean() if len(self.batches) else torch.tensor(torch.nan)


class MAE(_PerTarget):
    """The mean absolute error.

    >>> MAE()(torch.tensor([[2.0, 9.0], [3.0, 6.0]]), torch.tensor([[1, torch.nan], [3, 4]])).item()
    1.25
    """

    def _value(self, absolute: Tensor, squared: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        return absolute


class RMSE(_PerTarget):
    """The root mean squared error."""

    def _value(self, absolute: Tensor, squared: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        return squared.sqrt()


class R2(_PerTarget):
    """1 - mean squared error / variance. A constant target is left out."""

    higher_is_better = True

    def _value(self, absolute: Tensor, squared: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        return (1 - squared / variance).where(variance > 0, torch.nan)


class ARRMSE(_PerTarget):
    """RMSE over the RMSE of always predicting `training_mean [L]`, where that is not 0."""

    def __init__(self, training_mean: Sequence[float] | Tensor, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.training_mean = torch.as_tensor(training_mean, dtype=torch.float64)

    def _value(self, absolute: Tensor, squared: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
        baseline = variance + (mean - self.training_mean.to(mean.device)).square()
        return (squared / baseline).sqrt().where(baseline > 0, torch.nan)


def regression_metrics(training_mean: Sequence[float] | Tensor) -> dict[str, Metric]:
    """Fresh metrics for real predictions."""
    return {"arrmse": ARRMSE(training_mean), "rmse": RMSE(), "mae": MAE(), "r2": R2()}
