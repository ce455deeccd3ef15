"""Platt scaling that leaves a joint distribution joint."""

from typing import Any, NamedTuple

import torch
from torch import Tensor

from mlchain.distributions.base import Distribution
from mlchain.distributions.bernoulli_mixture import BernoulliMixture
from mlchain.distributions.chain import Chain
from mlchain.distributions.factorized import Factorized
from mlchain.distributions.joint import Joint
from mlchain.distributions.mixture import Mixture
from mlchain.distributions.nested import Nested
from mlchain.distributions.powerset import Powerset
from mlchain.distributions.rarely_empty import RarelyEmpty
from mlchain.distributions.scores import Scores
from mlchain.errors import InputError

# Precisions of normal priors: on what all labels share, and on each label's own departure.
_SHARED, _OWN_SCALE, _OWN_SHIFT = 0.1, 50.0, 10.0
_CERTAIN = 50.0


class Calibration(NamedTuple):
    """Each label's logit z becomes `scale * z + shift`; in a chain, its conditional logit does.

    A scorer with one score a label becomes independent probabilities.

    >>> Calibration(torch.tensor([0.5]), torch.tensor([1.0]))(Scores(torch.tensor([[4.0]]))).logits
    tensor([[3.]])
    """

    scale: Tensor
    shift: Tensor

    def __call__(self, dist: Distribution) -> Joint:
        scale, shift = (tensor.to(dist.device, dist.dtype) for tensor in self)

        def moved(logits: Tensor) -> Tensor:
            return logits.nan_to_num(torch.nan, _CERTAIN, -_CERTAIN) * scale + shift

        match dist:
            case Chain():
                return dist.rescaled(scale).shifted(shift.expand(len(dist), -1))
            case Nested():
                return Nested(moved(dist.logits), dist.pairs)
            case Factorized() | Scores():
                return Factorized(moved(dist.scores))
            case BernoulliMixture():
                return BernoulliMixture(moved(dist.logits), dist.log_weights)
            case Mixture():
                return Mixture([self(member) for member in dist.members], dist.log_weights)
            case RarelyEmpty():
                return RarelyEmpty(self(dist.inner), dist.factor)
            case Powerset():
                logits = dist.logits.nan_to_num(neginf=0) * scale.mean() + dist.label_sets @ shift
                logits = logits.where(dist.logits.isfinite(), -torch.inf)
                return Powerset(logits, dist.label_sets, checked=True)
        raise InputError(f"A {type(dist).__name__} cannot be calibrated. Leave calibrate=false.")

    @classmethod
    @torch.enable_grad()
    def fit(cls, dist: Distribution, y: Tensor) -> "Calibration":
        """The likeliest for held-out labels `y [B, L]`, with rare labels following the others."""
        y = dist.as_targets(y)
        shared, own = (y.new_zeros(2, n, requires_grad=True) for n in (1, dist.num_labels))
        own_precision = y.new_tensor([[_OWN_SCALE], [_OWN_SHIFT]])
        optimizer: Any = torch.optim.LBFGS(
            [shared, own], max_iter=60, line_search_fn="strong_wolfe"
        )

        def current() -> Calibration:
            log_scale, shift = shared + own
            return cls(log_scale.clamp(-12, 12).exp(), shift)

        def objective() -> Tensor:
            log_prob = current()(dist).log_prob(y)
            prior = _SHARED * shared.square().sum() + (own_precision * own.square()).sum()
            loss = (prior / 2 - log_prob[log_prob.isfinite()].sum()) / max(1, len(y))
            shared.grad, own.grad = torch.autograd.grad(loss, [shared, own])
            return loss.detach()

        optimizer.step(objective)
        return cls(*(tensor.detach() for tensor in current()))
