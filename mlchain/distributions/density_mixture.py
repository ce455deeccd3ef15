"""A weighted sum of densities."""

import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from mlchain.distributions.base import as_rows
from mlchain.distributions.continuous import Continuous
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Sampling
from mlchain.distributions.resampling import pick

_STARTS, _CLIMBS = 2, 8
_STEPS = (0.0, 1.0, 0.3, 0.1, 0.03, 0.01, 0.001)


class DensityMixture(Continuous):
    """p(y) = sum over m of softmax(logits)[:, m] * members[m].p(y), with `logits [B, M]`.

    The density and the mean are as exact as the members'. The mode is a local one: the best that
    is found uphill of the two densest among the members' own.

    >>> from mlchain.distributions import Gaussian
    >>> members = [Gaussian(torch.tensor([[centre]]), torch.ones(1)) for centre in (0.0, 4.0)]
    >>> DensityMixture(members, torch.zeros(1, 2)).mean()
    tensor([[2.]])
    """

    per_row = ("log_weights",)

    def __init__(self, members: Sequence[Continuous], logits: Tensor) -> None:
        self.members, self.num_labels = list(members), members[0].num_labels
        self.log_weights = as_rows(logits, "logits").log_softmax(-1)
        self.noise_width = 1 + max(member.noise_width for member in members)

    def __getitem__(self, rows: slice | Tensor) -> Self:
        part = super().__getitem__(rows)
        part.members = [member[rows] for member in self.members]
        return part

    def row_cost(self, count: int) -> int:
        return max(member.row_cost(count) for member in self.members)

    def _joint(self, y: Tensor) -> Tensor:
        return torch.stack([member._log_prob(y) for member in self.members], -1) + self.log_weights

    def _log_prob(self, y: Tensor) -> Tensor:
        return self._joint(y).logsumexp(-1)

    def _posterior(self) -> tuple[list[Continuous], Tensor]:
        if self.known is None:
            return self.members, self.log_weights
        members = [member.condition(self.known) for member in self.members]
        return members, self._joint(self.known).log_softmax(-1)

    def mean(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        members, log_weights = self._posterior()
        means = torch.stack([member.mean(sampling) for member in members], 1)
        return self._with_known((log_weights.exp()[..., None] * means).sum(1))

    def _draws(self, uniform: Tensor) -> Tensor:
        members, log_weights = self._posterior()
        source = pick(log_weights, uniform[..., 0])[..., None]
        draws = uniform.new_zeros(())
        for position, member in enumerate(members):
            own = member._draws(uniform[..., 1 : 1 + member.noise_width])
            draws = own.where(source == position, draws)
        return draws

    def _mode(self, budget: int | None) -> tuple[Tensor, float]:
        def climbed(part: DensityMixture) -> Tensor:
            modes = [member.top_sets(1, budget).labels[:, 0] for member in part._posterior()[0]]
            variance = part.particles(Sampling(64)).var(1) if len(part) else modes[0]
            ends = [part._climb(mode, variance) for mode in part._densest(modes, _STARTS)]
            return part._densest(ends)[0]

        return self.by_rows(climbed, self.row_cost(64)), math.inf

    def _densest(self, points: list[Tensor], count: int = 1) -> Tensor:
        """Each row's densest points, `[count, B, L]`."""
        heights = torch.stack([self._log_prob(y) for y in points]).nan_to_num(-torch.inf)
        best = heights.argsort(dim=0, descending=True, stable=True)[:count]
        return torch.stack(points).take_along_dim(best[..., None], 0)

    def _climb(self, y: Tensor, variance: Tensor) -> Tensor:
        slope = torch.func.grad(lambda at: self._log_prob(at).sum())
        for _ in range(_CLIMBS):
            move = slope(y) * variance
            y = self._densest([self._with_known(y + step * move) for step in _STEPS])[0]
        return y
