"""How well a distribution over real targets describes the truth."""

from typing import Any

import torch
from torch import Tensor
from torchmetrics import Metric

from mlchain.distributions import Continuous
from mlchain.distributions.outcomes import DEFAULT_SAMPLING
from mlchain.metrics.likelihood import LogLoss
from mlchain.metrics.row_mean import RowMean


class EnergyScore(RowMean):
    """E|Y - y| - E|Y - Y'| / 2 over a row's observed targets, for independent draws Y and Y'.

    `preds` is a distribution, or draws `[B, S, L]` from one. The truth's own distribution scores
    lowest (Gneiting and Raftery, JASA 2007).

    >>> EnergyScore()(torch.zeros(1, 4, 2), torch.tensor([[3.0, 4.0]])).item()
    5.0
    """

    higher_is_better = False

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)

    def update(self, preds: Continuous | Tensor, target: Tensor) -> None:
        if isinstance(preds, Tensor):
            scores = energy_scores(preds, target)
        else:
            cost = preds.row_cost(DEFAULT_SAMPLING.count)
            scores = preds.by_rows(lambda d, y: energy_scores(d.particles(), y), cost, target)
        self.add(scores, ~target.isnan().all(-1))


def energy_scores(draws: Tensor, y: Tensor) -> Tensor:
    errors = (draws - y[:, None]).masked_fill(y.isnan()[:, None], 0)
    # Quasi-random neighbours repel each other, so pair the draws at random.
    order = torch.randperm(draws.shape[1], generator=torch.Generator().manual_seed(0))
    errors = errors[:, order].contiguous()
    spread = (errors - errors.roll(1, 1)).norm(dim=-1).mean(1)
    return errors.norm(dim=-1).mean(1) - spread / 2


class Coverage(RowMean):
    """The share of observed cells inside the distribution's central intervals of mass `level`."""

    def __init__(self, level: float = 0.9, **kwargs: Any) -> None:
        super().__init__(level, **kwargs)
        self.level = level

    def update(self, preds: Continuous, target: Tensor) -> None:
        low, high = preds.quantiles([(1 - self.level) / 2, (1 + self.level) / 2]).unbind(1)
        self.add(((low <= target) & (target <= high)).float(), ~target.isnan())


def density_metrics() -> dict[str, Metric]:
    """Fresh metrics for a distribution over real targets."""
    return {"energy_score": EnergyScore(), "coverage_90": Coverage(), "log_loss": LogLoss()}
