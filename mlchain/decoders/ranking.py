"""Scores that order the labels."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mlchain.decoders.base import SamplingDecoder
from mlchain.distributions import Probabilistic
from mlchain.losses.task import RankWeight, per_pair


@dataclass(frozen=True)
class Ranking(SamplingDecoder):
    """Scores `[B, L]` in the order of E[y_i * w(y)]: best for rank loss with that weight.

    `weight(positives, negatives)` is as in `losses.Rank`. Only a row's order has meaning.
    Dembczynski, Kotlowski and Huellermeier, ICML 2012.
    """

    name = "ranking"
    needs = "rank_scores"
    gives = "scores"
    weight: RankWeight = per_pair

    def decode(self, dist: Probabilistic) -> Tensor:
        sizes = torch.arange(1, dist.num_labels + 1, device=dist.device, dtype=dist.dtype)
        weights = torch.as_tensor(self.weight(sizes, dist.num_labels - sizes)).to(sizes)
        return dist.beliefs().rank_scores(weights.expand_as(sizes), self.sampling)
