"""The likeliest value of each label, and the likeliest label set."""

from dataclasses import dataclass
from typing import NamedTuple

from torch import Tensor

from mlchain.decoders.base import Decoder, SamplingDecoder
from mlchain.decoders.label_wise import with_gains
from mlchain.distributions import Distribution, Joint, Probabilistic
from mlchain.errors import check_count


@dataclass(frozen=True)
class MarginalMode(SamplingDecoder):
    """Each target's likeliest class, or the labels with P > 1/2: best for Hamming loss."""

    name = "marginal_mode"
    needs = "marginals"
    tasks = ("labels", "classes")

    def decode(self, dist: Probabilistic) -> Tensor:
        if dist.task == "classes":
            return dist.marginals(self.sampling).argmax(-1).to(dist.dtype)
        return dist.by_rows(
            lambda part: with_gains(part, part.beliefs().marginals(self.sampling) - 0.5),
            dist.num_labels,
        )


class Mode(NamedTuple):
    """The best set found `[B, L]` and its log-probability `[B]`.

    The true mode's log-probability is at most `gap [B]` higher, so 0 proves a row optimal.
    """

    labels: Tensor
    log_prob: Tensor
    gap: Tensor


@dataclass(frozen=True)
class JointMode(Decoder):
    """The likeliest label set: best for subset 0/1 loss.

    A search looks at no more than `budget` nodes a row; `search` says which rows it proved.
    For real targets this is the densest point, and `budget` the number of particles.
    """

    name = "joint_mode"
    needs = "top_sets"
    tasks = ("labels", "classes", "reals")
    budget: int | None = None

    def __post_init__(self) -> None:
        check_count("budget", self.budget, optional=True)

    def search(self, dist: Joint) -> Mode:
        self.check_input(dist)
        labels, log_prob, gap = dist.top_sets(1, self.budget)
        return Mode(labels[:, 0], log_prob[:, 0], gap)

    def decode(self, dist: Joint) -> Tensor:
        # `argmax` spares a conditioned distribution its normaliser.
        return dist.argmax() if self.budget is None else self.search(dist).labels


@dataclass(frozen=True)
class Argmax(Decoder):
    """A scorer's own decision. For a joint model that is the joint mode."""

    name = "argmax"
    needs = "argmax"
    tasks = ("labels", "classes", "reals")

    def decode(self, dist: Distribution) -> Tensor:
        return dist.argmax()

    def is_informative(self, dist: Distribution) -> bool:
        return super().is_informative(dist) and not (
            hasattr(dist, "marginals") or hasattr(dist, "mean")
        )
