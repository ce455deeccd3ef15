"""Searches for the joint mode that decide one label after another."""

from dataclasses import dataclass

from torch import Tensor

from mlchain.decoders.base import Decoder
from mlchain.distributions import Chain, Distribution, Joint
from mlchain.errors import InputError, check_count


@dataclass(frozen=True)
class _PrefixSearch(Decoder):
    needs = "beam"

    def is_informative(self, dist: Distribution) -> bool:
        return isinstance(dist, Chain)


@dataclass(frozen=True)
class Greedy(_PrefixSearch):
    """Each label's likelier value given those before it: the classic classifier chain."""

    name = "greedy"

    def decode(self, dist: Joint) -> Tensor:
        return dist.beam(1)


@dataclass(frozen=True)
class Beam(_PrefixSearch):
    """Keep the `width` likeliest prefixes after each label."""

    name = "beam"
    width: int = 8

    def __post_init__(self) -> None:
        check_count("width", self.width, most=2**16)

    def decode(self, dist: Joint) -> Tensor:
        return dist.beam(self.width)


@dataclass(frozen=True)
class EpsilonSearch(_PrefixSearch):
    """Follow every prefix likelier than `epsilon`, and finish the dead ends greedily.

    The result is within `epsilon` of the mode's probability. 0.5 is greedy search and 0 is
    uniform-cost search. Dembczynski, Waegeman and Huellermeier, ECAI 2012.
    """

    name = "epsilon"
    needs = "epsilon_search"
    epsilon: float = 0.1
    budget: int | None = None

    def __post_init__(self) -> None:
        check_count("budget", self.budget, optional=True)
        if not 0 <= self.epsilon <= 1:
            raise InputError(f"epsilon must be between 0 and 1, not {self.epsilon}.")

    def decode(self, dist: Joint) -> Tensor:
        return dist.epsilon_search(self.epsilon, self.budget)
