"""Means, quantiles and draws of real targets."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from mlchain.decoders.base import Decoder, SamplingDecoder
from mlchain.distributions import Continuous, Distribution
from mlchain.distributions.continuous import as_levels
from mlchain.errors import check_count


@dataclass(frozen=True, kw_only=True)
class Mean(SamplingDecoder):
    """E[y | x]: best for squared error. A chain averages over its earlier targets."""

    name = "mean"
    needs = "mean"
    tasks = ("reals",)
    samples: int = 256

    def decode(self, dist: Continuous) -> Tensor:
        return dist.mean(self.sampling)


@dataclass(frozen=True)
class Median(SamplingDecoder):
    """Each target's median: best for absolute error."""

    name = "median"
    needs = "median"
    tasks = ("reals",)

    def decode(self, dist: Continuous) -> Tensor:
        return dist.median(self.sampling)

    def is_informative(self, dist: Distribution) -> bool:
        return super().is_informative(dist) and hasattr(dist, "quantiles")


@dataclass(frozen=True)
class Quantile(SamplingDecoder):
    """Each target's quantile at `level`: best for the pinball loss at that level."""

    name = "quantile"
    needs = "quantiles"
    tasks = ("reals",)
    level: float = 0.9

    def __post_init__(self) -> None:
        super().__post_init__()
        as_levels([self.level])

    def decode(self, dist: Continuous) -> Tensor:
        return dist.quantiles([self.level], self.sampling)[:, 0]

    def is_informative(self, dist: Distribution) -> bool:
        return False


@dataclass(frozen=True)
class Quantiles(SamplingDecoder):
    """Several quantiles at once, `[B, Q, L]`."""

    name = "quantiles"
    needs = "quantiles"
    tasks = ("reals",)
    levels: Sequence[float] = (0.05, 0.5, 0.95)

    def decode(self, dist: Continuous) -> Tensor:
        return dist.quantiles(self.levels, self.sampling)


@dataclass(frozen=True)
class Band(Decoder):
    """The corners `[B, 2, L]` of a box that holds all targets with probability `coverage`."""

    name = "band"
    needs = "band"
    tasks = ("reals",)
    coverage: float = 0.9

    def decode(self, dist: Continuous) -> Tensor:
        return dist.band(self.coverage)


@dataclass(frozen=True)
class Trajectories(Decoder):
    """`count` independent draws of all the targets, `[B, count, L]`, from torch's generator."""

    name = "trajectories"
    needs = "sample"
    tasks = ("labels", "classes", "reals")
    count: int = 100

    def __post_init__(self) -> None:
        check_count("count", self.count, most=2**20)

    def decode(self, dist: Continuous) -> Tensor:
        return torch.transpose(dist.sample((self.count,)), 0, 1)
