"""A classifier chain whose conditionals come from a function that it cannot see into."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from mlchain.distributions.joint import Joint
from mlchain.distributions.outcomes import Outcomes, Sampling, TopSets
from mlchain.distributions.walk import bernoulli_log_prob

_BEAM = 32


class QueriedChain(Joint):
    """P(y) as a product of conditionals, each asked for once for all rows and distinct prefixes.

    The label in column `order[0]` has the logits `first [B]`. `conditional(rows [N], prefixes
    [N, j])` gives the logits `[N]` of the label in column `order[j]`. Past 12 labels, the top sets
    come from a beam of `budget` prefixes, with a bound on what that can miss.
    """

    per_row = ("first", "rows")

    def __init__(
        self, first: Tensor, conditional: Callable[[Tensor, Tensor], Tensor], order: Tensor
    ) -> None:
        self.first, self.conditional, self.order = first, conditional, order
        self.rows, self.num_labels = torch.arange(len(first), device=first.device), len(order)

    def _logits(self, rows: Tensor, prefixes: Tensor) -> Tensor:
        if not prefixes.shape[1]:
            return self.first[rows]
        return self.conditional(self.rows[rows], prefixes)

    def _walk(self, thresholds: Tensor) -> tuple[Tensor, Tensor]:
        """Labels that are 1 where their logit exceeds `thresholds [S, B, L]`, and those logits."""
        labels, logits = (self.first.new_empty(thresholds.shape) for _ in range(2))
        rows, prefixes = torch.arange(len(self), device=self.device), self.first[:, None][:, :0]
        nodes = rows.expand(len(thresholds), -1)
        for column in self.order.tolist():
            logits[..., column] = self._logits(rows, prefixes)[nodes]
            labels[..., column] = bits = logits[..., column] > thresholds[..., column]
            children, nodes = (2 * nodes + bits).unique(return_inverse=True)
            rows = rows[children // 2]
            prefixes = torch.cat([prefixes[children // 2], children[:, None] % 2], 1)
        return labels, logits

    def _log_prob(self, y: Tensor) -> Tensor:
        flat = y.reshape(math.prod(y.shape[:-2]), *y.shape[-2:])
        _, logits = self._walk((0.5 - flat) * torch.inf)
        return bernoulli_log_prob(logits, flat).sum(-1).view(y.shape[:-1])

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        noise = self.first.new_empty(math.prod(sample_shape), len(self), self.num_labels)
        return self._walk(noise.uniform_().logit_())[0].view(*sample_shape, *noise.shape[1:])

    def _propose(self, y: Tensor, sampling: Sampling) -> tuple[Tensor, Tensor]:
        noise = sampling.uniform(self.num_labels, self.first).logit()[:, None, self.order.argsort()]
        labels, logits = self._walk(noise.where(y.isnan(), (0.5 - y) * torch.inf))
        return labels, bernoulli_log_prob(logits, labels).where(y.isnan(), 0).sum(-1)

    def _sampled(self, sampling: Sampling) -> Outcomes:
        unknown = self.first.new_full((len(self), self.num_labels), torch.nan)
        labels = self._propose(unknown, sampling)[0].transpose(0, 1)
        return Outcomes(labels, labels.new_full(labels.shape[:2], 1 / sampling.count))

    def _beam(self, width: int, k: int = 1) -> TopSets:
        rows = torch.arange(len(self), device=self.device)
        prefixes, log_prob = self.first.new_empty(len(self), 1, 0), self.first[:, None] * 0
        dropped = torch.full_like(self.first, -torch.inf)
        for _ in range(self.num_labels):
            kept = log_prob.shape[1]
            logits = self._logits(rows.repeat_interleave(kept), prefixes.flatten(0, 1))
            terms = [bernoulli_log_prob(logits.view_as(log_prob), bit) for bit in (0, 1)]
            ranked, chosen = (log_prob.repeat(1, 2) + torch.cat(terms, 1)).sort(
                descending=True, stable=True
            )
            dropped = dropped.maximum(ranked[:, width]) if 2 * kept > width else dropped
            log_prob, chosen = ranked[:, :width], chosen[:, :width, None]
            prefixes = torch.cat([prefixes.take_along_dim(chosen % kept, 1), chosen // kept], 2)
        gap = (dropped - log_prob[:, k - 1]).clamp(min=0)
        return TopSets(prefixes[:, :k, self.order.argsort()], log_prob[:, :k], gap)

    def beam(self, width: int) -> Tensor:
        return self.by_rows(lambda part: part._beam(width).labels[:, 0], width * self.num_labels)

    def _top_sets(self, k: int, budget: int | None) -> TopSets:
        width = max(k, budget or _BEAM)
        found = self.by_rows(lambda part: part._beam(width, k), width * self.num_labels)
        if self.enumerable:
            rows = (found.gap > 0).nonzero()[:, 0]
            for whole, exact in zip(found, Joint._top_sets(self[rows], k, None), strict=True):
                whole[rows] = exact
        return found
