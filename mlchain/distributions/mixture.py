"""A weighted sum of joint distributions."""

from collections.abc import Sequence
from typing import Self

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.base import as_rows, put_rows
from mlchain.distributions.conditioned import check_possible
from mlchain.distributions.joint import Joint, draw_positions
from mlchain.distributions.outcomes import (
    DEFAULT_SAMPLING,
    Outcomes,
    Sampling,
    SizeMarginals,
    TopSets,
)
from mlchain.distributions.powerset import log_sum
from mlchain.errors import InputError

_SETS_PER_MEMBER = 8


class Mixture(Joint):
    """P(y) = sum over m of softmax(logits)[:, m] * members[m].P(y), with `logits [B, M]`.

    Expectations are as exact as the members'. Past 12 labels, the top sets come from rescoring
    each member's own, with a bound on what that can miss.
    """

    per_row = ("log_weights",)

    def __init__(self, members: Sequence[Joint], logits: Tensor) -> None:
        self.members = list(members)
        self.log_weights = as_rows(logits, "logits").log_softmax(-1)
        shapes = {(len(member), member.num_labels) for member in members}
        if len(shapes) != 1 or self.log_weights.shape != (len(members[0]), len(members)):
            raise InputError("A mixture needs members of one shape, and logits [rows, members].")
        self.num_labels = members[0].num_labels

    def __getitem__(self, rows: slice | Tensor) -> Self:
        part = super().__getitem__(rows)
        part.members = [member[rows] for member in self.members]
        return part

    def is_defined(self) -> bool:
        return super().is_defined() and all(member.is_defined() for member in self.members)

    def _mixed(self, log_probs: list[Tensor]) -> Tensor:
        return log_sum(torch.stack(log_probs, -1) + self.log_weights, -1)

    def _log_prob(self, y: Tensor) -> Tensor:
        return self._mixed([member._log_prob(y) for member in self.members])

    def log_prob(self, y: Tensor) -> Tensor:
        return self._mixed([member.log_prob(y) for member in self.members])

    def log_prob_table(self) -> Tensor:
        return self._mixed([member.log_prob_table().T for member in self.members]).T

    def condition(self, y: Tensor) -> "Mixture":
        y = self.as_targets(y)
        evidence = [member.log_prob(y) for member in self.members]
        check_possible(self._mixed(evidence))
        # A member that rules the labels out gets weight 0, and so need not be conditioned.
        members = [
            member.condition(y.masked_fill(log_prob.isneginf()[:, None], torch.nan))
            for member, log_prob in zip(self.members, evidence, strict=True)
        ]
        return Mixture(members, torch.stack(evidence, -1) + self.log_weights)

    def _weighted(self) -> list[tuple[Tensor, Joint]]:
        return list(zip(self.log_weights.exp().T, self.members, strict=True))

    def row_cost(self, sampling: Sampling) -> int:
        return max(member.row_cost(sampling) for member in self.members)

    def marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        total = self.log_weights.new_zeros(len(self), self.num_labels)
        for weight, member in self._weighted():
            total = total.addcmul(weight[:, None], member.marginals(sampling))
        return total.clamp(max=1)

    def size_marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> SizeMarginals:
        positive = self.log_weights.new_zeros(len(self), self.num_labels, 1)
        empty = self.log_weights.new_zeros(len(self))
        for weight, member in self._weighted():
            part = member.size_marginals(sampling)
            extra = part.positive.shape[-1] - positive.shape[-1]
            positive = functional.pad(positive, (0, max(extra, 0))).addcmul(
                weight[:, None, None], functional.pad(part.positive, (0, max(-extra, 0)))
            )
            empty = empty + weight * part.empty
        return SizeMarginals(positive, empty)

    def _sampled(self, sampling: Sampling) -> Outcomes:
        labels, weights = [], []
        for weight, member in self._weighted():
            outcomes = member.outcomes(sampling)
            kept, positions = outcomes.weights.topk(min(sampling.count, outcomes.weights.shape[1]))
            labels.append(outcomes.take(positions))
            weights.append(weight[:, None] * kept / kept.sum(-1, keepdim=True))
        return Outcomes(torch.cat(labels, 1), torch.cat(weights, 1))

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        source = draw_positions(self.log_weights.exp(), sample_shape).T
        source = source.reshape(*sample_shape, len(self), 1)
        draws = self.members[0].sample(sample_shape)
        for position, member in enumerate(self.members[1:], 1):
            draws = torch.where(source == position, member.sample(sample_shape), draws)
        return draws

    def _top_sets(self, k: int, budget: int | None) -> TopSets:
        if self.enumerable:
            return super()._top_sets(k, budget)
        cost = len(self.members) * k * _SETS_PER_MEMBER * self.num_labels
        # Most rows are settled by one set more than was asked for.
        found = self.by_rows(lambda part: part._rescored(k, k + 1, budget), cost)
        rows = (found.gap > 0).nonzero()[:, 0]
        wider = self[rows].by_rows(
            lambda part: part._rescored(k, k * _SETS_PER_MEMBER, budget), cost
        )
        put_rows(found, rows, wider)
        return found

    def _rescored(self, k: int, per_member: int, budget: int | None) -> TopSets:
        tops = [member.top_sets(per_member, budget) for member in self.members]
        ceiling = self._mixed([(top.log_prob[:, -1] + top.gap).nan_to_num(0, 0) for top in tops])
        return self.best_of(torch.cat([top.labels for top in tops], 1), k, ceiling)
