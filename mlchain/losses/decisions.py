"""What the losses that train a chain on its own decisions have in common."""

from typing import Literal, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.policy import NodePolicy, Policy
from mlchain.errors import check_count
from mlchain.losses.base import Loss
from mlchain.losses.names import as_task_loss, check_finite
from mlchain.losses.task import TaskLoss

ROLLED_OUT_LEVELS = 32
_LEAST_PRIORITY = 0.02


class Examples(NamedTuple):
    """Weighted binary examples: `gains` is how much less a node's 1 costs than its 0.

    They are `[B, P, L]`, at the nodes along `paths [B, P, L]`, or `[B, 2^L - 1]` with no paths.
    """

    gains: Tensor
    paths: Tensor | None = None


class DecisionLoss(Loss):
    """A weighted logistic loss on binary examples that the model's own decisions make.

    The examples move as the model learns, so the value says little about progress. In `eval()`
    mode it is instead the task loss of the prediction plus the loss for a unit of weight.
    """

    needs = "roll_out"
    calibrated = False

    def __init__(
        self,
        task_loss: TaskLoss | str,
        rounds: int,
        reduction: Literal["mean", "sum", "none"] = "mean",
    ) -> None:
        super().__init__(reduction)
        check_count("rounds", rounds)
        self.task_loss, self.rounds = as_task_loss(task_loss), rounds

    def examples(self, dist: Policy, y: Tensor) -> Examples:
        raise NotImplementedError

    def freeze(self, dist: Policy, y: Tensor) -> Examples:
        with torch.no_grad(), torch.autocast(dist.device.type, enabled=False):
            return self.examples(dist, dist.as_targets(y))

    def per_row(self, dist: Policy, y: Tensor | Examples) -> Tensor:
        examples = y if isinstance(y, Examples) else self.freeze(dist, y)
        total = _terms(dist, examples).sum(1)
        if self.training or isinstance(y, Examples):
            return total
        weight = examples.gains.abs().flatten(1).sum(1)
        return self.task_loss(dist.as_targets(y), dist.argmax()) + total / weight.clamp(min=1e-9)

    def per_label(self, dist: Policy, y: Tensor | Examples) -> Tensor | None:
        """One term for each classifier."""
        examples = y if isinstance(y, Examples) else self.freeze(dist, y)
        terms = _terms(dist, examples)
        if isinstance(dist, NodePolicy):
            return terms if examples.paths is None else None
        if examples.paths is not None:
            return terms
        levels = terms.split([2**level for level in range(dist.num_labels)], 1)
        return torch.stack([level.sum(1) for level in levels], 1)

    def costs(self, dist: Policy, y: Tensor, leaves: Tensor) -> Tensor:
        """The task loss `[B, S]` of `leaves [B or 1, S, L]`, which are in chain order."""
        return check_finite(self.task_loss(y[:, None], dist.to_columns(leaves)).to(dist.dtype))

    def rolled_out(self, dist: Policy, y: Tensor, paths: Tensor) -> Examples:
        """Examples along `paths`, from letting the model finish after each node's 0 and its 1."""

        def gains(part: Policy, y: Tensor, paths: Tensor) -> Tensor:
            levels, weights = _sampled_levels(part, y, paths)
            places = torch.arange(part.num_labels, device=part.device)
            prefixes = fixing(paths)[:, :, None].where(places < levels[..., None], 0)
            costs = []
            for bit in (0, 1):
                thresholds = prefixes.scatter_(-1, levels[..., None], (0.5 - bit) * torch.inf)
                costs.append(self.costs(part, y, part.roll_out(thresholds.flatten(1, 2))))
            gains = (costs[0] - costs[1]).view_as(weights) * weights / paths.shape[1]
            return torch.zeros_like(paths).scatter_(-1, levels, gains)

        count = dist.num_labels
        cost = paths.shape[1] * min(count, ROLLED_OUT_LEVELS) * (count + dist.cell_cost)
        return Examples(dist.by_rows(gains, cost, y, paths), paths)


def fixing(labels: Tensor) -> Tensor:
    """Thresholds that hold a path to `labels`, and leave it to the model where they are NaN."""
    return ((0.5 - labels) * torch.inf).nan_to_num_(0, torch.inf, -torch.inf)


def _terms(dist: Policy, examples: Examples) -> Tensor:
    gains, paths = examples
    scores = dist.node_scores() if paths is None else dist.scores_along(paths)
    terms = gains.abs() * functional.softplus(-gains.sign() * scores)
    return terms if paths is None else terms.sum(1)


def _sampled_levels(dist: Policy, y: Tensor, paths: Tensor) -> tuple[Tensor, Tensor]:
    """The levels `[B, P, n]` to roll out from, and weights that make up for those left out.

    Priority sampling favours the decisions that are in doubt or wrong, and keeps the sum unbiased.
    """
    if dist.num_labels <= ROLLED_OUT_LEVELS:
        levels = torch.arange(dist.num_labels, device=dist.device).expand_as(paths)
        return levels, torch.ones_like(paths)
    truth, lean = dist.to_places(y)[:, None].nan_to_num(0), dist.scores_along(paths).sigmoid()
    priority = lean.maximum(truth) + _LEAST_PRIORITY
    keys, levels = (priority / (1 - torch.rand_like(priority))).topk(ROLLED_OUT_LEVELS + 1)
    levels = levels[..., :-1]
    return levels, (keys[..., -1:] / priority.gather(-1, levels)).clamp(min=1)
