"""Per-label thresholds, tuned for the F-measure of a whole data set."""

from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor

from mlchain.decoders.label_wise import LabelWise, PerLabel
from mlchain.distributions import Calibration, Factorized, Probabilistic
from mlchain.errors import InputError
from mlchain.losses.task import FBeta

_ROWS_TO_SMOOTH = 50
_TRUST = 0.75  # the share of the model, beside the truth, in the estimate of a label's best F
_MARGIN = (
    0.8  # on finitely many rows, missing a rare label's few hits costs more than the rule says
)


@dataclass(frozen=True)
class Thresholds(LabelWise):
    """The labels whose probability is above their threshold: given, or found by `fit`.

    `fit` tries every cut of the held-out probabilities: for each label under macro F-beta, and
    one for all under micro. A label with few positives cannot place its own cut. It gets the
    smooth one, from the rule that calibrated probabilities are best cut at F / (1 + beta^2),
    unless its own scores more than 1 / sqrt(positives) higher.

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
        if self.average == "micro":
            pooled = self._best_cuts(p.reshape(1, -1), y.reshape(1, -1))[0]
            return replace(self, thresholds=pooled.tolist() * dist.num_labels)
        cuts, scores = self._best_cuts(p.T, y.T)
        if len(p) >= _ROWS_TO_SMOOTH:
            smooth = self._smooth_cuts(p, y)
            lead = scores - (1 - FBeta(self.beta)(y.T, (p > smooth).T))
            cuts = cuts.where(lead * y.nansum(0).sqrt() > 1, smooth)
        return replace(self, thresholds=cuts.tolist())

    def _smooth_cuts(self, p: Tensor, y: Tensor) -> Tensor:
        independent = Factorized(p.logit(1e-7))
        scale, shift = calibration = Calibration.fit(independent, y)
        calibrated = calibration(independent).marginals()
        scores = self._best_cuts(calibrated.T, y.lerp(calibrated, _TRUST).T)[1].to(p)
        cuts = (((_MARGIN * scores / (1 + self.beta**2)).logit() - shift) / scale).sigmoid()
        return cuts.where(scores > 0, 0.5)

    def _best_cuts(self, p: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
        """The best threshold for each row of `p [L, N]`, and its F-beta on `y [L, N]`."""
        p, order = p.sort(descending=True)
        y = y.gather(1, order)
        hits, taken = y.nan_to_num(0).cumsum(1, dtype=torch.float64), (~y.isnan()).cumsum(1)
        score = (1 + self.beta**2) * hits / (self.beta**2 * hits[:, -1:] + taken).clamp(min=1e-30)
        below = torch.cat([p[:, 1:], torch.zeros_like(p[:, :1])], 1)
        best, place = score.masked_fill_(below == p, 0).max(1, keepdim=True)  # no cut splits a tie
        above, below = p.gather(1, place), below.gather(1, place)
        middle = (above + below) / 2
        # With no sign of a label, it is taken only where likelier than not and than seen so far.
        cuts = middle.where(middle < above, below).where(best > 0, p[:, :1].clamp(min=0.5))
        return cuts[:, 0], best[:, 0]
