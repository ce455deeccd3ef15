"""From a distribution to the best prediction for a loss."""

from mlchain.decoders.base import Decoder
from mlchain.decoders.f_measure import FMeasure
from mlchain.decoders.minimum_risk import MinimumRisk
from mlchain.decoders.modes import Argmax, JointMode, MarginalMode
from mlchain.decoders.prefix_search import Beam, EpsilonSearch, Greedy
from mlchain.decoders.ranking import Ranking

__all__ = [
    "Argmax",
    "Beam",
    "Decoder",
    "EpsilonSearch",
    "FMeasure",
    "Greedy",
    "JointMode",
    "MarginalMode",
    "MinimumRisk",
    "Ranking",
]
