"""Two-label problems whose true P(y | x) is known, with x uniform on [-1, 1]^2.

From Dembczynski and Kotlowski's lecture on multi-label classification (Poznan, 2019).
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from mlchain.distributions import Chain, Factorized, Joint
from mlchain.errors import check_count


class Synthetic(NamedTuple):
    """Features `[N, 2]`, labels `[N, 2]`, and the distribution that the labels were drawn from."""

    x: Tensor
    y: Tensor
    truth: Joint


def independent(rows: int, seed: int = 0) -> Synthetic:
    """The log-odds of y1 are x1 + x2, and those of y2 are x1 - x2."""
    return _draw(lambda x1, x2: Factorized(torch.stack([x1 + x2, x1 - x2], 1)), rows, seed)


def dependent(rows: int, seed: int = 0) -> Synthetic:
    """The log-odds of y1 are x1 + x2, and those of y2 are 2 y1 + x1 - x2 - 4/3."""
    links = torch.tensor([[0.0, 2.0], [0.0, 0.0]])
    return _draw(
        lambda x1, x2: Chain(torch.stack([x1 + x2, x1 - x2 - 4 / 3], 1), links), rows, seed
    )


def xor(rows: int, seed: int = 0) -> Synthetic:
    """Without noise, y1 is x1 > 0, and y2 is the exclusive or of x1 > 0 and x2 > 0."""

    def truth(x1: Tensor, x2: Tensor) -> Joint:
        labels = torch.stack([x1 > 0, (x1 > 0) ^ (x2 > 0)], 1)
        return Factorized(torch.where(labels, torch.inf, -torch.inf))

    return _draw(truth, rows, seed)


def _draw(truth_at: Callable[[Tensor, Tensor], Joint], rows: int, seed: int) -> Synthetic:
    check_count("rows", rows, least=0)
    check_count("seed", seed, least=0, most=2**63)
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        x = torch.rand(rows, 2) * 2 - 1
        truth = truth_at(*x.T)
        return Synthetic(x, truth.sample().contiguous(), truth)
