"""Per-label thresholds, tuned for the F-measure of a whole data set."""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from mlchain.decoders.label_wise import LabelWise, PerLabel
from mlchain.distributions import Probabilistic
from mlchain.errors import InputError
from mlchain.losses.task import FBeta

_FOLDS = 5
_ROWS_TO_SMOOTH = 50
_TRUSTS = (0.0, 0.5, 0.75, 0.9, 1.0)


@dataclass(frozen=True)
class Thresholds(LabelWise):
    """The labels whose probability is above their threshold: given, or found by `fit`.

    `fit` tries every cut of the held-out probabilities: for each label under macro F-beta, and
    one for all under micro. A rare label has too few positives to place a cut, so the truth is
    blended with the model's probabilities, by as much as cross-validation on those rows favours.

    >>> from mlchain.distributions import Factorized
    >>> Thresholds([0.3, 0.7])(Factorized(torch.tensor([[0.4, 0.6]]).logit()))
    tensor([[1., 0.]])
    """

    name = "thresholds"
    learned = "thresholds"
    thresholds: PerLabel | None = field(default=None, metadata={"rest": 0.5})
    average: str = "macro"
    beta: float = 1.0

    def __post_init__(self) -> None:
        super().__post_init__()
        FBeta(self.beta)
        if self.average not in ("macro", "micro"):
            raise InputError(f"decoder.average must be macro or micro, not {self.average!r}.")

    def gains(self, p: Tensor) -> Tensor:
        return p - self.per_label("thresholds", p, most=1)

    @torch.no_grad()
    def fit(self, dist: Probabilistic, y: Tensor) -> Self:
        self.check(dist)
        p, y = self.probabilities(dist), dist.as_targets(y)
        if y.isnan().all():
            raise InputError("Tuning thresholds needs held-out rows with labels.")
        folds = torch.arange(len(p), device=p.device)[:, None].expand_as(p) % _FOLDS
        if self.average == "micro":
            p, y, folds = (cells.reshape(-1, 1) for cells in (p, y, folds))
        p, order = p.T.sort(descending=True)
        y, folds = y.T.gather(1, order), folds.T.gather(1, order)

        def cross_validated(trust: float) -> float:
            cuts = [
                self._cuts(p, y.masked_fill(folds == n, torch.nan), trust) for n in range(_FOLDS)
            ]
            loss = FBeta(self.beta)(y, p > torch.cat(cuts, 1).gather(1, folds))
            return float(loss[y.nansum(1) > 0].sum())  # a label that never occurs says nothing

        trust = min(_TRUSTS, key=cross_validated) if len(dist) >= _ROWS_TO_SMOOTH else 0
        cuts = self._cuts(p, y, trust)[:, 0].expand(dist.num_labels)
        return replace(self, thresholds=cuts.tolist())

    def _cuts(self, p: Tensor, y: Tensor, trust: float) -> Tensor:
        """The best threshold `[L, 1]` for each row of falling probabilities `p [L, N]`."""
        seen = ~y.isnan()
        hits = y.lerp(p, trust).nan_to_num_(0).cumsum(1, dtype=torch.float64)
        score = hits / (self.beta**2 * hits[:, -1:] + seen.cumsum(1)).clamp(min=1e-30)
        below = torch.cat([p[:, 1:], torch.zeros_like(p[:, :1])], 1)
        best, place = score.masked_fill_(below == p, 0).max(1, keepdim=True)  # no cut splits a tie
        above, below = p.gather(1, place), below.gather(1, place)
        middle = (above + below) / 2
        # With no sign of a label, it is taken only where likelier than not and than seen so far.
        return middle.where(middle < above, below).where(best > 0, p[:, :1].clamp(min=0.5))
