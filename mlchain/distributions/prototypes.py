"""Real targets as a weighted choice among typical target vectors, each blurred by noise."""

import math

import torch
from torch import Tensor

from mlchain.distributions.base import as_rows
from mlchain.distributions.continuous import Continuous, normal_log_prob
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Sampling
from mlchain.distributions.points import Points
from mlchain.distributions.resampling import pick

MODE_STARTS = 8
_CLIMBS = 20


class Prototypes(Continuous):
    """p(y) = sum over k of softmax(logits)_k * Normal(centres[m_k], diag(scales[m_k])).

    `centres` and `scales` are `[N, L]`. Each row mixes its own `members [B, K]` of the N, by
    default all of them, with `logits [B, K]`.

    >>> centres = torch.tensor([[0.0, 0.0], [2.0, 4.0]])
    >>> Prototypes(torch.zeros(1, 2), centres, torch.ones(2, 2)).mean()
    tensor([[1., 2.]])
    """

    per_row = ("logits", "members")

    def __init__(
        self, logits: Tensor, centres: Tensor, scales: Tensor, members: Tensor | None = None
    ) -> None:
        self.logits = as_rows(logits, "logits")
        self.centres, self.scales = centres.to(self.dtype), scales.to(self.dtype)
        every = torch.arange(logits.shape[1], device=logits.device).expand_as(logits)
        self.members = every if members is None else members
        self.num_labels = centres.shape[1]
        self.noise_width = 1 + self.num_labels

    def scorer(self) -> Points:
        return Points(self.mean())

    def row_cost(self, count: int) -> int:
        return (count + 2 * self.logits.shape[1]) * self.noise_width

    def _joint(self, y: Tensor) -> Tensor:
        """log p(member, the observed cells of `y [..., B, L]`), `[..., B, K]`."""
        y, scales = y[..., None, :], self.scales[self.members]
        terms = normal_log_prob((y.nan_to_num(0) - self.centres[self.members]) / scales, scales)
        return self.logits.log_softmax(-1) + terms.masked_fill(y.isnan(), 0).sum(-1)

    def _log_weights(self) -> Tensor:
        return self.logits if self.known is None else self._joint(self.known)

    def _log_prob(self, y: Tensor) -> Tensor:
        return self.by_rows(lambda part, y: part._joint(y).logsumexp(-1), self.row_cost(1), y)

    def mean(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        def weighted(part: Prototypes) -> Tensor:
            return (part._log_weights().softmax(-1)[..., None] * part.centres[part.members]).sum(1)

        return self._with_known(self.by_rows(weighted, self.row_cost(1)))

    def _draws(self, uniform: Tensor) -> Tensor:
        chosen = self.members.gather(1, pick(self._log_weights(), uniform[..., 0]))
        draws = self.centres[chosen] + self.scales[chosen] * torch.special.ndtri(uniform[..., 1:])
        return self._with_known(draws.transpose(0, 1)).transpose(0, 1)

    def _mode(self, budget: int | None) -> tuple[Tensor, float]:
        count = self.logits.shape[1]

        def shift_means(part: Prototypes) -> Tensor:
            centres, precisions = part.centres[part.members], part.scales[part.members] ** -2
            y = part._with_known(centres.transpose(0, 1))
            for starts in (min(count, budget or MODE_STARTS), 1):
                densest = part._joint(y).logsumexp(-1).topk(starts, dim=0).indices
                y = y.take_along_dim(densest[..., None], 0)
                for _ in range(_CLIMBS):
                    pull = part._joint(y).softmax(-1)[..., None] * precisions
                    y = part._with_known((pull * centres).sum(-2) / pull.sum(-2))
            return y[0]

        return self.by_rows(shift_means, count * self.row_cost(0) // 2), math.inf
