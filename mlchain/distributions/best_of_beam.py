"""The result of a chain's beam search, which most rows reach without a step for each label.

A beam ends on the mode if, at every length, at most `width` prefixes are as likely as the mode's.
A search for the mode meets all such prefixes, so it can prove that.
"""

import math

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.next_positive import ROUNDING, Visit, prefix_scores, quick_mode
from mlchain.distributions.tree import Tree
from mlchain.distributions.walk import beam

_NODES_PER_PLACE = 32  # of the beam; past that, the beam itself is the quicker


@torch.no_grad()
def best_of_beam(tree: Tree, width: int) -> Tensor:
    """`[B, L]`."""
    visits: list[Visit] = []
    labels, log_prob, unproven = quick_mode(tree, _NODES_PER_PLACE * width, visits)
    # No more than `width` prefixes can each hold over 1 / (width + 1) of the mass.
    doubtful = (log_prob < ROUNDING - math.log(width + 1)) & ~unproven
    if doubtful.any():
        rivals = _rivals(visits, (log_prob - ROUNDING).where(doubtful, torch.inf), width)
        if len(rivals.row):
            rows, place = rivals.row.unique(return_inverse=True)
            y = labels.index_select(0, rows)
            costs = functional.softplus(tree[rows].logits_along(y).mul_(1 - 2 * y))
            least = costs.cumsum_(1).add_(ROUNDING).neg_().index_select(0, place)
            ahead = prefix_scores(tree, rivals).ge_(least)
            unproven[rows] = torch.zeros_like(y).index_add_(0, place, ahead).amax(1) > width
    if len(rows := unproven.nonzero()[:, 0]):
        labels[rows] = beam(tree[rows], width)[0][:, 0]
    return labels


def _rivals(visits: list[Visit], least: Tensor, width: int) -> Visit:
    """The nodes that start at their row's `least` or above, in rows that have over `width`."""
    rows, prefixes = (torch.cat([visit[field] for visit in visits]) for field in (1, 2))
    high = prefixes >= least.index_select(0, rows)
    crowded = torch.zeros_like(least).index_add_(0, rows, high.to(least.dtype)) > width
    kept = (high & crowded.index_select(0, rows)).nonzero()[:, 0]
    states = torch.cat([visit.state for visit in visits])
    return Visit(*(field.index_select(0, kept) for field in (states, rows, prefixes)))
