"""What scoring asks of one batch's distribution, with nothing costly computed twice."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from mlchain.decoders import Decoder, FMeasure, MarginalMode, Ranking
from mlchain.distributions import Chain, Distribution, Factorized, Mixture, Powerset, Probabilistic
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Sampling, SizeMarginals
from mlchain.distributions.rarely_empty import RarelyEmpty
from mlchain.metrics.density import energy_scores

_DRAWS, _PAIRS = 128, 64
_DRAWN_CELLS, _LEAST_DRAWN_ROWS = 2**16, 200


class _Known(Probabilistic):
    """Size marginals that have been worked out already."""

    per_row = ("positive", "empty")

    def __init__(self, known: SizeMarginals) -> None:
        self.positive, self.empty = known
        self.num_labels = self.positive.shape[1]

    def row_cost(self, sampling: Sampling) -> int:
        return self.positive.shape[1:].numel()

    def size_marginals(self, sampling: Sampling = DEFAULT_SAMPLING) -> SizeMarginals:
        return SizeMarginals(self.positive, self.empty)


def decode_all(dist: Any, chosen: Sequence[Decoder], marginals: bool) -> dict[str, Tensor]:
    """Each decoder's output by name and, if asked for and known, the `marginals`."""
    plain = [
        decoder
        for decoder in chosen
        if type(decoder) in (MarginalMode, FMeasure, Ranking)
        and decoder.sampling == DEFAULT_SAMPLING  # type: ignore[attr-defined]
    ]
    outputs: dict[str, Tensor] = {}
    if len(plain) > 1 and _from_one_sample(dist) and not isinstance(dist, Factorized):

        def together(part: Probabilistic) -> Tensor:
            known = _Known(part.size_marginals())
            return torch.stack([known.marginals().clamp(max=1), *(d(known) for d in plain)], 1)

        answers = dist.by_rows(together, dist.row_cost(DEFAULT_SAMPLING)).unbind(1)
        outputs = dict(zip(["marginals", *(d.name for d in plain)], answers, strict=True))
    elif marginals and hasattr(dist, "marginals"):
        outputs["marginals"] = p = dist.marginals()
        if MarginalMode() in chosen and dist.beliefs() is dist:  # rules would need a search
            outputs[MarginalMode.name] = (p.argmax(2) if p.ndim == 3 else p > 0.5).to(dist.dtype)
    return outputs | {d.name: d(dist) for d in chosen if d.name not in outputs}


def _from_one_sample(dist: Distribution) -> bool:
    """Whether the size marginals add up to the marginals, and decide the ranking."""
    if isinstance(dist, RarelyEmpty):
        return _from_one_sample(dist.inner)
    if isinstance(dist, Mixture):
        return all(map(_from_one_sample, dist.members))
    return isinstance(dist, Chain | Factorized | Powerset)


def is_independent(dist: Any) -> bool:
    if dist.task == "classes":
        return getattr(dist, "links", True) is None
    return isinstance(dist, Factorized) or getattr(dist, "independent", False)


def score_draws(dist: Any, y: Tensor, all_rows: int, seed: int) -> dict[str, Tensor]:
    """Real targets `y [B, L]` against independent draws from `dist`.

    `levels [B, L]` is the share of draws below each value. `energy` and `variogram`, `[B, 2]`,
    score the draws as they are and with each target's shuffled, which leaves only the marginals.
    Both are proper, and the second (Scheuerer and Hamill, Monthly Weather Review 2015) is the
    more sensitive to dependence. Where `all_rows` are many, some are scored and the rest get NaN.
    """
    count, generator = y.shape[1], torch.Generator().manual_seed(0)
    shuffle = torch.rand(1, _DRAWS, count, generator=generator).argsort(1).to(y.device)
    order = torch.randperm(count, generator=generator)
    steps = torch.arange(min(count * (count - 1) // 2, max(_PAIRS, count)))
    first, second = order[steps % count], order[(steps + steps // count + 1) % count]

    def spread(values: Tensor) -> Tensor:
        return (values[..., first] - values[..., second]).abs_().sqrt_()

    def scored(part: Any, y: Tensor) -> Tensor:
        draws = part.sample((_DRAWS,)).transpose(0, 1).contiguous()
        both = (draws, draws.take_along_dim(shuffle, 1))
        variogram = [(spread(d).mean(1) - spread(y)).square().nanmean(1) for d in both]
        levels = ((draws < y[:, None]).sum(1) + 0.5) / (_DRAWS + 1)
        scores = torch.stack([*(energy_scores(d, y) for d in both), *variogram], 1)
        return torch.cat([scores, levels.where(~y.isnan(), torch.nan)], 1)

    step = math.ceil(all_rows / max(_DRAWN_CELLS // count, _LEAST_DRAWN_ROWS))
    columns = y.new_full((len(y), 4 + count), torch.nan)
    with torch.random.fork_rng(devices=[y.device] if y.is_cuda else []):
        torch.default_generator.manual_seed(seed)
        if y.is_cuda:
            torch.cuda.default_generators[y.device.index].manual_seed(seed)
        cost = dist.row_cost(_DRAWS) + _DRAWS * len(steps)
        columns[::step] = dist[::step].by_rows(scored, cost, y[::step])
    return dict(
        zip(("energy", "variogram", "levels"), columns.split([2, 2, count], 1), strict=True)
    )
