"""The likelihood of a set of candidates that contains the true labels."""

import torch
from torch import Tensor

from mlchain.distributions import Joint
from mlchain.errors import InputError
from mlchain.losses.base import Loss


class CandidateSet(Loss):
    """-log P(y holds at least one candidate and nothing else). 1 or NaN marks a candidate.

    A row with no 1 may also have no label. Nothing rewards a second label, so this suits rows
    with about one true label; `NoisyLogistic(added=rate)` suits any number.

    >>> from mlchain.distributions import Factorized
    >>> CandidateSet()(Factorized(torch.zeros(1, 3)), torch.tensor([[1.0, 1, 0]])).neg().exp()
    tensor(0.3750)
    """

    needs = "log_prob"

    def per_row(self, dist: Joint, y: Tensor) -> Tensor:
        if not isinstance(dist, Joint):
            raise InputError("loss=candidates needs a joint model of 0/1 labels, such as pcc.")
        y = dist.as_targets(y)
        # One event for each candidate: it is the row's first true label. Subtracting P(empty)
        # from P(nothing else) instead would cancel.
        possible = y != 0
        rows, first = (possible & (y == 1).any(1, keepdim=True)).nonzero().unbind(1)
        (unsure,) = (y != 1).all(1).nonzero().unbind(1)
        later = torch.arange(dist.num_labels, device=y.device) > first[:, None]
        events = torch.zeros_like(y[rows]).masked_fill(possible[rows] & later, torch.nan)
        events.scatter_(1, first[:, None], 1)
        rows, columns = torch.cat([rows, unsure]), torch.cat([first, torch.zeros_like(unsure)])
        log_prob = dist[rows].log_prob(torch.cat([events, y[unsure]]))
        return -torch.full_like(y, -torch.inf).index_put((rows, columns), log_prob).logsumexp(1)
