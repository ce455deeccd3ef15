"""Guarantees that hold for any model, if the held-out rows and new ones are exchangeable.

Angelopoulos and Bates, A Gentle Introduction to Conformal Prediction, 2021.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, NamedTuple, Self

import torch
from torch import Tensor

from mlchain.decoders.base import Decoder
from mlchain.decoders.label_wise import LabelWise
from mlchain.distributions import Continuous, Distribution, Joint, Probabilistic
from mlchain.distributions.constrained import Constrained
from mlchain.distributions.continuous import as_levels
from mlchain.distributions.outcomes import DEFAULT_SAMPLING
from mlchain.errors import InputError, check_count

_ROUNDING = 1e-5  # a score varies this much with its batch, and a tie must stay inside


def check_enough(level: float, rows: int) -> None:
    (level,) = as_levels([level])
    if rows < (needed := math.ceil(level / (1 - level) - 1e-9)):
        raise InputError(
            f"A guarantee of {level:g} needs {needed} held-out rows with all their targets, and "
            f"there are {rows}. Raise held_out_fraction, or lower the level."
        )


def _complete(decoder: Decoder, dist: Any, y: Tensor, level: float) -> tuple[Any, Tensor]:
    """The rows that have all their targets."""
    decoder.check(dist)
    y = dist.as_targets(y)
    rows = (~y.isnan().any(1)).nonzero()[:, 0]
    check_enough(level, len(rows))
    return dist[rows], y[rows]


@dataclass(frozen=True)
class RecallControl(LabelWise):
    """The fewest labels, by one threshold, whose expected recall a row is at least `recall`.

    A row with no label has recall 1. Angelopoulos et al., Conformal Risk Control, ICLR 2024.
    """

    name = "recall_control"
    learned = "threshold"
    guarantees = True
    recall: float = 0.9
    threshold: float | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        as_levels([self.recall])

    def check(self, dist: Distribution) -> None:
        super().check(dist)
        rules = dist.rules if isinstance(dist, Constrained) else None
        if rules and (rules.at_most < dist.num_labels or rules.conflicts.any()):
            raise InputError("No recall can be promised under exclusive groups or a limit on size.")

    def probabilities(self, dist: Probabilistic) -> Tensor:
        # These never put a child above its parent, so a hierarchy takes no label away.
        return dist.marginals(self.sampling)

    def gains(self, p: Tensor) -> Tensor:
        return p - (self.threshold or 0) * (1 - _ROUNDING) + 1e-30

    @torch.no_grad()
    def fit(self, dist: Probabilistic, y: Tensor) -> Self:
        dist, y = _complete(self, dist, y, self.recall)
        p, order = self.probabilities(dist)[y == 1].sort()
        missed = (1 / y.double().sum(1, keepdim=True)).expand_as(y)[y == 1][order].cumsum(0)
        affordable = int((missed + 1 <= (1 - self.recall) * (len(y) + 1) + 1e-9).sum())
        return replace(self, threshold=float(p[affordable]) if affordable < len(p) else 1.0)


@dataclass(frozen=True)
class Conformal(Decoder):
    """All targets whose `score` is within a `limit` that holds the truth with this `coverage`."""

    gives = "region"
    learned = "limit"
    guarantees = True
    coverage: float = 0.9
    limit: float | None = None

    def __post_init__(self) -> None:
        as_levels([self.coverage])

    def score(self, dist: Any, y: Tensor) -> Tensor:
        """How strange each row of `y [B, L]` is."""
        raise NotImplementedError

    @torch.no_grad()
    def fit(self, dist: Distribution, y: Tensor) -> Self:
        scores = self.score(*_complete(self, dist, y, self.coverage))
        limit = float(scores.kthvalue(math.ceil(self.coverage * (len(scores) + 1) - 1e-9)).values)
        if not math.isfinite(limit):
            raise InputError(
                "The model or its rules give too many held-out rows probability 0 to cover "
                f"{self.coverage:g} of them. Choose another model, or lower the level."
            )
        return replace(self, limit=limit + _ROUNDING * max(1, abs(limit)))

    @torch.no_grad()
    def covers(self, dist: Distribution, y: Tensor) -> Tensor:
        """Whether each row's region holds `y [B, L]`."""
        self.check_fitted()
        return self.score(dist, dist.as_targets(y)) <= self.limit  # type: ignore[operator]


class Listed(NamedTuple):
    """Label sets `[B, most, L]`, padded with NaN, and whether each row's are `complete [B]`."""

    labels: Tensor
    complete: Tensor


@dataclass(frozen=True)
class ConformalSets(Conformal):
    """Every label set above a probability, likeliest first. At `most` are listed a row."""

    name = "conformal_sets"
    needs = "top_sets"
    most: int = 32

    def __post_init__(self) -> None:
        super().__post_init__()
        check_count("most", self.most, most=2**16)

    def score(self, dist: Joint, y: Tensor) -> Tensor:
        cost = dist.row_cost(DEFAULT_SAMPLING)
        return -dist.by_rows(lambda part, truth: part.log_prob(truth), cost, y)

    def search(self, dist: Joint) -> Listed:
        self.check_fitted()
        labels, log_prob, gap = dist.top_sets(self.most + 1)
        # A sampled normaliser must be the very one that the limit was found with.
        log_prob = log_prob - log_prob[:, :1] - self.score(dist, labels[:, 0])[:, None]
        inside = -log_prob <= self.limit  # type: ignore[operator]
        complete = -(log_prob[:, -1] + gap) > self.limit  # type: ignore[operator]
        if labels.shape[1] <= self.most:  # there are no other sets
            complete = gap == 0
        return Listed(labels.where(inside[..., None], torch.nan)[:, : self.most], complete)

    def decode(self, dist: Joint) -> Tensor:
        return self.search(dist).labels


@dataclass(frozen=True)
class ConformalBox(Conformal):
    """The corners `[B, 2, L]` of a box that holds all real targets at once.

    It is the model's central intervals, all stretched by one factor. A model that predicts only
    points gets equal widths, in standard deviations of the targets.
    """

    name = "conformal_box"
    needs = "mean"
    tasks = ("reals",)

    def _intervals(self, dist: Continuous) -> tuple[Tensor, Tensor]:
        if not hasattr(dist, "quantiles"):
            centre = dist.mean()
            return centre, torch.ones_like(centre)
        low, high = dist.quantiles([(1 - self.coverage) / 2, (1 + self.coverage) / 2]).unbind(1)
        return (low + high) / 2, ((high - low) / 2).clamp(min=1e-6)

    def score(self, dist: Continuous, y: Tensor) -> Tensor:
        centre, width = self._intervals(dist)
        return ((y - centre).abs() / width).amax(1)

    def decode(self, dist: Continuous) -> Tensor:
        centre, width = self._intervals(dist)
        return torch.stack([centre - width * self.limit, centre + width * self.limit], 1)  # type: ignore[operator]
