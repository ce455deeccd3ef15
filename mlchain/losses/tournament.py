"""The filter tree's training: a knockout tournament of label sets."""

from typing import Literal

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.outcomes import EXACT_LABELS, all_label_sets
from mlchain.distributions.policy import NodePolicy, Policy
from mlchain.errors import InputError
from mlchain.losses.decisions import DecisionLoss, Examples, fixing
from mlchain.losses.task import SubsetZeroOne, TaskLoss
from mlchain.tracing import has_gaps


class Tournament(DecisionLoss):
    """Each node learns which of its two subtrees' winners has the lower `task_loss`.

    An example weighs the difference of the two losses, so that the tree's regret is at most the
    sum of its nodes' weighted regrets. With the examples frozen for each of `rounds` fits, the
    levels become final from the leaves up, one a round at the least.

    If `condensed`, a row trains only the nodes on the way to its labels and to its prediction.
    That is the default unless each node has its own classifier.

    Beygelzimer, Langford and Ravikumar, ALT 2009. Li and Lin, ICML 2014.

    >>> Tournament("subset_zero_one")(NodePolicy(torch.zeros(1, 3)), torch.tensor([[1.0, 0.0]]))
    tensor(1.3863)
    """

    def __init__(
        self,
        task_loss: TaskLoss | str = "subset_zero_one",
        condensed: bool | None = None,
        rounds: int = 12,
        reduction: Literal["mean", "sum", "none"] = "mean",
    ) -> None:
        super().__init__(task_loss, rounds, reduction)
        if condensed not in (True, False, None):
            raise InputError(f"condensed must be true, false or null, not {condensed!r}.")
        self.condensed = condensed

    def examples(self, dist: Policy, y: Tensor) -> Examples:
        if self.condensed or (self.condensed is None and not isinstance(dist, NodePolicy)):
            return self._condensed(dist, y)
        if dist.num_labels > EXACT_LABELS:
            raise InputError(
                f"The whole tournament takes at most {EXACT_LABELS} labels, not "
                f"{dist.num_labels}. Set loss.condensed=true."
            )
        cost = 2**dist.num_labels * (dist.num_labels + dist.cell_cost)
        return Examples(dist.by_rows(self._every_match, cost, y))

    def _condensed(self, dist: Policy, y: Tensor) -> Examples:
        truth = dist.to_places(y)[:, None]
        if isinstance(self.task_loss, SubsetZeroOne) and not has_gaps(y):
            # Only the true set's matches count, until a node below has knocked it out.
            right = ((dist.scores_along(truth) > 0) == truth).to(y.dtype)
            alive = functional.pad(right[..., 1:], (0, 1), value=1).flip(-1).cumprod(-1).flip(-1)
            return Examples((2 * truth - 1) * alive, truth)
        paths = dist.roll_out(torch.cat([fixing(truth), torch.zeros_like(truth)], 1))
        return self.rolled_out(dist, y, paths)

    def _every_match(self, dist: Policy, y: Tensor) -> Tensor:
        costs = self.costs(dist, y, all_label_sets(dist.num_labels, y)[None])
        levels = dist.node_scores().split([2**level for level in range(dist.num_labels)], 1)
        gains = []
        for scores in reversed(levels):
            zero, one = costs[:, 0::2], costs[:, 1::2]
            gains.append(zero - one)
            costs = one.where(scores > 0, zero)
        return torch.cat(gains[::-1], 1)
