"""The best prediction for any task loss."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.decoders.base import SamplingDecoder
from mlchain.distributions import Distribution, Joint
from mlchain.distributions.base import chunk_size
from mlchain.distributions.constrained import Constrained
from mlchain.distributions.outcomes import Outcomes, all_label_sets
from mlchain.errors import check_count
from mlchain.losses.names import as_task_loss, check_finite
from mlchain.losses.task import CountLoss, TaskLoss

_CANDIDATES = 32
_ROUNDING = 1e-5


def loss_table(task_loss: TaskLoss, truths: Tensor, predictions: Tensor) -> Tensor:
    """The loss `[..., S, C]` of each of `predictions [..., C, L]` on `truths [..., S, L]`."""
    if isinstance(task_loss, CountLoss):
        true, predicted = truths.sum(-1)[..., None], predictions.sum(-1)[..., None, :]
        labels = truths.new_tensor(truths.shape[-1])
        return task_loss.from_counts(truths @ predictions.mT, true, predicted, labels)
    batch = torch.broadcast_shapes(truths.shape[:-2], predictions.shape[:-2])
    step = max(1, chunk_size(truths.device) // max(1, batch.numel() * truths.shape[-2:].numel()))
    parts = [
        check_finite(task_loss(truths[..., None, :], part[..., None, :, :]))
        for part in predictions.split(step, -2)
    ]
    return torch.cat(parts, -1).to(truths.dtype)


def expected_loss(task_loss: TaskLoss, outcomes: Outcomes, predictions: Tensor) -> Tensor:
    """The risk `[B, C]` of each of `predictions [B, C, L]`."""
    return (outcomes.weights[:, None] @ loss_table(task_loss, outcomes.labels, predictions))[:, 0]


def _risks_of_flips(task_loss: TaskLoss, outcomes: Outcomes, sets: Tensor) -> Tensor:
    """The risk `[B, 1 + L]` of `sets [B, L]` as they are, and with each label flipped."""
    truths, count = outcomes.labels, sets.shape[1]
    if not isinstance(task_loss, CountLoss):
        flips = functional.pad(torch.eye(count).to(sets), (0, 0, 1, 0))
        return expected_loss(task_loss, outcomes, (sets[:, None] - flips).abs())
    change = functional.pad(1 - 2 * sets, (1, 0))[:, None]
    hits = (truths @ sets[..., None]).addcmul(functional.pad(truths, (1, 0)), change)
    true, predicted = truths.sum(-1)[..., None], sets.sum(-1)[:, None, None] + change
    table = task_loss.from_counts(hits, true, predicted, sets.new_tensor(count))
    return (outcomes.weights[:, None] @ table)[:, 0]


def descend(
    task_loss: TaskLoss, dist: Joint, outcomes: Outcomes, start: Tensor, steps: int
) -> Tensor:
    """Improve `start [B, L]` by the best allowed flip of one label, up to `steps` times."""
    sets, rows = start.clone(), torch.arange(len(start), device=start.device)
    for _ in range(steps):
        if not len(rows):
            break
        risks = _risks_of_flips(task_loss, outcomes, sets[rows])
        if isinstance(dist, Constrained):
            free = dist.rules.allows_flips(sets[rows]) & dist.known[rows].isnan()
            risks[:, 1:].masked_fill_(~free, torch.inf)
        lowest, label = risks[:, 1:].min(1)
        moving = lowest < risks[:, 0] - _ROUNDING * risks[:, 0].abs()
        rows, label = rows[moving], label[moving]
        sets[rows, label] = 1 - sets[rows, label]
        labels = outcomes.labels if outcomes.labels.ndim == 2 else outcomes.labels[moving]
        outcomes = Outcomes(labels, outcomes.weights[moving])
    return sets


def _lowest(dist: Joint, risks: Tensor, sets: Tensor) -> Tensor:
    """Where the lowest of `risks [B, C]` is, among the `sets [C, B or 1, L]` that are allowed."""
    if isinstance(dist, Constrained):
        risks = risks.masked_fill(~dist.allows(sets).T, torch.inf)
    return risks.argmin(1)


@dataclass(frozen=True)
class MinimumRisk(SamplingDecoder):
    """The label set with the lowest expected `task_loss(y, prediction)`.

    Exact up to 12 labels. Beyond, the risk is estimated by ancestral sampling, for these
    candidates: some of the samples, the joint mode, and the top k labels for many k. The best
    of them is then improved by up to `steps` flips of one label.
    """

    name = "minimum_risk"
    needs = "outcomes"
    task_loss: TaskLoss | str = "jaccard"
    steps: int = 100

    def __post_init__(self) -> None:
        super().__post_init__()
        as_task_loss(self.task_loss)
        check_count("steps", self.steps, least=0)

    def is_informative(self, dist: Distribution) -> bool:
        return False

    def decode(self, dist: Joint) -> Tensor:
        if not dist.enumerable:
            return dist.by_rows(self._best_candidate, self.row_cost(dist), self._seeds(dist))
        sets = all_label_sets(dist.num_labels, torch.empty(0, device=dist.device, dtype=dist.dtype))
        table = loss_table(as_task_loss(self.task_loss), sets, sets)

        def best(part: Joint) -> Tensor:
            return sets[_lowest(part, part.beliefs().log_prob_table().exp() @ table, sets[:, None])]

        return dist.by_rows(best, dist.row_cost(self.sampling) + len(sets))

    def row_cost(self, dist: Joint) -> int:
        """About how many numbers of memory a search needs for one row."""
        count, outcomes = (
            dist.num_labels,
            dist[:1].beliefs().outcomes(self.sampling).weights.shape[1],
        )
        neighbours = 0 if isinstance(as_task_loss(self.task_loss), CountLoss) else count**2
        return dist.row_cost(self.sampling) + outcomes * max(3 * _CANDIDATES, count) + neighbours

    def _seeds(self, dist: Joint) -> Tensor:
        """The mode and, since rules may forbid every other candidate, more allowed sets."""
        seeds = [dist.argmax()]
        if isinstance(dist, Constrained):
            p = dist.beliefs().marginals(self.sampling)
            seeds += [dist.best_allowed(p - cut) for cut in (0.15, 0.3, 0.5)]
        return torch.stack(seeds, 1)

    def _best_candidate(self, dist: Joint, seeds: Tensor) -> Tensor:
        outcomes = dist.beliefs().outcomes(self.sampling)
        likeliest = outcomes.weights.argsort(descending=True, stable=True)[:, :_CANDIDATES]
        draws = outcomes.take(likeliest)
        small = torch.arange(min(dist.num_labels + 1, _CANDIDATES), device=dist.device)
        sizes = torch.cat([small.expand(len(dist), -1), draws.sum(-1).long()], 1)
        ranks = outcomes.marginals().argsort(descending=True, stable=True).argsort()
        tops = (ranks[:, None] < sizes[..., None]).to(dist.dtype)
        candidates = torch.cat([seeds, tops, draws], 1)
        task_loss = as_task_loss(self.task_loss)
        risks = expected_loss(task_loss, outcomes, candidates)
        best = _lowest(dist, risks, candidates.transpose(0, 1))
        start = candidates.take_along_dim(best[:, None, None], 1)[:, 0]
        return descend(task_loss, dist, outcomes, start, self.steps)
