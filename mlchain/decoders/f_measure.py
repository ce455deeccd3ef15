"""The label set with the highest expected F-measure."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mlchain.decoders.base import SamplingDecoder
from mlchain.decoders.independent_f import best_top_k
from mlchain.decoders.minimum_risk import MinimumRisk
from mlchain.distributions import Factorized, Probabilistic
from mlchain.distributions.constrained import Constrained
from mlchain.distributions.outcomes import SizeMarginals
from mlchain.losses.task import FBeta

_SIZES_AT_ONCE = 8


@dataclass(frozen=True)
class FMeasure(SamplingDecoder):
    """Best for example-wise F-beta, where an empty prediction of an empty set scores 1.

    Any model is decoded from P(y_i = 1, |y| = s) (GFM: Dembczynski et al., NIPS 2011), and
    independent labels from their marginals alone (LFP: Ye et al., ICML 2012).

    `never_empty` adds the knowledge that some label is on. Left at None, a `Predictor` sets it if
    that held in every training row.
    """

    name = "f_measure"
    needs = "size_marginals"
    beta: float = 1.0
    never_empty: bool | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        FBeta(self.beta)

    def decode(self, dist: Probabilistic) -> Tensor:
        if isinstance(dist, Constrained):
            best = self.decode(dist.beliefs())
            if len(rows := (~dist.allows(best)).nonzero()[:, 0]):
                allowed = MinimumRisk(FBeta(self.beta), samples=self.samples, seed=self.seed)
                best[rows] = allowed(dist[rows])
            return best
        knowledge = (self.beta**2, bool(self.never_empty))
        if isinstance(dist, Factorized):
            return dist.by_rows(lambda part: best_top_k(part, *knowledge), 16 * dist.num_labels)
        return dist.by_rows(
            lambda part: _general(part.size_marginals(self.sampling), *knowledge),
            dist.row_cost(self.sampling),
        )


def _general(marginals: SizeMarginals, beta2: float, never_empty: bool = False) -> Tensor:
    """A set of k labels scores the sum of their gains, so each k's best is a top k."""
    positive, best = marginals.positive, marginals.empty - 2 * never_empty
    rows, count, largest = positive.shape
    places = torch.arange(count, device=best.device)
    true_sizes = places[:largest].to(best.dtype) + 1
    best_gains, best_size = best.new_zeros(rows, count), places.new_zeros(rows)
    for sizes in (places + 1).split(_SIZES_AT_ONCE):
        gains = ((1 + beta2) / (beta2 * true_sizes + sizes[:, None])) @ positive.mT
        top = gains.topk(int(sizes[-1])).values
        expected, choice = (top * (places[: top.shape[-1]] < sizes[:, None])).sum(-1).max(-1)
        better = expected > best
        best, best_size = expected.maximum(best), sizes[choice].where(better, best_size)
        chosen = gains.take_along_dim(choice[:, None, None], 1)[:, 0]
        best_gains = chosen.where(better[:, None], best_gains)
        # Gains fall as k grows, so no larger set can score more than all of these together.
        if (gains[:, -1].sum(-1) <= best).all():
            break
    order = best_gains.argsort(descending=True, stable=True)
    return torch.empty_like(best_gains).scatter_(
        1, order, (places < best_size[:, None]).to(best.dtype)
    )
