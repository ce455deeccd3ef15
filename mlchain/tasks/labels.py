"""Targets that are 0 or 1."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

import mlchain
from mlchain.data.sparse_labels import is_labelled, sparse_binary
from mlchain.data.table import Matrix, Table
from mlchain.data.targets import binary
from mlchain.tasks.base import Task

if TYPE_CHECKING:
    from torchmetrics import Metric


@dataclass(frozen=True)
class Labels(Task):
    name = "labels"
    never_empty: bool = False

    @classmethod
    def fit(cls, targets: Table) -> Self:
        y = sparse_binary(targets)
        return cls(bool(((y == 1).sum(1) > 0)[is_labelled(y)].all()))

    def encode(self, targets: Table) -> Tensor:
        return torch.from_numpy(binary(targets))

    def compact(self, targets: Table) -> Matrix:
        return sparse_binary(targets)

    def present(self, prediction: Tensor) -> np.ndarray:
        return prediction.to(torch.int32).cpu().numpy()

    def keep_given(self, prediction: np.ndarray, given: Table) -> np.ndarray:
        known = binary(given)[:, None] if prediction.ndim == 3 else binary(given)
        return np.where(np.isnan(known), prediction, known).astype(prediction.dtype)

    def metrics(self, gives: str) -> "dict[str, Metric]":
        sets = mlchain.metrics.set_metrics() if gives == "targets" else {}
        return sets | mlchain.metrics.score_metrics()

    def likelihood_metrics(self, dist: Any) -> "dict[str, Metric]":
        return {"log_loss": mlchain.metrics.LogLoss()} if hasattr(dist, "log_prob") else {}
