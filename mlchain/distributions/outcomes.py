"""Weighted label sets: the form from which any expectation can be read."""

from dataclasses import dataclass
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.errors import InputError, check_count
from mlchain.precision import product

EXACT_LABELS = 12
"""Up to this many labels, expectations are sums over every label set."""

MAX_ENUMERATED_LABELS = 24


def all_label_sets(num_labels: int, like: Tensor) -> Tensor:
    """Every label set, `[2^L, L]`, counting in binary with the first label as the highest bit."""
    if num_labels > MAX_ENUMERATED_LABELS:
        raise InputError(
            f"{num_labels} labels are too many to enumerate (the limit is "
            f"{MAX_ENUMERATED_LABELS}). Use `top_sets` or `sample`."
        )
    shifts = torch.arange(num_labels, device=like.device).flip(0)
    return (torch.arange(2**num_labels, device=like.device)[:, None] >> shifts & 1).to(like.dtype)


@lru_cache(maxsize=8)
def _sobol(count: int, width: int, seed: int) -> Tensor:
    with torch.inference_mode(False):
        engine = torch.quasirandom.SobolEngine(min(width, 2**14), scramble=True, seed=seed)
        points = engine.draw(count, dtype=torch.float64)
        # Past Sobol's last dimension, reuse its columns with their points shuffled.
        generator = torch.Generator().manual_seed(seed)
        blocks = [points]
        while len(blocks) * points.shape[1] < width:
            blocks.append(points[torch.randperm(count, generator=generator)])
        return torch.cat(blocks, 1)[:, :width].clamp(1e-7, 1 - 1e-7)


@dataclass(frozen=True)
class Sampling:
    """How to estimate what cannot be summed exactly.

    All rows share the same quasi-random numbers, so that a row's answer does not depend on its
    batch and the error falls faster than with independent draws.
    """

    count: int = 512
    seed: int = 0

    def __post_init__(self) -> None:
        check_count("samples", self.count, most=2**20)
        check_count("seed", self.seed, least=0, most=2**63)

    def uniform(self, width: int, like: Tensor) -> Tensor:
        """`[count, width]` numbers between 0 and 1. Do not change them in place."""
        return _sobol(self.count, width, self.seed).to(like)


DEFAULT_SAMPLING = Sampling()


class SizeMarginals(NamedTuple):
    """`positive[b, i, s - 1]` is P(y_i = 1, |y| = s), up to the largest size with any mass."""

    positive: Tensor
    empty: Tensor


class TopSets(NamedTuple):
    """The likeliest label sets found, best first: `[B, k, L]`, `[B, k]` and `[B]`.

    No set that was missed has a log-probability more than `gap` above the last one here, so a gap
    of 0 proves the answer.
    """

    labels: Tensor
    log_prob: Tensor
    gap: Tensor


class Outcomes(NamedTuple):
    """Label sets, `[S, L]` for all rows or `[B, S, L]`, and their probabilities `[B, S]`."""

    labels: Tensor
    weights: Tensor

    def take(self, positions: Tensor) -> Tensor:
        """The label sets at `positions [B, k]`, as `[B, k, L]`."""
        if self.labels.ndim == 2:
            return self.labels[positions]
        return self.labels.take_along_dim(positions[..., None], 1)

    def marginals(self) -> Tensor:
        if self.labels.ndim == 2:
            return product(self.weights, self.labels).clamp(max=1)
        return product(self.weights[:, None], self.labels)[:, 0].clamp(max=1)

    def size_marginals(self) -> SizeMarginals:
        sizes = self.labels.sum(-1).long()
        largest = max(1, int(sizes.max())) if sizes.numel() else 1
        empty = (self.weights * (sizes == 0)).sum(-1)
        if self.labels.ndim == 2:
            groups = [(sizes == size).nonzero()[:, 0] for size in range(1, largest + 1)]
            parts = [product(self.weights[:, group], self.labels[group]) for group in groups]
            return SizeMarginals(torch.stack(parts, -1), empty)
        by_size = functional.one_hot(sizes, largest + 1)[..., 1:] * self.weights[..., None]
        return SizeMarginals(product(self.labels.mT, by_size), empty)

    def beam(self, width: int, epsilon: float = 0.0) -> Tensor:
        """The best set `[B, L]` of a label-by-label search that keeps `width` prefixes.

        The less likely of a prefix's two children is dropped unless it is above `epsilon`.
        """
        width = min(width, self.weights.shape[1])
        slot = torch.zeros_like(self.weights, dtype=torch.long)  # `width` once dropped
        ranks = torch.arange(width, device=slot.device).expand(len(slot), -1)
        for bits in self.labels.long().unbind(-1):
            child = 2 * slot + bits
            mass = self.weights.new_zeros(len(slot), width + 1, 2)
            mass.flatten(1).scatter_add_(1, child, self.weights)
            weaker = torch.stack([mass[..., 1] > mass[..., 0], mass[..., 1] <= mass[..., 0]], -1)
            mass = mass.masked_fill(weaker & (mass <= epsilon), 0)[:, :width].flatten(1)
            kept, children = mass.topk(width)
            slots = slot.new_full((len(slot), 2 * width + 2), width)
            slot = slots.scatter_(1, children, ranks.where(kept > 0, width)).gather(1, child)
        return self.take(slot.argmin(1, keepdim=True))[:, 0]
