"""A joint distribution given some of its labels."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mlchain.distributions.joint import Joint, sample_outcomes
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, EXACT_LABELS, Outcomes, Sampling
from mlchain.errors import InputError

_COMPLETIONS = 2**EXACT_LABELS


def check_possible(log_evidence: Tensor) -> None:
    impossible = log_evidence.isneginf().nonzero()
    if len(impossible):
        raise InputError(f"The labels given for row {int(impossible[0])} have probability 0.")


class Conditioned(Joint):
    """P(y | x, known labels): exact for rows with up to 12 unknown labels, sampled beyond."""

    per_row = ("known", "log_evidence", "base")

    def __init__(self, base: Joint, known: Tensor) -> None:
        self.base, self.known, self.num_labels = base, known, base.num_labels
        self.log_evidence = base.log_prob(known)
        check_possible(self.log_evidence)

    def _log_prob(self, y: Tensor) -> Tensor:
        contradicts = ((y - self.known).abs() == 1).any(-1)
        return (self.base._log_prob(y) - self.log_evidence).masked_fill(contradicts, -torch.inf)

    def _propose(self, y: Tensor, sampling: Sampling) -> tuple[Tensor, Tensor]:
        return self.base._propose(y.where(~y.isnan(), self.known), sampling)

    def row_cost(self, sampling: Sampling) -> int:
        return self.num_labels * min(2**self.num_labels, _COMPLETIONS)

    def _sampled(self, sampling: Sampling) -> Outcomes:
        labels = self.known.nan_to_num(0)[:, None].repeat(1, _COMPLETIONS, 1)
        weights = labels.new_zeros(labels.shape[:2])
        few = self.known.isnan().sum(-1) <= EXACT_LABELS
        for rows in (few, ~few):
            filled, log_weights = self.base[rows].completions(
                self.known[rows], Sampling(_COMPLETIONS, sampling.seed)
            )
            labels[rows, : len(filled)] = filled.transpose(0, 1)
            weights[rows, : len(filled)] = log_weights.softmax(0).T
        return Outcomes(labels, weights)

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        draws = self.by_rows(
            lambda part: sample_outcomes(part.outcomes(), sample_shape).movedim(-2, 0),
            self.row_cost(DEFAULT_SAMPLING),
        )
        return draws.movedim(0, -2)
