"""Targets that are real numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

import mlchain
from mlchain.data.table import Table
from mlchain.data.targets import check_observed, real
from mlchain.tasks.base import Task

if TYPE_CHECKING:
    from torchmetrics import Metric


@dataclass(frozen=True)
class Reals(Task):
    """The model sees each target less its training `mean`, over its `deviation`.

    A constant target has deviation 0, and comes back as that constant.
    """

    name = "reals"
    mean: Sequence[float]
    deviation: Sequence[float]

    @classmethod
    def fit(cls, targets: Table) -> Self:
        y = real(targets)
        check_observed(targets, y)
        low, high = np.nanmin(y, 0), np.nanmax(y, 0)
        span = np.where(high > low, high - low, 1)
        shares = (y - low) / span  # exact for a constant, and safe to square
        mean, deviation = low + span * np.nanmean(shares, 0), span * np.nanstd(shares, 0)
        return cls(mean.tolist(), deviation.tolist())

    def encode(self, targets: Table) -> Tensor:
        scale = np.where(self.deviation, self.deviation, 1)
        return torch.from_numpy((real(targets) - self.mean) / scale).float()

    def measured(self, values: Tensor) -> Tensor:
        values = values.cpu().double()
        return values.new_tensor(self.mean) + values * values.new_tensor(self.deviation)

    def truth(self, targets: Table) -> Tensor:
        return torch.from_numpy(real(targets))

    def present(self, prediction: Tensor) -> np.ndarray:
        return self.measured(prediction).numpy()

    def keep_given(self, prediction: np.ndarray, given: Table) -> np.ndarray:
        known = real(given)[:, None] if prediction.ndim == 3 else real(given)
        return np.where(np.isnan(known), prediction, known)

    def metrics(self, gives: str) -> "dict[str, Metric]":
        return mlchain.metrics.regression_metrics(self.mean)

    def likelihood_metrics(self, dist: Any) -> "dict[str, Metric]":
        return mlchain.metrics.density_metrics() if hasattr(dist, "quantiles") else {}
