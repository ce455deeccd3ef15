"""Decisions that weigh each label on its own: by its costs, or against the other labels."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import torch
from torch import Tensor

from mlchain.decoders.base import SamplingDecoder
from mlchain.distributions import Distribution, Probabilistic
from mlchain.distributions.constrained import Constrained
from mlchain.errors import InputError, check_count
from mlchain.registry import unknown

PerLabel = float | Sequence[float] | Mapping[str, float]


def with_gains(dist: Distribution, gains: Tensor) -> Tensor:
    """The set with the highest sum of `gains [B, L]` that the rules of `dist`, if any, allow."""
    chosen = (gains > 0).to(dist.dtype)
    if isinstance(dist, Constrained) and len(rows := (~dist.allows(chosen)).nonzero()[:, 0]):
        chosen[rows] = dist[rows].best_allowed(gains[rows])
    return chosen


@dataclass(frozen=True)
class LabelWise(SamplingDecoder):
    """Takes the labels whose `gains` are positive or, under rules, the best allowed set."""

    needs = "marginals"

    def probabilities(self, dist: Probabilistic) -> Tensor:
        return dist.beliefs().marginals(self.sampling)

    def gains(self, p: Tensor) -> Tensor:
        """What predicting each label is worth, given its probability `p [B, L]`."""
        raise NotImplementedError

    def decode(self, dist: Probabilistic) -> Tensor:
        def decide(part: Probabilistic) -> Tensor:
            return with_gains(part, self.gains(self.probabilities(part)))

        return dist.by_rows(decide, dist.num_labels)

    def is_informative(self, dist: Distribution) -> bool:
        return False

    def for_labels(self, names: Sequence[str]) -> Self:
        """This decoder with the settings that name labels put in column order."""
        listed: dict[str, Any] = {}
        for field in fields(self):
            if isinstance(value := getattr(self, field.name), Mapping):
                value = {str(name): number for name, number in value.items()}
                for name in value.keys() - set(names):
                    raise unknown(f"label in decoder.{field.name}", name, names)
                rest = field.metadata.get("rest", field.default)
                listed[field.name] = [value.get(name, rest) for name in names]
        return replace(self, **listed)

    def per_label(self, name: str, like: Tensor, most: float = torch.inf) -> Tensor:
        """The setting `name` as one number for all columns of `like`, or one for each."""
        try:
            values = torch.as_tensor(getattr(self, name), dtype=like.dtype, device=like.device)
        except (TypeError, ValueError, RuntimeError):
            values = like.new_tensor(torch.nan)
        in_range = (values >= 0) & (values <= most) & values.isfinite()
        if values.shape not in ((), like.shape[1:]) or not in_range.all():
            raise InputError(
                f"decoder.{name} must be a number from 0 {'up' if most > 1 else 'to 1'}, a list of "
                f"{like.shape[1]} of them or, for a trained model, a mapping from label names."
            )
        return values


@dataclass(frozen=True)
class Costs(LabelWise):
    """The lowest expected cost: a label is taken if p * false_negative > (1 - p) * false_positive.

    >>> from mlchain.distributions import Factorized
    >>> Costs(false_negative=[9, 1])(Factorized(torch.tensor([[0.2, 0.2]]).logit()))
    tensor([[1., 0.]])
    """

    name = "costs"
    false_positive: PerLabel = 1.0
    false_negative: PerLabel = 1.0

    def gains(self, p: Tensor) -> Tensor:
        wrong, missed = (self.per_label(name, p) for name in ("false_positive", "false_negative"))
        return p * missed - (1 - p) * wrong


@dataclass(frozen=True)
class TopK(LabelWise):
    """The `k` likeliest labels: best for precision at k."""

    name = "top_k"
    k: int = 3

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("k", self.k)

    def decode(self, dist: Probabilistic) -> Tensor:
        def top(part: Probabilistic) -> Tensor:
            p = self.probabilities(part)
            if isinstance(part, Constrained):
                return part.best_allowed(p + 1e-6, self.k)
            order = p.argsort(descending=True, stable=True)[:, : self.k]
            return torch.zeros_like(p).scatter_(1, order, 1)

        return dist.by_rows(top, dist.num_labels)
