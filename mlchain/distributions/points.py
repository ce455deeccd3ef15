"""One value for each real target, with no claim about the spread around it."""

import torch
from torch import Tensor

from mlchain.distributions.base import as_rows
from mlchain.distributions.continuous import OverReals
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Sampling
from mlchain.precision import product, widened
from mlchain.tracing import has_gaps


def feed_forward(offsets: Tensor, links: Tensor | None) -> Tensor:
    """The `y` with y = offsets + y @ links, where the links form no cycle."""
    if links is None:
        return offsets
    identity = torch.eye(len(links), device=links.device, dtype=torch.float64)
    return product(offsets, torch.linalg.inv(identity - links).to(offsets.dtype))


class Points(OverReals):
    """y_j = offsets[:, j] + sum over earlier i of y_i * links[i, j], as in the classic chain.

    The loss that trained it decides what the point estimates: a mean, a median or a quantile.

    >>> Points(torch.tensor([[1.0, 1.0]]), torch.tensor([[0.0, 2.0], [0.0, 0.0]])).argmax()
    tensor([[1., 3.]])
    """

    per_row = ("offsets",)

    def __init__(self, offsets: Tensor, links: Tensor | None = None) -> None:
        self.offsets = as_rows(offsets, "offsets")
        self.links = None if links is None else widened(links)
        self.num_labels = offsets.shape[1]

    def argmax(self) -> Tensor:
        return feed_forward(self.offsets, self.links)

    def mean(self, sampling: Sampling = DEFAULT_SAMPLING) -> Tensor:
        return self.argmax()

    median = mean

    def fitted(self, y: Tensor) -> Tensor:
        """Each target from the true earlier ones, or from their predictions where they are NaN."""
        if self.links is None:
            return self.offsets
        if has_gaps(y):
            y = self.argmax().where(y.isnan(), y)
        return self.offsets + product(y, self.links)
