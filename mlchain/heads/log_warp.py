"""Shifted logarithms that make skewed columns more nearly normal."""

from typing import NamedTuple, Self

import torch
from torch import Tensor

_SHIFTS = (0.03, 0.1, 0.3, 1, 3, 10, 100)  # in deviations; the last is nearly a straight line


class LogWarp(NamedTuple):
    """v -> (log(v - origin) - centre) * gain, with one of each for every column, in float64."""

    origin: Tensor
    centre: Tensor
    gain: Tensor

    @classmethod
    def fit(cls, values: Tensor) -> Self:
        """The likeliest shift under a normal. Each column keeps its deviation. NaN is left out."""
        values = values.double()
        low = values.nan_to_num(torch.inf).amin(0).nan_to_num(0, 0)
        deviation = _moments(values)[1].nan_to_num(0)
        origins = low - values.new_tensor(_SHIFTS)[:, None] * deviation.where(deviation > 0, 1)
        moments = (_moments((values - origin).log()) for origin in origins)
        centres, spreads = (torch.stack(part).nan_to_num(0) for part in zip(*moments, strict=True))
        spreads = spreads.clamp(min=1e-9)
        best = (centres + spreads.log()).argmin(0, keepdim=True)  # the centre is the Jacobian's
        origin, centre, spread = (part.gather(0, best)[0] for part in (origins, centres, spreads))
        return cls(origin, centre, (deviation / spread).where(deviation > 0, 1))

    def apply(self, values: Tensor) -> Tensor:
        return ((values - self.origin).log() - self.centre) * self.gain

    def undo(self, warped: Tensor) -> Tensor:
        return (warped / self.gain + self.centre).exp() + self.origin

    def unbiased(self, estimates: Tensor, values: Tensor, weight: Tensor) -> Self:
        """The warp whose `undo` of warped `estimates` has the mean of `values`, not less."""
        ratio = weight.double() @ (values - self.origin).nan_to_num(0)
        ratio /= weight.double() @ (self.undo(estimates) - self.origin).nan_to_num(0)
        return self._replace(centre=self.centre + ratio.log().nan_to_num(0))


def _moments(values: Tensor) -> tuple[Tensor, Tensor]:
    mean = values.nanmean(0)
    return mean, (values - mean).square().nanmean(0).sqrt()
