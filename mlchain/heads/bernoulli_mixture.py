"""A gated mixture of binary relevance models."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from mlchain.distributions import BernoulliMixture
from mlchain.errors import InputError, check_count
from mlchain.heads.base import Head, prior_logits
from mlchain.heads.label_powerset import MAX_WEIGHTS
from mlchain.linear import Features, Linear

_EM_STEPS = 20
_DAMPING = 0.1**0.5


class ConditionalBernoulliMixture(Head):
    """P(y | x) = sum over m of softmax(gate(x))_m * product over i of P_m(y_i | x).

    One component is binary relevance, and one for each label set is a label powerset. A label's
    logit is a part that all components share plus a component's own. Those weights bear ten times
    the gate's penalty. Li et al., ICML 2016.

    >>> ConditionalBernoulliMixture(in_features=5, num_labels=3, components=4)(torch.randn(2, 5))
    BernoulliMixture(rows=2, labels=3)
    """

    candidates: ClassVar[dict[str, tuple[Any, ...]]] = {"components": (4, 8, 16, 32)}

    def __init__(self, in_features: int, num_labels: int, components: int = 8) -> None:
        super().__init__()
        check_count("components", components, most=2**12)
        if in_features * components * num_labels > MAX_WEIGHTS:
            raise InputError(
                f"{components} components by {num_labels:,} labels by {in_features:,} features "
                f"pass the limit of {MAX_WEIGHTS:,} weights. Use fewer, or encoder=mlp."
            )
        self.gate = Linear(in_features, components)
        self.shared = Linear(in_features, num_labels)
        self.own = Linear(in_features, components * num_labels)

    def initialise(self, y: Tensor) -> None:
        """Fit the mixture without features by EM, from the commonest label sets."""
        count, prior = len(self.gate.bias), prior_logits(y)
        on, off = (y == 1).to(y), (y == 0).to(y)
        sets, frequency = on.unique(dim=0, return_counts=True)
        common = frequency.argsort(descending=True, stable=True)[torch.arange(count) % len(sets)]
        logits = (0.8 * sets[common] + 0.2 * prior.sigmoid()).logit(1e-6)
        logits, gates = logits + 0.1 * torch.randn_like(logits), y.new_zeros(count)
        for _ in range(_EM_STEPS):
            fit = on @ logits.sigmoid().log().T + off @ logits.neg().sigmoid().log().T
            shares = (fit + gates).softmax(1).T
            logits = ((shares @ on + prior.sigmoid()) / (shares @ off + (-prior).sigmoid())).log()
            gates = (shares.sum(1) + 1).log()
        self.gate.make_constant(gates)
        self.shared.make_constant(prior)
        self.own.make_constant((logits - prior).flatten())

    def forward(self, x: Features) -> BernoulliMixture:
        own = _damped(self.own, x).unflatten(1, (len(self.gate.bias), -1))
        return BernoulliMixture(own + _damped(self.shared, x)[:, None], self.gate(x))


def _damped(layer: Linear, x: Features) -> Tensor:
    return torch.add((1 - _DAMPING) * layer.bias, layer(x), alpha=_DAMPING)
