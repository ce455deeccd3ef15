"""The rival label sets of a hinge whose maximum is out of reach, found by local search."""

from typing import NamedTuple

import torch
from torch import Tensor

from mlchain.distributions.links_approximate import climb
from mlchain.losses.margin import MarginLoss, SetScorer


class Cut(NamedTuple):
    """A rival `[N, L]` for each of `rows`, its margin `[N]`, and what each flip adds to that."""

    rows: Tensor
    sets: Tensor
    costs: Tensor
    flip_costs: Tensor


class Rivals(NamedTuple):
    """The labels `y`, and the cuts found for them so far. The first cut is the truth itself."""

    y: Tensor
    cuts: list[Cut]


def _cut(loss: MarginLoss, scores: SetScorer, y: Tensor, sets: Tensor, wanted: Tensor) -> Cut:
    rows = wanted.nonzero()[:, 0]
    y, sets = y[rows], sets[rows]
    memory = loss.flip_memory(scores.num_labels)
    flips = scores[rows].by_rows(lambda _, y, sets: loss.flip_costs(y, sets), memory, y, sets)
    return Cut(rows, sets, loss.cost(y, sets), flips)


@torch.no_grad()
def with_worst_rivals(loss: MarginLoss, scores: SetScorer, known: Rivals, truth: Tensor) -> Rivals:
    """`known`, and each row's worst rival under `scores` where that is a new one."""

    def worst(part: SetScorer, y: Tensor, truth: Tensor) -> Tensor:
        def gains(rows: Tensor, rival: Tensor) -> Tensor:
            rows = rows % len(y)
            return part[rows].flip_gains(rival) + loss.flip_costs(y[rows], rival)

        # With the prediction as a start, the loss is never below the prediction's margin.
        starts = torch.stack([truth, torch.zeros_like(truth), part.argmax()])
        peaks = climb(gains, starts.flatten(0, 1)).view_as(starts)
        best = (part.score(peaks) + loss.cost(y, peaks)).argmax(0)
        return peaks.take_along_dim(best[None, :, None], 0)[0]

    y, is_new = known.y, truth.new_ones(len(truth), dtype=torch.bool)
    cuts = [_cut(loss, scores, y, truth, is_new), *known.cuts[1:]]
    found = scores.by_rows(worst, 3 * loss.flip_memory(scores.num_labels), y, truth)
    for cut in cuts:
        is_new[cut.rows] &= (found[cut.rows] != cut.sets).any(1)
    return Rivals(y, [*cuts, _cut(loss, scores, y, found, is_new)])
