"""The best prediction for any task loss."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mlchain.decoders.base import SamplingDecoder
from mlchain.distributions import Distribution, Joint
from mlchain.distributions.base import chunk_size
from mlchain.distributions.outcomes import Outcomes, all_label_sets
from mlchain.losses.names import as_task_loss
from mlchain.losses.task import CountLoss, TaskLoss

_CANDIDATES = 32


def loss_table(task_loss: TaskLoss, truths: Tensor, predictions: Tensor) -> Tensor:
    """The loss `[..., S, C]` of each of `predictions [..., C, L]` on `truths [..., S, L]`."""
    if isinstance(task_loss, CountLoss):
        true, predicted = truths.sum(-1)[..., None], predictions.sum(-1)[..., None, :]
        labels = truths.new_tensor(truths.shape[-1])
        return task_loss.from_counts(truths @ predictions.mT, true, predicted, labels)
    batch = torch.broadcast_shapes(truths.shape[:-2], predictions.shape[:-2])
    step = max(1, chunk_size(truths.device) // max(1, batch.numel() * truths.shape[-2:].numel()))
    parts = [
        task_loss(*torch.broadcast_tensors(truths[..., None, :], part[..., None, :, :]))
        for part in predictions.split(step, -2)
    ]
    return torch.cat(parts, -1).to(truths.dtype)


def expected_loss(task_loss: TaskLoss, outcomes: Outcomes, predictions: Tensor) -> Tensor:
    """The risk `[B, C]` of each of `predictions [B, C, L]`."""
    return (outcomes.weights[:, None] @ loss_table(task_loss, outcomes.labels, predictions))[:, 0]


@dataclass(frozen=True)
class MinimumRisk(SamplingDecoder):
    """The label set with the lowest expected `task_loss(y, prediction)`.

    Exact up to 12 labels. Beyond, the risk is estimated by ancestral sampling, for these
    candidates: some of the samples, the joint mode, and the top k labels for many k.
    """

    name = "minimum_risk"
    needs = "outcomes"
    task_loss: TaskLoss | str = "jaccard"

    def __post_init__(self) -> None:
        super().__post_init__()
        as_task_loss(self.task_loss)

    def is_informative(self, dist: Distribution) -> bool:
        return False

    def decode(self, dist: Joint) -> Tensor:
        if not dist.enumerable:
            cost = (
                dist.row_cost(self.sampling)
                + 3 * _CANDIDATES * dist[:1].outcomes(self.sampling).weights.shape[1]
            )
            return dist.by_rows(self._best_candidate, cost, dist.argmax())
        sets = all_label_sets(dist.num_labels, torch.empty(0, device=dist.device, dtype=dist.dtype))
        table = loss_table(as_task_loss(self.task_loss), sets, sets)
        return dist.by_rows(
            lambda part: sets[(part.log_prob_table().exp() @ table).argmin(1)],
            dist.row_cost(self.sampling) + len(sets),
        )

    def _best_candidate(self, dist: Joint, mode: Tensor) -> Tensor:
        outcomes = dist.outcomes(self.sampling)
        likeliest = outcomes.weights.argsort(descending=True, stable=True)[:, :_CANDIDATES]
        draws = outcomes.take(likeliest)
        small = torch.arange(min(dist.num_labels + 1, _CANDIDATES), device=dist.device)
        sizes = torch.cat([small.expand(len(dist), -1), draws.sum(-1).long()], 1)
        ranks = outcomes.marginals().argsort(descending=True, stable=True).argsort()
        tops = (ranks[:, None] < sizes[..., None]).to(dist.dtype)
        candidates = torch.cat([mode[:, None], tops, draws], 1)
        best = expected_loss(as_task_loss(self.task_loss), outcomes, candidates).argmin(1)
        return candidates.take_along_dim(best[:, None, None], 1)[:, 0]
