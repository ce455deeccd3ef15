"""The exact F-measure maximiser of independent labels.

The best set is a top k. As 1 / x is the integral of t^(x - 1) over [0, 1], the expected F of every
k follows from a cumulative sum under that integral.
"""

from functools import lru_cache, partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlchain.distributions import Factorized
from mlchain.fast_ops import sort_rows_

_SPARE_SIZES, _SIZES_AT_ONCE = 4, 32
_SMALL = 0.03  # up to here, four terms of a logarithm's series leave less than 1e-8


def best_top_k(dist: Factorized, beta2: float, never_empty: bool) -> Tensor:
    logits, count = dist.logits, dist.num_labels
    if not len(logits):
        return torch.zeros_like(logits)
    rising = sort_rows_(logits.clone(memory_format=torch.contiguous_format))
    size = _best_size(rising.sigmoid(), beta2, never_empty)[:, None]
    lowest = rising.gather(1, (count - size).clamp_(max=count - 1))
    chosen = torch.ge(logits, lowest.masked_fill_(size == 0, torch.nan), out=rising)
    if len(tied := (chosen.sum(1, keepdim=True) > size).nonzero()[:, 0]):
        ranks = logits[tied].argsort(descending=True, stable=True).argsort()
        chosen[tied] = (ranks < size[tied]).to(chosen.dtype)
    return chosen


def _best_size(p: Tensor, beta2: float, never_empty: bool, most: int | None = None) -> Tensor:
    """The best k, up to `most` if that is given, for each row of rising probabilities."""
    count, largest_mean = p.shape[1], float(p.sum(1).max())
    tried = most or min(count, int(largest_mean) + _SPARE_SIZES)
    direct = max(tried, count - int(torch.searchsorted(p, p.new_full((len(p), 1), _SMALL)).min()))
    true_size = min(count, int(largest_mean + 3 * largest_mean**0.5)) + 2
    expected = _expected(p, direct, _quadrature(tried, true_size, beta2, p.dtype, p.device))
    if never_empty:
        expected[0] = -1
    best, size = expected.T.contiguous().max(1)
    if most is None and tried < count:
        # A label no likelier than F / (1 + beta^2), for an F reached without it, cannot help.
        useful = best.mul_(0.999 / (1 + beta2))
        if len(rows := (p[:, -tried - 1] > useful).nonzero()[:, 0]):
            needed = int((p[rows] > useful[rows, None]).sum(1).max())
            size[rows] = _best_size(p[rows], beta2, never_empty, needed)
    return size


class _Quadrature(NamedTuple):
    """For t = (n nodes)^(beta^2). The first node is 0, where E[t^size] is P(the empty set).

    `falls [n, 1]` is t - 1, and `series [n, 4]` expands log(1 + p (t - 1)) in powers of p.
    `weights[b][k, (i, node)]` is what label i adds there to the top k, if both are in block b.
    """

    falls: Tensor
    series: Tensor
    weights: list[Tensor]


def _expected(p: Tensor, direct: int, rule: _Quadrature) -> Tensor:
    """The expected F `[1 + k, B]` of each top k. All but the last `direct` labels are small."""
    head, tail = p[:, -direct:].T.contiguous().flip(0)[:, None], p[:, :-direct]
    factors = (head * rule.falls).add_(1)
    squares = tail * tail
    sums = [tail.sum(1), squares.sum(1), (squares * tail).sum(1), squares.square_().sum(1)]
    generating = factors.prod(0).mul_((rule.series @ torch.stack(sums)).exp_())  # E[t^size]
    expected, start, hits = [generating[:1]], 0, None
    for weights in rule.weights:
        block, start = slice(start, start + len(weights)), start + len(weights)
        earlier, hits = hits, head[block].div(factors[block]).mul_(generating)
        if earlier is not None:
            hits[0] += earlier.sum(0)
        expected.append(weights @ hits.flatten(0, 1))
    return torch.cat(expected)


@lru_cache(maxsize=256)
def _quadrature(
    most: int, true_size: int, beta2: float, dtype: torch.dtype, device: torch.device
) -> _Quadrature:
    power = 1 if beta2 == int(beta2) else 3  # a node of u^3 smooths fractional powers at 0
    degree = power * (most + beta2 * (true_size + 1))
    nodes, weights = np.polynomial.legendre.leggauss(min(int(1.7 * degree**0.5) + 2, 1024))
    u = (nodes[:, None] + 1) / 2
    exponents = power * (np.arange(1, most + 1) + beta2) - 1
    weights = (1 + beta2) * power * weights[:, None] / 2 * u**exponents
    falls = np.append(0, u ** (power * beta2)).clip(torch.finfo(dtype).eps)[:, None] - 1
    terms, typed = np.arange(1, 5), partial(torch.tensor, dtype=dtype, device=device)
    blocks = typed(np.pad(weights.T, ((0, 0), (1, 0)))).split(_SIZES_AT_ONCE)
    sums = [(block.T[..., None].expand(-1, -1, len(block)).tril()) for block in blocks]
    series = -((-falls) ** terms) / terms
    return _Quadrature(typed(falls), typed(series), [s.permute(1, 2, 0).flatten(1) for s in sums])
