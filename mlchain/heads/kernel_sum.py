"""A Gaussian process's kernel, and the fit of its scales."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from mlchain.similarity import similarity

_STEPS, _ROWS_A_STEP, _NEIGHBOURS = 30, 512, 32
_LEAST_NOISE = 1e-4


class KernelSum(NamedTuple):
    """k(a, b) = sum over c of shares[c] * kinds[c](|a - b| * scales[c]), with `scales [C, D]`."""

    kinds: Sequence[str]
    scales: Tensor
    shares: Tensor

    def gram(self, left: Tensor, right: Tensor) -> Tensor:
        def part(kind: str, scales: Tensor, share: Tensor) -> Tensor:
            a, b = left.double() * scales, right.double() * scales
            return share * similarity(kind, a @ b.T, a.square().sum(1), b.square().sum(1))

        first, *rest = map(part, *self)
        return sum(rest, first)


def _likelihood_slope(inverse: Tensor, y: Tensor) -> Tensor:
    """Of -2 log p(y), with each target's variance at its best."""
    solved = inverse @ y
    signal = (solved * y).mean(0)
    return inverse * (signal > 0).sum() - solved / signal.clamp(min=1e-30) @ solved.T


def _leave_one_out_slope(inverse: Tensor, y: Tensor) -> Tensor:
    """Of the number of rows times the sum of the targets' log mean squared errors."""
    solved, precision = inverse @ y, inverse.diagonal()[:, None]
    errors = solved / precision
    pull = 2 * errors / precision / errors.square().mean(0).clamp(min=1e-30)
    return inverse * (pull * errors).sum(1) @ inverse - inverse @ pull @ solved.T


# The gradient of each by the Gram matrix, from that matrix's inverse.
OBJECTIVES: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "likelihood": _likelihood_slope,
    "leave_one_out": _leave_one_out_slope,
}


@torch.enable_grad()
def learn(
    kinds: Sequence[str], x: Tensor, y: Tensor, weight: Tensor, spread: float, objective: str
) -> tuple[KernelSum, Tensor]:
    """The kernel, and each row's noise variance over the signal's.

    Of two parts, the first starts broad and strong, and the second narrow and weak.
    """
    x, y = (x - x.mean(0)).double(), y.double()
    # A yes/no feature starts as far apart as an even one, however rare its yes.
    low, high = x.aminmax(dim=0)
    two_values = ((x == low) | (x == high)).all(0)
    variance = ((high - low) / 2).square().where(two_values, x.square().mean(0))
    unit = (2 * variance * variance.count_nonzero()).rsqrt().nan_to_num(posinf=0)
    rank = torch.arange(len(kinds)).double() - (len(kinds) - 1) / 2
    own, log_noise = x.new_zeros(len(kinds), x.shape[1]), x.new_full((1,), -2)
    common, strength = 1.4 * rank[:, None], -2 * rank
    free = [tensor.requires_grad_() for tensor in (own, common, strength, log_noise)]
    optimizer = torch.optim.Adam(free, betas=(0.8, 0.95))

    def settings() -> tuple[KernelSum, Tensor]:
        kernel = KernelSum(kinds, (own + common).exp() * unit, strength.softmax(0))
        return kernel, (log_noise.exp() + _LEAST_NOISE) / weight

    for step in range(_STEPS):
        kernel, noise = settings()
        some = _neighbourhoods(x * kernel.scales[-1].detach())
        gram = kernel.gram(x[some], x[some]) + noise[some].diag()
        inverse = torch.cholesky_inverse(torch.linalg.cholesky(gram.detach()))
        slope = OBJECTIVES[objective](inverse, y[some])
        optimizer.zero_grad()
        ((slope * gram).sum() * len(x) / len(some) + (own / spread).square().sum()).backward()
        optimizer.param_groups[0]["lr"] = 0.32 - 0.3 * step / _STEPS
        optimizer.step()
    with torch.no_grad():
        kernel, noise = settings()
    return KernelSum(kinds, kernel.scales.float(), kernel.shares.float()), noise


def _neighbourhoods(x: Tensor) -> Tensor:
    """Some rows with their nearest others. A plain sample is too thin to show short ranges."""
    if len(x) <= _ROWS_A_STEP:
        return torch.arange(len(x))
    order = torch.randperm(len(x))  # ties between equal rows fall anew each time
    distances = torch.cdist(x[order[: _ROWS_A_STEP // _NEIGHBOURS]], x[order])
    return order[distances.argsort(1).argsort(1).amin(0).argsort()[:_ROWS_A_STEP]]


def solve(
    kernel: KernelSum, x: Tensor, y: Tensor, noise: Tensor, some: Tensor
) -> tuple[Tensor, Tensor]:
    """The coefficients, and the leave-one-out errors of the rows where `some` is true."""
    gram = noise.new_empty(len(x), len(x))
    for rows, block in zip(gram.split(256), x.split(256), strict=True):
        rows.copy_(kernel.gram(block, x))
    gram.diagonal().add_(noise)
    root = torch.linalg.cholesky(gram)
    del gram
    coefficients = torch.cholesky_solve(y.double(), root)
    units = (torch.arange(len(x))[:, None] == some.nonzero()[:, 0]).double()
    precisions = torch.linalg.solve_triangular(root, units, upper=False).square().sum(0)
    return coefficients, (coefficients[some] / precisions[:, None]).float()
