"""The exact F-measure maximiser of independent labels.

The best set is a top k. As 1 / x is the integral of t^(x - 1) over [0, 1], the expected F of every
k follows from one cumulative sum under that integral.
"""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from mlchain.distributions import Factorized
from mlchain.fast_ops import running_sum_, sort_rows_

_FIRST_LOOK = 8
_SMALL, _SERIES_TERMS = 0.03, 4


def best_top_k(dist: Factorized, beta2: float, never_empty: bool) -> Tensor:
    logits = dist.logits
    if not len(logits):
        return torch.zeros_like(logits)
    rising = sort_rows_(logits.neg().contiguous())
    size = _best_size(rising, beta2, never_empty)[:, None]
    lowest = -rising.gather(1, (size - 1).clamp(min=0)).where(size > 0, torch.nan)
    chosen = torch.ge(logits, lowest, out=rising)
    if len(tied := (chosen.sum(1) > size[:, 0]).nonzero()[:, 0]):
        ranks = logits[tied].argsort(descending=True, stable=True).argsort()
        chosen[tied] = (ranks < size[tied]).to(chosen.dtype)
    return chosen


def _best_size(negated_logits: Tensor, beta2: float, never_empty: bool) -> Tensor:
    """The best k for each sorted row. Rows go last in the tensors made here."""
    p = negated_logits.neg().sigmoid_()
    mean, head = p.sum(1), p[:, :_FIRST_LOOK].T.contiguous()
    # A label no likelier than F / (1 + beta^2), for an F that is reached without it, cannot help.
    # Jensen's inequality gives such an F.
    sizes = torch.arange(1, len(head) + 1, device=p.device)[:, None]
    useful = (running_sum_(head.clone()) / (sizes + beta2 * (1 + mean - head))).amax(0)
    cuts = torch.stack([0.999 * useful, torch.full_like(useful, _SMALL)], 1)
    above = torch.searchsorted(negated_logits, (1 / cuts - 1).log_()).amax(0).tolist()
    most, direct = max(1, above[0]), max(1, *above)

    largest_mean = float(mean.max())
    plausible_size = min(p.shape[1], largest_mean + 3 * largest_mean**0.5 + 1)
    t, weights = (part.to(p) for part in _quadrature(most, int(plausible_size) + 1, beta2))
    head, tail = p[:, :direct].T.contiguous()[:, None], p[:, direct:]
    factors = torch.addcmul(1 - head, head, t[:, None])
    # E[t^size]. The logarithms of the many small labels' factors are a short power series.
    power, log_tail = torch.ones_like(tail), p.new_zeros(len(t), len(p))
    for m in range(1, _SERIES_TERMS + 1):
        log_tail.addcmul_((1 - t[:, None]) ** m, power.mul_(tail).sum(1), value=-1 / m)
    generating = factors.prod(0) * log_tail.exp_()
    hits = running_sum_(head[:most] / factors[:most]).mul_(generating)
    expected = (weights[:, None] @ hits)[:, 0]
    return torch.cat([generating[:1] - 2 * never_empty, expected]).T.contiguous().argmax(1)


@lru_cache(maxsize=64)
def _quadrature(most: int, true_size: int, beta2: float) -> tuple[Tensor, Tensor]:
    """t^(beta^2) at n nodes, and weights `[most, n]` with (1 + beta^2) t^(k + beta^2 - 1) in.

    The first node is 0, with no weight: there E[t^size] is the probability of the empty set.
    """
    power = 1 if beta2 == int(beta2) else 3  # t = u^3 smooths fractional powers at 0
    degree = power * (most + beta2 * (true_size + 1))
    nodes, weights = np.polynomial.legendre.leggauss(min(int(1.7 * degree**0.5) + 2, 1024))
    u = (nodes[:, None] + 1) / 2
    exponents = power * (np.arange(1, most + 1) + beta2) - 1
    weights = (1 + beta2) * power * weights[:, None] / 2 * u**exponents
    t = np.append(0, u[:, 0] ** (power * beta2)).clip(1e-30)
    return torch.from_numpy(t), torch.from_numpy(np.pad(weights.T, ((0, 0), (1, 0))))
