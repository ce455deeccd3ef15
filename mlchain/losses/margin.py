"""What the losses with a margin share: a rival set's score plus its task loss."""

from typing import Literal

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from mlchain.distributions import Distribution, SetScores
from mlchain.distributions.graph import Graph
from mlchain.distributions.joint_scores import JointScores, single_flips
from mlchain.distributions.outcomes import all_label_sets
from mlchain.distributions.pairwise_scores import PairwiseScores
from mlchain.errors import InputError
from mlchain.losses.base import Loss
from mlchain.losses.names import as_task_loss
from mlchain.losses.task import CountLoss, Hamming, TaskLoss
from mlchain.precision import product
from mlchain.tracing import occurs

SetScorer = PairwiseScores | JointScores


class WrongLabels(CountLoss):
    """Hamming loss counted in labels."""

    def from_counts(self, hits: Tensor, true: Tensor, predicted: Tensor, labels: Tensor) -> Tensor:
        return true + predicted - 2 * hits


def soft_max(values: Tensor, temperature: float) -> Tensor:
    """temperature * logsumexp(values / temperature) over the last dimension: at 0, the maximum."""
    if not temperature:
        return values.amax(-1)
    # Far-off terms count for nothing, and their exponentials would be slow subnormal numbers.
    top = values.detach().amax(-1, keepdim=True)
    return top[..., 0] + temperature * ((values - top) / temperature).clamp(min=-50).logsumexp(-1)


class MarginLoss(Loss):
    """`margin` is a task loss, the name of one, or None for the number of wrong labels."""

    needs = "argmax"
    calibrated = False

    def __init__(
        self,
        margin: TaskLoss | str | None = None,
        reduction: Literal["mean", "sum", "none"] = "mean",
    ) -> None:
        super().__init__(reduction)
        self.margin = WrongLabels() if margin is None else as_task_loss(margin)
        self.by_label = isinstance(self.margin, Hamming | WrongLabels)

    def scorer_of(self, dist: Distribution) -> SetScorer:
        dist = dist.scorer()
        if isinstance(dist, SetScorer):
            return dist
        if isinstance(dist, SetScores):
            raise InputError(
                f"{type(self).__name__} needs a score for every label set, and this model scores "
                "only those seen in training. Use loss=cost_sensitive, or model=ssvm."
            )
        dist.require("scores", self)
        scores = dist.scores  # type: ignore[attr-defined]
        return PairwiseScores(scores, scores.new_zeros(0), Graph.unlinked(dist.num_labels))

    def label_costs(self, y: Tensor) -> Tensor:
        """The price `[B, L]` of getting each label wrong, for a margin that is their sum."""
        observed = (~y.isnan()).to(y.dtype)
        if isinstance(self.margin, WrongLabels):
            return observed
        return observed / observed.sum(-1, keepdim=True).clamp(min=1)

    def tilted(self, scores: PairwiseScores, y: Tensor) -> Tensor:
        """Unary scores that include a margin `by_label`, up to a constant."""
        return scores.unary + self.label_costs(y) * (1 - 2 * y).nan_to_num(0)

    def cost(self, y: Tensor, rivals: Tensor) -> Tensor:
        cost = self.margin(*torch.broadcast_tensors(y, rivals)).to(y.dtype)
        if occurs(cost.isnan().any(), "The margin gave NaN."):
            raise InputError(
                "The margin gave NaN. A task loss must be a number for every pair of label sets, "
                "and leave out the labels that are not observed (NaN in `y`)."
            )
        return cost

    def flip_costs(self, y: Tensor, rival: Tensor) -> Tensor:
        """What flipping each label of `rival [B, L]` adds to its margin, `[B, L]`."""
        if not isinstance(self.margin, CountLoss):
            return (self.cost(y, single_flips(rival)) - self.cost(y, rival)).T
        hits, true, size, labels = (count[:, None] for count in self.margin.counts(y, rival))
        step = (1 - 2 * rival) * ~y.isnan()
        after = self.margin.from_counts(hits + step * y.nan_to_num(0), true, size + step, labels)
        return after - self.margin.from_counts(hits, true, size, labels)

    def flip_memory(self, num_labels: int) -> int:
        return num_labels * (1 if isinstance(self.margin, CountLoss) else num_labels)

    def enumerated(self, scores: SetScorer, y: Tensor, temperature: float) -> Tensor:
        """The `soft_max` `[B]` of score + margin over every label set."""
        sets = all_label_sets(scores.num_labels, y)

        def top(part: SetScorer, y: Tensor) -> Tensor:
            return soft_max(part.score_table(sets) + self._cost_table(y, sets), temperature)

        # Tables are made again for the gradient, so that only one chunk of them is ever held.
        return scores.by_rows(
            lambda part, y: checkpoint(top, part, y, use_reentrant=False),
            len(sets) * self.flip_memory(scores.num_labels) // scores.num_labels,
            y,
        )

    def _cost_table(self, y: Tensor, sets: Tensor) -> Tensor:
        if not isinstance(self.margin, CountLoss):
            return self.cost(y[:, None], sets)
        truth, observed = y.nan_to_num(0), (~y.isnan()).to(y.dtype)
        true, labels = truth.sum(1, keepdim=True), observed.sum(1, keepdim=True)
        hits, size = product(truth, sets.T), product(observed, sets.T)
        return self.margin.from_counts(hits, true, size, labels)
