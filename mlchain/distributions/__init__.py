"""One batch's P(y | x). Losses and decoders see these objects, never a head."""

from mlchain.distributions.base import Distribution
from mlchain.distributions.bernoulli_mixture import BernoulliMixture
from mlchain.distributions.calibration import Calibration
from mlchain.distributions.categorical import Categorical
from mlchain.distributions.chain import Chain
from mlchain.distributions.continuous import Continuous
from mlchain.distributions.density_chain import DensityChain
from mlchain.distributions.density_mixture import DensityMixture
from mlchain.distributions.factorized import Factorized
from mlchain.distributions.gaussian import Gaussian
from mlchain.distributions.graph import Graph
from mlchain.distributions.joint import Joint
from mlchain.distributions.markov import MarkovChain
from mlchain.distributions.mixture import Mixture
from mlchain.distributions.outcomes import Sampling
from mlchain.distributions.pairwise import Pairwise
from mlchain.distributions.pairwise_scores import PairwiseScores
from mlchain.distributions.points import Points
from mlchain.distributions.policy import LevelPolicy, NodePolicy
from mlchain.distributions.powerset import Powerset
from mlchain.distributions.probabilistic import Probabilistic
from mlchain.distributions.prototypes import Prototypes
from mlchain.distributions.rarely_empty import RarelyEmpty
from mlchain.distributions.rules import Rules
from mlchain.distributions.scores import Scores
from mlchain.distributions.set_scores import SetScores
from mlchain.distributions.sized_labels import SizedLabels
from mlchain.distributions.tree import HiddenLayer

__all__ = [
    "BernoulliMixture",
    "Calibration",
    "Categorical",
    "Chain",
    "Continuous",
    "DensityChain",
    "DensityMixture",
    "Distribution",
    "Factorized",
    "Gaussian",
    "Graph",
    "HiddenLayer",
    "Joint",
    "LevelPolicy",
    "MarkovChain",
    "Mixture",
    "NodePolicy",
    "Pairwise",
    "PairwiseScores",
    "Points",
    "Powerset",
    "Probabilistic",
    "Prototypes",
    "RarelyEmpty",
    "Rules",
    "Sampling",
    "Scores",
    "SetScores",
    "SizedLabels",
]
