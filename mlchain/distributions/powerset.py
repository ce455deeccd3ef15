"""A softmax over a list of label sets."""

from collections.abc import Sequence

import torch
from torch import Tensor

from mlchain.distributions.base import as_rows
from mlchain.distributions.conditioned import check_possible
from mlchain.distributions.joint import Joint, sample_outcomes
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Outcomes, Sampling, TopSets
from mlchain.distributions.set_scores import SetScores
from mlchain.errors import InputError
from mlchain.precision import product


def check_label_sets(sets: Tensor) -> None:
    binary = sets.ndim == 2 and bool(((sets == 0) | (sets == 1)).all())
    if not binary or len(sets.bool().unique(dim=0)) < len(sets):
        raise InputError("label_sets must be a [sets, labels] table of distinct 0/1 rows.")


class Powerset(Joint):
    """P(label_sets[k]) = softmax(logits)[:, k], and 0 for any other set. Every query is exact.

    Shapes: `logits [B, K]`, and `label_sets [K, L]` with distinct 0/1 rows. `checked` says that
    they are known to be, and spares a sort of them for each batch.

    >>> Powerset(torch.tensor([[0.0, 0.0]]), torch.tensor([[0, 1], [1, 1]])).marginals()
    tensor([[0.5000, 1.0000]])
    """

    per_row = ("logits",)

    def __init__(self, logits: Tensor, label_sets: Tensor, checked: bool = False) -> None:
        self.logits = as_rows(logits, "logits").log_softmax(-1)
        self.label_sets = as_rows(label_sets, "label_sets").to(self.logits)
        if len(self.label_sets) != self.logits.shape[1]:
            raise InputError(f"Got {self.logits.shape[1]} logits for {len(label_sets)} label sets.")
        if not (checked or torch.compiler.is_compiling()):
            check_label_sets(self.label_sets)
        self.num_labels = self.label_sets.shape[1]

    def scorer(self) -> SetScores:
        return SetScores(self.logits, self.label_sets)

    def _matching(self, y: Tensor) -> Tensor:
        """The logits `[..., B, K]`, at -inf for the sets that contradict `y`."""
        agreement = product((2 * y - 1).nan_to_num(0), self.label_sets.T)
        return self.logits.where(agreement == y.nansum(-1, keepdim=True), -torch.inf)

    def _log_prob(self, y: Tensor) -> Tensor:
        return log_sum(self._matching(y), -1)

    def log_prob(self, y: Tensor) -> Tensor:
        return self._log_prob(self.as_targets(y))

    def log_prob_table(self) -> Tensor:
        powers = 2 ** torch.arange(self.num_labels, device=self.device).flip(0)
        table = self.logits.new_full((len(self), len(self._all_sets())), -torch.inf)
        return table.index_copy(1, (self.label_sets.long() * powers).sum(-1), self.logits)

    def condition(self, y: Tensor) -> "Powerset":
        logits = self._matching(self.as_targets(y))
        check_possible(logits.amax(-1))
        return Powerset(logits, self.label_sets, checked=True)

    def row_cost(self, sampling: Sampling) -> int:
        return len(self.label_sets) + self.num_labels * min(self.num_labels, 32)

    def outcomes(self, sampling: Sampling = DEFAULT_SAMPLING) -> Outcomes:
        return Outcomes(self.label_sets, self.logits.exp())

    def sample(self, sample_shape: Sequence[int] = ()) -> Tensor:
        return sample_outcomes(self.outcomes(), sample_shape)

    def _top_sets(self, k: int, budget: int | None) -> TopSets:
        log_prob, positions = self.logits.topk(min(k, len(self.label_sets)))
        return TopSets(self.label_sets[positions], log_prob, log_prob.new_zeros(len(self)))


def log_sum(log_terms: Tensor, dim: int) -> Tensor:
    """`logsumexp`, but with a gradient of 0 rather than NaN where every term is -inf."""
    nothing = log_terms.detach().amax(dim, keepdim=True).isneginf()
    total = log_terms.masked_fill(nothing, 0).logsumexp(dim)
    return total.masked_fill(nothing.squeeze(dim), -torch.inf)
