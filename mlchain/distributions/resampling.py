"""The resampling step of sequential Monte Carlo."""

import torch
from torch import Tensor


def pick(log_weights: Tensor, uniform: Tensor) -> Tensor:
    """Positions `[B, n]` along `log_weights [B, S]`, for `uniform [B or 1, n]` in (0, 1)."""
    totals = log_weights.detach().double().softmax(-1).cumsum(-1)
    places = uniform.double().expand(len(totals), -1).contiguous()
    return torch.searchsorted(totals, places).clamp(max=totals.shape[1] - 1)


def resample(log_weights: Tensor, count: int) -> Tensor:
    """Systematic resampling: `count` positions a row, and each once if the weights are equal."""
    return pick(log_weights, (torch.arange(count, device=log_weights.device)[None] + 0.5) / count)
