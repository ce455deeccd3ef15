"""What every decoder is."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal, Self

import torch
from torch import Tensor

from mlchain.distributions import Distribution, Sampling
from mlchain.distributions.base import check_distribution
from mlchain.distributions.outcomes import DEFAULT_SAMPLING
from mlchain.errors import InputError


@dataclass(frozen=True)
class Decoder:
    """Turns a distribution into a prediction `[B, L]`. Its fields are its settings.

    `name` selects it in configs and saved models, `needs` is the query that it asks, and `gives`
    says whether it returns values of the targets, scores that rank them, targets with NaN where
    it abstains, or a region of them. `tasks` are the kinds of target that it is for. `learned`
    names the field that `fit` fills in, and `guarantees` says that this makes a promise.
    """

    name: ClassVar[str]
    needs: ClassVar[str]
    gives: ClassVar[Literal["targets", "scores", "partial", "region"]] = "targets"
    tasks: ClassVar[tuple[str, ...]] = ("labels",)
    learned: ClassVar[str | None] = None
    guarantees: ClassVar[bool] = False

    @property
    def needs_fit(self) -> bool:
        return self.learned is not None and getattr(self, self.learned) is None

    def fit(self, dist: Any, y: Tensor) -> Self:
        """This decoder, tuned on rows that the model was not trained on."""
        return self

    def check_fitted(self) -> None:
        if self.needs_fit:
            raise InputError(
                f"decoder={self.name} must first be fitted, with these settings, on held-out rows. "
                "Choose it when training, or call its `fit(dist, y)`."
            )

    def check(self, dist: Distribution) -> None:
        """Refuse, saying why, a distribution that this decoder cannot decode."""
        dist.require(self.needs, self)
        if dist.task not in self.tasks:
            raise InputError(
                f"decoder={self.name} is for {' and '.join(self.tasks)}, and this model predicts "
                f"{dist.task}. Choose another: see docs/regression.md."
            )

    def check_input(self, dist: Distribution) -> None:
        check_distribution(dist, self)
        self.check(dist)
        if not (torch.compiler.is_compiling() or dist.is_defined()):
            raise InputError(
                f"This {type(dist).__name__} holds NaN or an infinite weight, so it has no best "
                "prediction. Check the features and the network. To forbid labels together, use "
                "`dist.constrain`."
            )

    def __call__(self, dist: Distribution) -> Tensor:
        self.check_input(dist)
        self.check_fitted()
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
