"""Targets with several classes each, independent or in a chain."""

import copy
import math
from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.base import Distribution, put_rows
from mlchain.distributions.conditioned import check_possible
from mlchain.distributions.joint import draw_positions
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, EXACT_LABELS, Sampling, TopSets
from mlchain.distributions.resampling import resample
from mlchain.errors import InputError, check_count
from mlchain.precision import product, widened
from mlchain.tracing import has_gaps, occurs

EXACT_OUTCOMES = 2**EXACT_LABELS
_TRAINING_OUTCOMES = 256
_FIRST_BEAM = 8


class Categorical(Distribution):
    """P(y_j = c | earlier) = softmax(logits[:, :, j] + sum over i of links[i, y_i, :, j])_c.

    `logits` is `[B, C, L]`, and target j has the first `sizes[j]` of the C classes. `links
    [L, C, C, L]` is zero except from a target to a later one in `order`; None makes the targets
    independent. Targets are class numbers.

    >>> Categorical(torch.tensor([[[0.0, 1.0], [1.0, 0.0], [2.0, 9.0]]]), [3, 2]).argmax()
    tensor([[2., 0.]])
    """

    task = "classes"
    per_row = ("logits", "known")

    def __init__(
        self,
        logits: Tensor,
        sizes: Sequence[int],
        links: Tensor | None = None,
        order: Tensor | None = None,
    ) -> None:
        self.sizes, self.num_labels = list(sizes), len(sizes)
        self.links = None if links is None else widened(links)
        self.classes = torch.arange(logits.shape[1], device=logits.device)
        self.limits = self.classes.new_tensor(self.sizes)
        self.logits = widened(logits).masked_fill(self.classes[:, None] >= self.limits, -torch.inf)
        self.order = list(range(len(sizes))) if order is None else order.tolist()
        self.known = self.logits.new_full((len(logits), len(sizes)), torch.nan)
        self.conditioned = False

    def check_values(self, y: Tensor) -> None:
        if occurs(
            ((y < 0) | (y.frac().abs() > 0) | y.isinf()).any(), "Classes are numbered from 0."
        ):
            raise InputError("Classes are numbered from 0, and NaN where they are not observed.")

    def condition(self, y: Tensor) -> Self:
        """The distribution of the targets given those of `y [B, L]` that are not NaN."""
        y = self.as_targets(y)
        check_possible(self.log_prob(y))
        given = copy.copy(self)
        given.known, given.conditioned = self.known.where(y.isnan(), y), True
        return given

    def _terms(self, y: Tensor) -> Tensor:
        logits, codes = self.logits, y.nan_to_num(0).long().clamp(max=len(self.classes) - 1)
        if self.links is not None:
            on = functional.one_hot(codes, len(self.classes)).flatten(1).to(self.dtype)
            logits = logits + product(on, self.links.flatten(2).flatten(0, 1)).view_as(logits)
        terms = logits.log_softmax(1).gather(1, codes[:, None])[:, 0]
        return terms.masked_fill(y.isnan(), 0).masked_fill(y >= self.limits, -torch.inf)

    def label_log_probs(self, y: Tensor) -> Tensor | None:
        """The terms `[B, L]` of log P(y), if each depends on its own target's weights alone."""
        y = self.as_targets(y)
        return self._terms(y) if self.links is None or not has_gaps(y) else None

    def log_prob(self, y: Tensor) -> Tensor:
        """log P(y) for `y [..., B, L]`. Targets that are NaN are summed out."""
        y = self.as_targets(y)
        rows = self if y.ndim == 2 else self[torch.arange(y[..., 0].numel()) % max(len(self), 1)]
        result = rows._evidence(self.known.where(y.isnan(), y).flatten(0, -2)).view(y.shape[:-1])
        if not self.conditioned:
            return result
        contradicts = ((y - self.known).abs() > 0).any(-1)
        return (result - self._evidence(self.known)).masked_fill(contradicts, -torch.inf)

    def _evidence(self, y: Tensor) -> Tensor:
        result, gaps = self._terms(y).sum(-1), y.isnan().any(1)
        if self.links is None or not has_gaps(y):
            return result
        most = _TRAINING_OUTCOMES if result.requires_grad else EXACT_OUTCOMES
        width = int(self._completions(y[gaps]).max().clamp(max=most))
        summed = self[gaps].by_rows(
            lambda part, y: part._paths(y, width)[1].logsumexp(1), self._cost(width), y[gaps]
        )
        return result.masked_scatter(gaps, summed)

    def _completions(self, y: Tensor) -> Tensor:
        return self.limits.where(y.isnan(), 1).double().prod(1)

    def _cost(self, width: int) -> int:
        return min(width, math.prod(self.sizes)) * self.num_labels * len(self.classes)

    def _link(self, paths: Tensor, target: int) -> Tensor:
        """log P(target's class | `paths [B, S, L]`), `[B, S, size]`."""
        logits = self.logits[:, None, : self.sizes[target], target]
        if self.links is not None:
            table = self.links[:, :, : self.sizes[target], target].flatten(0, 1)
            starts = torch.arange(0, len(table), len(self.classes), device=self.device)
            pulls = functional.embedding_bag((paths + starts).flatten(0, 1), table, mode="sum")
            logits = logits + pulls.unflatten(0, paths.shape[:2])
        return logits.log_softmax(-1)

    def _paths(self, known: Tensor, width: int, beam: bool = False) -> tuple[Tensor, ...]:
        """Up to `width` outcomes `[B, S, L]` that agree with `known`, and their log-weights.

        A row with more is resampled or, with `beam`, keeps the likeliest. Last comes the log-
        probability `[B]` of the likeliest prefix that a beam dropped.
        """
        paths = torch.zeros(len(self), 1, self.num_labels, dtype=torch.long, device=self.device)
        weights = self.logits.new_zeros(len(self), 1)
        dropped = torch.full_like(weights[:, 0], -torch.inf)
        for target in self.order:
            size, count = self.sizes[target], paths.shape[1]
            barred = (known[:, target, None, None] - self.classes[:size]).abs() > 0
            children = weights[..., None] + self._link(paths, target)
            # Class by class, so that resampling gives each class its share to within a particle.
            children = children.masked_fill(barred, -torch.inf).mT.flatten(1)
            weights, chosen = children.topk(min(width + 1, children.shape[1]))
            if weights.shape[1] > width:
                dropped = dropped.maximum(weights[:, -1])
                crowded = weights[:, -1:] > -torch.inf
                weights, chosen = weights[:, :width], chosen[:, :width]
                if not beam and crowded.any():
                    chosen = resample(children, width).where(crowded, chosen)
                    own = children.gather(1, chosen).where(crowded, 0)
                    even = children.detach().logsumexp(1, keepdim=True) - math.log(width)
                    weights = (even + own - own.detach()).where(crowded, weights)
            paths = paths.take_along_dim(chosen[..., None] % count, 1)
            paths[..., target] = chosen // count
        return paths, weights, dropped

    def marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        """P(y_j = c), `[B, L, C]`: exact up to 4,096 outcomes, and from particles beyond."""
        if self.links is None:
            fixed = (self.known[..., None] == self.classes).to(self.dtype)
            return self.logits.softmax(1).mT.where(self.known.isnan()[..., None], fixed)
        exact = self.conditioned or math.prod(self.sizes) <= EXACT_OUTCOMES
        width = max(sampling.count, EXACT_OUTCOMES * exact)

        def tally(part: Categorical) -> Tensor:
            paths, weights, _ = part._paths(part.known, width)
            shares = weights.softmax(1)[:, None].expand_as(paths.mT)
            return torch.zeros_like(part.logits.mT).scatter_add(2, paths.mT, shares)

        return self.by_rows(tally, self._cost(width))

    @torch.no_grad()
    def top_sets(self, k: int, budget: int | None = None) -> TopSets:
        """The `k` likeliest outcomes, by a beam that widens up to `budget` until it proves them."""
        check_count("k", k, most=2**20)
        k = min(k, math.prod(self.sizes))
        return self._search(k, max(k, min(_FIRST_BEAM, budget or 8)), budget or EXACT_OUTCOMES)

    def _search(self, k: int, width: int, budget: int) -> TopSets:
        def beam(part: Categorical) -> TopSets:
            paths, weights, dropped = part._paths(part.known, width, beam=True)
            gap = (dropped - weights[:, k - 1]).nan_to_num(0).clamp(min=0)
            evidence = part._evidence(part.known)[:, None] if part.conditioned else 0
            exact = part.links is None  # a beam cannot miss among independent targets
            return TopSets(
                paths[:, :k].to(self.dtype), weights[:, :k] - evidence, gap * (not exact)
            )

        found = self.by_rows(beam, self._cost(width))
        if width < budget and (unproven := found.gap > 0).any():
            again = self[unproven]._search(k, min(8 * width, budget), budget)
            put_rows(found, unproven, again)
        return found

    def argmax(self) -> Tensor:
        return self.top_sets(1).labels[:, 0]

    @torch.no_grad()
    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        """Independent draws, `[*sample_shape, B, L]`."""
        count = math.prod(sample_shape)

        def draw(part: Categorical) -> Tensor:
            if part.conditioned:
                paths, weights, _ = part._paths(part.known, EXACT_OUTCOMES)
                return paths.take_along_dim(
                    draw_positions(weights.softmax(1), [count])[..., None], 1
                )
            paths = part.classes.new_zeros(len(part), count, part.num_labels)
            for target in part.order:
                shares = part._link(paths, target).exp().expand(-1, count, -1)
                paths[..., target] = draw_positions(shares.flatten(0, 1), [1]).view(
                    len(part), count
                )
            return paths

        cost = self._cost(EXACT_OUTCOMES * self.conditioned + 1) + count * self._cost(1)
        draws = self.by_rows(draw, cost).transpose(0, 1).to(self.dtype)
        return draws.reshape(*sample_shape, len(self), self.num_labels)
