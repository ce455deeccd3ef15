"""Leave undecided what is likely to cost more than asking someone."""

from dataclasses import dataclass

import torch
from torch import Tensor

from mlchain.decoders.base import SamplingDecoder
from mlchain.decoders.label_wise import with_gains
from mlchain.decoders.risk import bayes_prediction, conditional_risk
from mlchain.distributions import Distribution, Probabilistic
from mlchain.errors import InputError
from mlchain.losses.names import as_task_loss
from mlchain.losses.task import TaskLoss


@dataclass(frozen=True)
class Abstain(SamplingDecoder):
    """The best prediction, with NaN where its expected loss is above `cost` (Chow's rule).

    `per="label"` charges 1 for a wrong label. `per="row"` charges `task_loss` for a row.

    >>> from mlchain.distributions import Factorized
    >>> Abstain(0.2)(Factorized(torch.tensor([[0.9, 0.6, 0.1]]).logit()))
    tensor([[1., nan, 0.]])
    """

    name = "abstain"
    needs = "marginals"
    gives = "partial"
    cost: float = 0.2
    per: str = "label"
    task_loss: TaskLoss | str = "subset_zero_one"

    def __post_init__(self) -> None:
        super().__post_init__()
        as_task_loss(self.task_loss)
        if self.per not in ("label", "row"):
            raise InputError(f"decoder.per must be label or row, not {self.per!r}.")
        if not self.cost >= 0:
            raise InputError(f"decoder.cost must be a number of at least 0, not {self.cost!r}.")

    def is_informative(self, dist: Distribution) -> bool:
        return False

    def decode(self, dist: Probabilistic) -> Tensor:
        if self.per == "row":
            best = bayes_prediction(dist, self.task_loss, self.sampling)
            risk = conditional_risk(dist.beliefs(), self.task_loss, best, self.sampling)[:, None]
        else:
            p = dist.beliefs().marginals(self.sampling)
            best = with_gains(dist, p - 0.5)
            risk = (p - best).abs()
        return best.masked_fill(risk > self.cost, torch.nan)
