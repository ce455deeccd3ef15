"""Surrogate losses for training, and the task losses that predictions are judged on."""

from mlchain.losses.base import Loss
from mlchain.losses.cost_sensitive import CostSensitive
from mlchain.losses.focal import Asymmetric, Focal
from mlchain.losses.logistic import Logistic
from mlchain.losses.ranking import PairwiseRank, UnivariateRank
from mlchain.losses.searn import PredictedLabels, Searn
from mlchain.losses.task import FBeta, Hamming, Jaccard, Rank, SubsetZeroOne, TaskLoss
from mlchain.losses.tournament import Tournament

__all__ = [
    "Asymmetric",
    "CostSensitive",
    "FBeta",
    "Focal",
    "Hamming",
    "Jaccard",
    "Logistic",
    "Loss",
    "PairwiseRank",
    "PredictedLabels",
    "Rank",
    "Searn",
    "SubsetZeroOne",
    "TaskLoss",
    "Tournament",
    "UnivariateRank",
]
