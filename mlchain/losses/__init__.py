"""Surrogate losses for training, and the task losses that predictions are judged on."""

from mlchain.losses.base import Loss
from mlchain.losses.logistic import Logistic
from mlchain.losses.task import FBeta, Hamming, Jaccard, Rank, SubsetZeroOne, TaskLoss

__all__ = [
    "FBeta",
    "Hamming",
    "Jaccard",
    "Logistic",
    "Loss",
    "Rank",
    "SubsetZeroOne",
    "TaskLoss",
]
