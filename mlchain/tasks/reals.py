"""Targets that are real numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

import mlchain
from mlchain.data.table import Table
from mlchain.data.targets import real
from mlchain.errors import InputError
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
        for position in np.flatnonzero(np.isnan(y).all(0)):
            raise InputError(
                f"{targets.source}: the target {targets.names[position]!r} has no observed value "
                "to learn from. Leave it out."
            )
        low, high = np.nanmin(y, 0), np.nanmax(y, 0)
        span = np.where(high > low, high - low, 1)
        shares = (y - low) / span  # exact for a constant, and safe to square
        mean, deviation = low + span * np.nanmean(shares, 0), span * np.nanstd(shares, 0)
        return cls(mean.tolist(), deviation.tolist())

    def _standardised(self, y: np.ndarray) -> np.ndarray:
        return (y - self.mean) / np.where(self.deviation, self.deviation, 1)

    def encode(self, targets: Table) -> Tensor:
        return torch.from_numpy(self._standardised(real(targets))).float()

    def measured(self, values: Tensor) -> Tensor:
        values = values.cpu().double()
        return values.new_tensor(self.mean) + values * values.new_tensor(self.deviation)

    def truth(self, targets: Table) -> Tensor:
        return torch.from_numpy(real(targets))

    def present(self, prediction: Tensor) -> np.ndarray:
        return self.measured(prediction).numpy()

    def metrics(self, gives: str) -> "dict[str, Metric]":
        return mlchain.metrics.regression_metrics(self.mean)

    def likelihood_metrics(self, dist: Any) -> "dict[str, Metric]":
        return mlchain.metrics.density_metrics() if hasattr(dist, "quantiles") else {}
