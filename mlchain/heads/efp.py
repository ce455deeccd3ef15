"""The exact F-measure plug-in."""

from typing import Any

import torch
from torch import Tensor, nn

from mlchain.distributions import SizedLabels
from mlchain.errors import InputError, check_count
from mlchain.heads.base import Head, prior_logits
from mlchain.heads.label_powerset import MAX_WEIGHTS
from mlchain.linear import Features, Linear

_OUTLIERS = 50  # so few rows cannot pay for the weights of sizes of their own


class EFP(Head):
    """Learns P(y_i = 1, |y| = s) and P(y is empty): all that the best F-measure depends on.

    Each label has a logistic regression, and a multinomial one for the size of the sets that hold
    it, from 1 to `max_size`. Larger sets count as that size. Dembczynski et al., ICML 2013.

    >>> EFP(in_features=5, num_labels=3)(torch.randn(2, 5))
    SizedLabels(rows=2, labels=3)
    """

    separable = True

    def __init__(self, in_features: int, num_labels: int, max_size: int | None = None) -> None:
        super().__init__()
        check_count("max_size", max_size, optional=True)
        shape = (min(max_size or num_labels, num_labels), num_labels + 1)
        if in_features * shape[0] * shape[1] > MAX_WEIGHTS:
            raise InputError(
                f"{num_labels:,} labels by {shape[0]:,} sizes by {in_features:,} features pass the "
                f"limit of {MAX_WEIGHTS:,} weights. Use model=br, encoder=mlp or a lower max_size."
            )
        self.linear = Linear(in_features, shape[1])
        self.sizes = Linear(in_features, shape[0] * shape[1])
        # A free bias would rule out every size that a rare label was not seen with. So the
        # intercepts are penalised offsets from a smoothed prior.
        self.sizes.bias.requires_grad_(False)
        self.size_offsets = nn.Parameter(torch.zeros(shape))

    @classmethod
    def prepare(cls, x: Features, y: Tensor, **options: Any) -> dict[str, Any]:
        sizes = y.sum(1)[~y.isnan().any(1)].sort(descending=True).values
        if not len(sizes):
            raise InputError("EFP needs rows with every label observed. Use model=pcc or br.")
        if options.get("max_size") is None:
            options["max_size"] = max(1, int(sizes[min(len(sizes) // 100, _OUTLIERS)]))
        return {"num_labels": y.shape[1], **options}

    def initialise(self, y: Tensor) -> None:
        size = y.sum(1, keepdim=True)
        y = torch.cat([y, 1 - size.clamp(max=1)], 1)
        self.linear.make_constant(prior_logits(y))
        known = size[:, 0] > 0
        classes = size[known, 0].long().clamp(max=len(self.size_offsets)) - 1
        counts = torch.zeros_like(self.size_offsets).index_add_(0, classes, y[known])
        typical = counts.sum(1, keepdim=True) + 1
        self.sizes.make_constant((counts + 4 * typical / typical.sum()).log().flatten())

    def forward(self, x: Features) -> SizedLabels:
        sizes = self.sizes(x).unflatten(1, self.size_offsets.shape) + self.size_offsets
        return SizedLabels(self.linear(x), sizes[..., :-1])
