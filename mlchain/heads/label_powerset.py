"""One class for each label set."""

from typing import Any

import torch
from torch import Tensor

from mlchain.distributions import Distribution, Factorized, Joint, Mixture, Powerset
from mlchain.distributions.outcomes import DEFAULT_SAMPLING
from mlchain.distributions.powerset import check_label_sets
from mlchain.errors import InputError
from mlchain.heads.base import Head
from mlchain.linear import Features, Linear

MAX_WEIGHTS = 2**28


class BackedOff(Mixture):
    """A model and its back-off. A loss that trains a scorer trains the model alone."""

    def scorer(self) -> Distribution:
        return self.members[0].scorer()


def check_backoff(share: float) -> None:
    if not 0 <= share < 1:
        raise InputError(f"backoff must be at least 0 and below 1, not {share}.")


def backed_off(dist: Joint, share: float) -> Joint:
    """Give `share` of the mass to independent labels with about the same marginals.

    Without it, a label set never seen in training has no likelihood and cannot be conditioned on.
    """
    if share == 0:
        return dist
    independent = Factorized((dist.marginals(DEFAULT_SAMPLING) * 0.998 + 0.001).logit())
    shares = independent.logits.new_tensor([1 - share, share])
    return BackedOff([dist, independent], shares.log().expand(len(dist), 2))


def observed_label_sets(y: Tensor) -> Tensor:
    """The distinct fully observed rows of `y`."""
    complete = y[~y.isnan().any(1)]
    if not len(complete):
        raise InputError("This model needs rows with every label observed. Use model=pcc or br.")
    return complete.bool().unique(dim=0)


class LabelPowerset(Head):
    """A softmax over `label_sets [K, L]`, which leaves `backoff` of the mass to all other sets.

    >>> LabelPowerset(5, torch.tensor([[0, 1], [1, 1]]), backoff=0)(torch.randn(3, 5))
    Powerset(rows=3, labels=2)
    """

    label_sets: Tensor

    def __init__(self, in_features: int, label_sets: Tensor, backoff: float = 0.001) -> None:
        super().__init__()
        sets = torch.as_tensor(label_sets)
        check_label_sets(sets)
        check_backoff(backoff)
        if in_features * len(sets) > MAX_WEIGHTS:
            raise InputError(
                f"{len(sets):,} label sets by {in_features:,} features pass the limit of "
                f"{MAX_WEIGHTS:,} weights. Use model=pcc or encoder=mlp."
            )
        self.register_buffer("label_sets", sets.float(), persistent=False)
        self.linear = Linear(in_features, len(sets))
        self.backoff = backoff

    @classmethod
    def prepare(cls, x: Features, y: Tensor, **options: Any) -> dict[str, Any]:
        return {"label_sets": observed_label_sets(y), **options}

    def initialise(self, y: Tensor) -> None:
        complete = torch.cat([y[~y.isnan().any(1)], self.label_sets]).bool()
        _, group, counts = complete.unique(dim=0, return_inverse=True, return_counts=True)
        self.linear.make_constant((counts[group[-len(self.label_sets) :]] - 0.5).log())

    def forward(self, x: Features) -> Joint:
        return backed_off(Powerset(self.linear(x), self.label_sets, checked=True), self.backoff)
