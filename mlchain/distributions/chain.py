"""The probabilistic classifier chain."""

import copy
import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.base import as_rows, as_tensor
from mlchain.distributions.best_of_beam import best_of_beam
from mlchain.distributions.conditioned import Conditioned
from mlchain.distributions.joint import Joint
from mlchain.distributions.outcomes import (
    DEFAULT_SAMPLING,
    Outcomes,
    Sampling,
    SizeMarginals,
    TopSets,
    all_label_sets,
)
from mlchain.distributions.rules import Rules
from mlchain.distributions.search import search
from mlchain.distributions.search_within import search_within
from mlchain.distributions.tree import HiddenLayer, Tree
from mlchain.distributions.walk import beam, bernoulli_log_prob, walk
from mlchain.errors import InputError
from mlchain.tracing import has_gaps, occurs


def _as_order(order: Tensor | Sequence[int], logits: Tensor) -> Tensor:
    order, count = as_tensor(order, "order").to(logits.device), logits.shape[1]
    places = torch.arange(count, device=logits.device)
    if order.shape != (count,) or occurs((order.sort().values != places).any(), "A bad order."):
        raise InputError(f"order must list each of 0 to {count - 1} once, not {order.tolist()}.")
    return order.long()


class Chain(Joint):
    """P(y) as a product of P(y_j | earlier labels).

    The logit of y_j is `logits[:, j] + sum over i < j of y_i * weights[i, j]`, plus the `hidden`
    layer's part. Shapes: `logits [B, L]`, `weights [L, L]`. With `order`, these are indexed by
    place in the chain, and place j holds column `order[j]` of every label tensor in and out.

    Dembczynski, Cheng and Huellermeier, ICML 2010.

    >>> chain = Chain(torch.tensor([[0.4, -9.0]]), torch.tensor([[0.0, 9.4], [0.0, 0.0]]))
    >>> chain.beam(1), chain.argmax()
    (tensor([[1., 1.]]), tensor([[0., 0.]]))
    """

    per_row = ("logits", "tree")

    def __init__(
        self,
        logits: Tensor,
        weights: Tensor,
        order: Tensor | Sequence[int] | None = None,
        hidden: HiddenLayer | None = None,
    ) -> None:
        self.logits = as_rows(logits, "logits")
        self.num_labels = count = self.logits.shape[1]
        weights = as_tensor(weights, "weights")
        if weights.shape != (count, count):
            raise InputError(f"`weights` must be [{count}, {count}], not {list(weights.shape)}.")
        self.tree = Tree.of(self.logits, weights, hidden)
        self.order = None if order is None else _as_order(order, self.logits)

    def is_defined(self) -> bool:
        return super().is_defined() and bool(self.tree.steps.detach().sum().isfinite())

    def to_places(self, by_column: Tensor) -> Tensor:
        return by_column if self.order is None else by_column[..., self.order]

    def to_columns(self, by_place: Tensor) -> Tensor:
        return by_place if self.order is None else by_place[..., self.order.argsort()]

    def label_log_probs(self, y: Tensor) -> Tensor | None:
        """The terms `[..., B, L]` of log P(y) in chain order, or None if gaps in `y` tie them."""
        return None if has_gaps(y) else self._terms(y)

    def shifted(self, by_column: Tensor) -> "Chain":
        """This chain with `by_column [B, L]` added to each label's conditional logit."""
        shift, chain = self.to_places(by_column), copy.copy(self)
        start = self.tree.start + functional.pad(shift, (0, self.tree.num_hidden))
        chain.logits, chain.tree = self.logits + shift, replace(self.tree, start=start)
        return chain

    def rescaled(self, by_column: Tensor) -> "Chain":
        """This chain with each label's conditional logit multiplied by `by_column [L]`."""
        scale, chain, tree = self.to_places(by_column), copy.copy(self), self.tree
        wide = functional.pad(scale, (0, tree.num_hidden), value=1)
        chain.logits = self.logits * scale
        chain.tree = Tree(tree.start * wide, tree.steps * wide, tree.out * scale)
        return chain

    def condition(self, y: Tensor) -> Joint:
        if not self.logits.sum().isfinite():  # only then can labels have probability 0
            return super().condition(y)
        return Conditioned(self, self.as_targets(y))

    def log_prob(self, y: Tensor) -> Tensor:
        y = self.as_targets(y)
        if not has_gaps(y):
            return self._log_prob(y)
        if y.ndim > 2:
            return super().log_prob(y)
        # Gaps after the last observed label sum to 1, as if they were certain to be 0.
        last = self.to_columns((~self.to_places(y).isnan()).flip(-1).cumsum(-1).flip(-1) == 0)
        certain = self.shifted(torch.zeros_like(y).masked_fill(last, -torch.inf))
        return Joint.log_prob(certain, y.masked_fill(last, 0))

    def _terms(self, y: Tensor) -> Tensor:
        y = self.to_places(y)
        return bernoulli_log_prob(self.tree.logits_along(y), y)

    def _log_prob(self, y: Tensor) -> Tensor:
        return self._terms(y).sum(-1)

    def log_prob_table(self) -> Tensor:
        sets, table = self._all_sets(), self.logits.new_zeros(len(self), 1)
        for place in range(self.num_labels):
            logits = self.tree.logits_after(all_label_sets(place, sets))
            children = [table + bernoulli_log_prob(logits, bit) for bit in (0, 1)]
            table = torch.stack(children, -1).flatten(1)
        if self.order is None:
            return table
        bits = table.unflatten(1, [2] * self.num_labels)
        return bits.permute(0, *(self.order.argsort() + 1).tolist()).flatten(1)

    def row_cost(self, sampling: Sampling) -> int:
        if self.enumerable:
            return 2**self.num_labels * (1 + self.tree.num_hidden)
        return sampling.count * self.tree.start.shape[1]

    def _walk(self, thresholds: Tensor) -> tuple[Tensor, Tensor]:
        labels, logits = walk(self.tree, thresholds)
        return self.to_columns(labels), logits

    def _noise(self, sampling: Sampling) -> Tensor:
        return sampling.uniform(self.num_labels, self.logits).logit()[None]

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        count = math.prod(sample_shape)

        def draw(part: Chain) -> Tensor:
            uniform = part.logits.new_empty(part.num_labels, len(part), count).uniform_()
            return part._walk(uniform.logit_(1e-30).permute(1, 2, 0))[0]

        draws = self.by_rows(draw, max(count, 1) * self.tree.start.shape[1])
        return draws.transpose(0, 1).reshape(*sample_shape, *self.logits.shape)

    def _propose(self, y: Tensor, sampling: Sampling) -> tuple[Tensor, Tensor]:
        known = self.to_places(y)[:, None]
        thresholds = self._noise(sampling).where(known.isnan(), (0.5 - known) * torch.inf)
        labels, logits = walk(self.tree, thresholds)
        log_prob = bernoulli_log_prob(logits, labels).where(known.isnan(), 0).sum(-1)
        return self.to_columns(labels).transpose(0, 1), log_prob.T

    def _estimate(self, sampling: Sampling) -> tuple[Outcomes, Tensor]:
        """Samples, and marginals from their conditionals, which vary less than their bits."""
        labels, logits = self._walk(self._noise(sampling))
        weights = labels.new_full(labels.shape[:2], 1 / sampling.count)
        marginals = logits.sigmoid_().mean(1)
        return Outcomes(labels, weights), self.to_columns(marginals)

    def _sampled(self, sampling: Sampling) -> Outcomes:
        return self._estimate(sampling)[0]

    def _marginals(self, sampling: Sampling) -> Tensor:
        return super()._marginals(sampling) if self.enumerable else self._estimate(sampling)[1]

    def size_marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> SizeMarginals:
        if self.enumerable:
            return super().size_marginals(sampling)
        outcomes, marginals = self._estimate(sampling)
        positive, empty = outcomes.size_marginals()
        # Samples only split each marginal by size. One more, spread like all positives together,
        # serves the labels that were never drawn.
        typical = positive.sum(1, keepdim=True)
        typical[..., 0] += 1e-12
        positive += typical / typical.sum(-1, keepdim=True) / sampling.count
        return SizeMarginals(positive * (marginals / positive.sum(-1))[..., None], empty)

    def beam_sets(self, width: int) -> Tensor:
        """The label sets `[B, width, L]` that end a beam search, best first."""
        cost = width * self.tree.start.shape[1]
        return self.by_rows(lambda part: part.to_columns(beam(part.tree, width)[0]), cost)

    def beam(self, width: int) -> Tensor:
        def best(part: Chain) -> Tensor:
            if torch.compiler.is_compiling():
                return part.beam_sets(width)[:, 0]
            if width == 1:
                return part._walk(part.logits.new_zeros(1, 1, part.num_labels))[0][:, 0]
            return part.to_columns(best_of_beam(part.tree, width))

        return self.by_rows(best, width * self.tree.start.shape[1]).contiguous()

    def _search(self, k: int, budget: int | None, epsilon: float) -> TopSets:
        def in_columns(part: Chain) -> TopSets:
            found = search(part.tree, k, budget, epsilon)
            return found._replace(labels=part.to_columns(found.labels))

        return self.by_rows(in_columns, k * self.tree.start.shape[1])

    def _top_sets(self, k: int, budget: int | None) -> TopSets:
        if self.enumerable and k > 8 and budget is None:
            return super()._top_sets(k, budget)
        return self._search(k, budget, 0.0)

    def top_sets_within(
        self, k: int, budget: int | None, known: Tensor | None, rules: Rules | None
    ) -> TopSets:
        placed = rules and rules.to(self.logits, self.order)

        def in_columns(part: Chain, known: Tensor | None = None) -> TopSets:
            fixed = None if known is None else part.to_places(known)
            found = search_within(part.tree, k, budget, fixed, placed)
            return found._replace(labels=part.to_columns(found.labels))

        aligned = () if known is None else (known,)
        return self.by_rows(in_columns, k * self.tree.start.shape[1], *aligned)

    def epsilon_search(self, epsilon: float, budget: int | None = None) -> Tensor:
        # There are at most 1 / epsilon nodes: their prefixes exclude one another.
        enough = math.ceil(min(8 / epsilon, 2**14)) if epsilon else None
        return self._search(1, budget or enough, epsilon).labels[:, 0]
