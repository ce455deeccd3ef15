"""What every decoder is."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

import torch
from torch import Tensor

from mlchain.distributions import Distribution, Sampling
from mlchain.distributions.outcomes import DEFAULT_SAMPLING
from mlchain.errors import InputError


@dataclass(frozen=True)
class Decoder:
    """Turns a distribution into a prediction `[B, L]`. Its fields are its settings.

    `name` selects it in configs and saved models, `needs` is the query that it asks, and `gives`
    says whether it returns values of the targets or scores that rank them. `tasks` are the kinds of
    target that it is for.
    """

    name: ClassVar[str]
    needs: ClassVar[str]
    gives: ClassVar[Literal["targets", "scores"]] = "targets"
    tasks: ClassVar[tuple[str, ...]] = ("labels",)

    def check(self, dist: Distribution) -> None:
        """Refuse, saying why, a distribution that this decoder cannot decode."""
        dist.require(self.needs, self)
        if dist.task not in self.tasks:
            raise InputError(
                f"decoder={self.name} is for {' and '.join(self.tasks)}, and this model predicts "
                f"{dist.task}. Choose another: see docs/regression.md."
            )

    def __call__(self, dist: Distribution) -> Tensor:
        self.check(dist)
        with torch.no_grad(), torch.autocast(dist.device.type, enabled=False):
            return self.decode(dist)

    def decode(self, dist: Any) -> Tensor:
        raise NotImplementedError

    def is_informative(self, dist: Distribution) -> bool:
        """Whether this decoder earns a row in a report on `dist`."""
        return hasattr(dist, self.needs) and dist.task in self.tasks


@dataclass(frozen=True, kw_only=True)
class SamplingDecoder(Decoder):
    """A decoder that takes `samples` seeded draws a row where it cannot be exact."""

    samples: int = DEFAULT_SAMPLING.count
    seed: int = DEFAULT_SAMPLING.seed

    def __post_init__(self) -> None:
        Sampling(self.samples, self.seed)

    @property
    def sampling(self) -> Sampling:
        return Sampling(self.samples, self.seed)
