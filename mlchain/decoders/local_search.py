"""A search of the output space for any task loss."""

from dataclasses import dataclass

from torch import Tensor

from mlchain.decoders.minimum_risk import MinimumRisk, descend
from mlchain.distributions import Joint
from mlchain.losses.names import as_task_loss


@dataclass(frozen=True)
class LocalSearch(MinimumRisk):
    """From the joint mode, keep flipping the label that lowers the expected `task_loss` most.

    The risk is exact up to 12 labels, and sampled beyond. The answer is a local optimum, or the
    set reached after `steps` flips.

    >>> import torch
    >>> from mlchain.distributions import Factorized
    >>> LocalSearch("f1")(Factorized(torch.tensor([[-0.2, -0.3, -0.4, -5.0]])))
    tensor([[1., 1., 1., 0.]])
    """

    name = "local_search"

    def decode(self, dist: Joint) -> Tensor:
        def from_mode(part: Joint, mode: Tensor) -> Tensor:
            outcomes = part.beliefs().outcomes(self.sampling)
            return descend(as_task_loss(self.task_loss), part, outcomes, mode, self.steps)

        return dist.by_rows(from_mode, self.row_cost(dist), dist.argmax())
