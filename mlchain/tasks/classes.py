"""Targets that each take one of several classes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import torch
from torch import Tensor

import mlchain
from mlchain.data.table import Table
from mlchain.data.targets import check_observed, classes, is_whole
from mlchain.errors import InputError
from mlchain.tasks.base import Task

if TYPE_CHECKING:
    from torchmetrics import Metric


@dataclass(frozen=True)
class Classes(Task):
    """`names` holds each target's classes that training saw.

    Predictions are integers if every class is one, and strings otherwise.
    """

    name = "classes"
    names: Sequence[Sequence[str]]

    @classmethod
    def fit(cls, targets: Table) -> Self:
        codes, declared = classes(targets)
        check_observed(targets, codes)
        names = []
        for column, words, own in zip(targets.columns, declared, codes.T, strict=True):
            used = np.unique(own[~np.isnan(own)].astype(int))
            if column.kind == "number" and not all(map(is_whole, words)):
                raise InputError(
                    f"{targets.source}: the target {column.name!r} holds fractions, not classes. "
                    "Use model=regressor_chain."
                )
            names.append([words[code] for code in used])
        return cls(names)

    def encode(self, targets: Table) -> Tensor:
        return torch.from_numpy(classes(targets, like=self.names)[0])

    def present(self, prediction: Tensor) -> np.ndarray:
        words = [word for some in self.names for word in some]
        values = np.array([*map(int, words)] if all(map(is_whole, words)) else words)
        starts = np.cumsum([0, *map(len, self.names[:-1])])
        return values[prediction.long().cpu().numpy() + starts]

    def probability_columns(self, names: list[str], marginals: np.ndarray) -> dict[str, np.ndarray]:
        return {
            f"{name}={word}": marginals[:, target, code]
            for target, name in enumerate(names)
            for code, word in enumerate(self.names[target])
        }

    def metrics(self, gives: str) -> "dict[str, Metric]":
        return mlchain.metrics.class_metrics()

    def likelihood_metrics(self, dist: Any) -> "dict[str, Metric]":
        return {"log_loss": mlchain.metrics.LogLoss()}
