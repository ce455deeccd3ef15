"""The label set with the highest expected F-measure."""

from dataclasses import dataclass
from functools import lru_cache

import torch
from numpy.polynomial.legendre import leggauss
from torch import Tensor

from mlchain.decoders.base import SamplingDecoder
from mlchain.distributions import Factorized, Probabilistic
from mlchain.distributions.outcomes import SizeMarginals
from mlchain.losses.task import FBeta

_SIZES_AT_ONCE = 8


@dataclass(frozen=True)
class FMeasure(SamplingDecoder):
    """Best for example-wise F-beta, where an empty prediction of an empty set scores 1.

    Any model is decoded from P(y_i = 1, |y| = s) (GFM: Dembczynski et al., NIPS 2011), and
    independent labels from their marginals alone (LFP: Ye et al., ICML 2012).
    """

    name = "f_measure"
    needs = "size_marginals"
    beta: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        FBeta(self.beta)

    def decode(self, dist: Probabilistic) -> Tensor:
        if isinstance(dist, Factorized):
            t, weights = _quadrature(dist.num_labels, self.beta**2)
            return dist.by_rows(
                lambda part: _independent(part, self.beta**2, t, weights),
                dist.num_labels * len(t),
            )
        return dist.by_rows(
            lambda part: _general(part.size_marginals(self.sampling), self.beta**2),
            dist.row_cost(self.sampling),
        )


def _general(marginals: SizeMarginals, beta2: float) -> Tensor:
    """A set of k labels scores the sum of their gains, so each k's best is a top k."""
    positive, best = marginals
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
    return _first(best_gains.argsort(descending=True, stable=True), best_size, best.dtype)


def _independent(dist: Factorized, beta2: float, t: Tensor, weights: Tensor) -> Tensor:
    """The best set is a top k. As 1 / x is the integral of t^(x - 1) over [0, 1], the expected F
    of every k follows from one cumulative sum under that integral."""
    logits, order = dist.logits.sort(descending=True, stable=True)
    p, q = logits.sigmoid()[..., None], logits.neg().sigmoid()[..., None]
    factors = torch.addcmul(q, p, (t**beta2).to(p).clamp(min=1e-30))
    hits = (p / factors).cumsum_(1).mul_(weights.to(p))
    expected = (hits @ factors.prod(1)[..., None])[..., 0]
    empty = q.prod(1) - 2 * dist.never_empty
    return _first(order, torch.cat([empty, expected], 1).argmax(1), logits.dtype)


@lru_cache(maxsize=8)
def _quadrature(num_labels: int, beta2: float) -> tuple[Tensor, Tensor]:
    """Nodes `[n]`, and for each k weights `[L, n]` that include (1 + beta^2) t^(k + beta^2 - 1)."""
    # Substituting t = u^3 smooths fractional powers at 0.
    power = 1 if beta2 == int(beta2) else 3
    degree = power * (1 + beta2) * num_labels
    nodes, weights = map(torch.from_numpy, leggauss(min(int(2 * degree**0.5) + 6, 1024)))
    u = (nodes + 1) / 2
    exponents = power * (torch.arange(1, num_labels + 1, dtype=u.dtype)[:, None] + beta2) - 1
    return u**power, (1 + beta2) * power * weights / 2 * u**exponents


def _first(order: Tensor, sizes: Tensor, dtype: torch.dtype) -> Tensor:
    """The 0/1 rows that hold the first `sizes` columns of `order`."""
    inside = (torch.arange(order.shape[1], device=order.device) < sizes[:, None]).to(dtype)
    return torch.empty_like(inside).scatter_(1, order, inside)
