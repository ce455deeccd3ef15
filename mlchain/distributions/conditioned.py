"""A joint distribution given some of its labels."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor

from mlchain.distributions.joint import Joint, sample_outcomes
from mlchain.distributions.outcomes import (
    DEFAULT_SAMPLING,
    EXACT_LABELS,
    Outcomes,
    Sampling,
    TopSets,
)
from mlchain.distributions.rules import Rules
from mlchain.errors import InputError

_DRAWS_PER_SAMPLE = 2  # weighted draws are worth less than plain ones


def check_possible(log_evidence: Tensor) -> None:
    impossible = log_evidence.isneginf().nonzero()
    if len(impossible):
        raise InputError(f"The labels given for row {int(impossible[0])} have probability 0.")


def agrees(y: Tensor, known: Tensor) -> Tensor:
    """Whether each set of `y` holds the labels of `known` that are not NaN."""
    return ~((y - known).abs() == 1).any(-1)


def merged(known: Tensor, more: Tensor) -> Tensor:
    check_possible(agrees(more, known).log())
    return more.where(known.isnan(), known)


class Conditioned(Joint):
    """P(y | x, known labels): exact for rows with up to 12 unknown labels, sampled beyond.

    The normaliser is worked out only by the queries that need it. The mode does not.
    """

    per_row = ("known", "base")

    def __init__(self, base: Joint, known: Tensor) -> None:
        self.base, self.known, self.num_labels = base, known, base.num_labels

    def condition(self, y: Tensor) -> Joint:
        return self.base.condition(merged(self.known, self.as_targets(y)))

    def constrain(self, rules: Rules) -> Joint:
        return self.base.constrain(rules).condition(self.known)

    def log_evidence(self) -> Tensor:
        """The log-probability `[B]` that the base gives to what is known."""
        return self.base.log_prob(self.known)

    def _log_prob(self, y: Tensor) -> Tensor:
        log_prob = self.base._log_prob(y) - self.log_evidence()
        return log_prob.masked_fill(~agrees(y, self.known), -torch.inf)

    def log_prob(self, y: Tensor) -> Tensor:
        y = self.as_targets(y)
        log_prob = self.base.log_prob(y.where(~y.isnan(), self.known)) - self.log_evidence()
        return log_prob.masked_fill(~agrees(y, self.known), -torch.inf)

    def log_prob_table(self) -> Tensor:
        possible = agrees(self._all_sets(), self.known[:, None])
        return self.base.log_prob_table().masked_fill(~possible, -torch.inf).log_softmax(1)

    def row_cost(self, sampling: Sampling) -> int:
        gaps = self.known.isnan().sum(-1)
        few = gaps[gaps <= EXACT_LABELS]
        exact = 2 ** int(few.max()) if len(few) else 1
        drawn = Sampling(min(max(exact, _DRAWS_PER_SAMPLE * sampling.count), 2**20))
        return max(self.num_labels * drawn.count, self.base.row_cost(drawn))

    def _sampled(self, sampling: Sampling) -> Outcomes:
        few = self.known.isnan().sum(-1) <= EXACT_LABELS
        drawn = Sampling(min(_DRAWS_PER_SAMPLE * sampling.count, 2**20), sampling.seed)
        parts = [self.base[rows].completions(self.known[rows], drawn) for rows in (few, ~few)]
        labels = self.known.nan_to_num(0)[:, None].repeat(1, max(len(p[0]) for p in parts), 1)
        weights = labels.new_zeros(labels.shape[:2])
        for rows, (filled, log_weights) in zip((few, ~few), parts, strict=True):
            labels[rows, : len(filled)] = filled.transpose(0, 1)
            weights[rows, : len(filled)] = log_weights.softmax(0).T
        return Outcomes(labels, weights)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = self.by_rows(
            lambda part: sample_outcomes(part.outcomes(), sample_shape).movedim(-2, 0),
            self.row_cost(DEFAULT_SAMPLING),
        )
        return draws.movedim(0, -2)

    def _search(self, k: int, budget: int | None) -> TopSets:
        """The top sets, with the log-probabilities of the base."""
        return self.base.top_sets_within(k, budget, self.known, None)

    @torch.no_grad()
    def argmax(self) -> Tensor:
        return self._search(1, None).labels[:, 0]

    def _top_sets(self, k: int, budget: int | None) -> TopSets:
        if self.enumerable and budget is None:
            return super()._top_sets(k, budget)
        labels, log_prob, gap = self._search(k, budget)

        def evidence(part: Self) -> Tensor:
            return part.log_evidence()

        # A sampled normaliser can fall short of the sets that the search has found.
        total = self.by_rows(evidence, self.row_cost(DEFAULT_SAMPLING))
        return TopSets(labels, log_prob - total.maximum(log_prob.logsumexp(1))[:, None], gap)
