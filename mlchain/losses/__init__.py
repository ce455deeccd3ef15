"""Surrogate losses for training, and the task losses that predictions are judged on."""

from mlchain.losses.base import Loss
from mlchain.losses.candidates import CandidateSet
from mlchain.losses.cost_sensitive import CostSensitive
from mlchain.losses.focal import Asymmetric, Focal
from mlchain.losses.logistic import Logistic
from mlchain.losses.noisy import NoisyLogistic
from mlchain.losses.point import Absolute, Pinball, Squared
from mlchain.losses.pseudo_likelihood import PseudoLikelihood
from mlchain.losses.ranking import PairwiseRank, UnivariateRank
from mlchain.losses.searn import PredictedLabels, Searn
from mlchain.losses.softmax_margin import SoftmaxMargin
from mlchain.losses.structured_hinge import StructuredHinge
from mlchain.losses.task import FBeta, Hamming, Jaccard, Rank, SubsetZeroOne, TaskLoss
from mlchain.losses.tournament import Tournament

__all__ = [
    "Absolute",
    "Asymmetric",
    "CandidateSet",
    "CostSensitive",
    "FBeta",
    "Focal",
    "Hamming",
    "Jaccard",
    "Logistic",
    "Loss",
    "NoisyLogistic",
    "PairwiseRank",
    "Pinball",
    "PredictedLabels",
    "PseudoLikelihood",
    "Rank",
    "Searn",
    "SoftmaxMargin",
    "Squared",
    "StructuredHinge",
    "SubsetZeroOne",
    "TaskLoss",
    "Tournament",
    "UnivariateRank",
]
