"""One batch's P(y | x). Losses and decoders see these objects, never a head."""

from mlchain.distributions.base import Distribution
from mlchain.distributions.chain import Chain
from mlchain.distributions.factorized import Factorized
from mlchain.distributions.joint import Joint
from mlchain.distributions.mixture import Mixture
from mlchain.distributions.outcomes import Sampling
from mlchain.distributions.powerset import Powerset
from mlchain.distributions.probabilistic import Probabilistic
from mlchain.distributions.scores import Scores
from mlchain.distributions.tree import HiddenLayer

__all__ = [
    "Chain",
    "Distribution",
    "Factorized",
    "HiddenLayer",
    "Joint",
    "Mixture",
    "Powerset",
    "Probabilistic",
    "Sampling",
    "Scores",
]
