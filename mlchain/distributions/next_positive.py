"""A quick first search for a chain's mode, which settles most rows when few labels are on.

A node is a label set up to its last positive, and its children choose the next positive. One
cumulative sum scores them all and the node's completion by zeros, with no step for each label.
"""

from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.frontier import Children, pieces, row_maxima
from mlchain.distributions.tree import Tree
from mlchain.distributions.walk import walk

# A positive label takes this from its own logit and all earlier ones. That rules them out of the
# node's choices, and the multiples left behind spell the node's labels.
_PASSED = 2.0**80
_LARGEST_LOGIT = 2.0**40
ROUNDING = 1e-4  # of a log-probability


class Visit(NamedTuple):
    """Nodes: their states `[n, L + H]`, rows, and log-probabilities up to their last positive."""

    state: Tensor
    row: Tensor
    prefix: Tensor


def prefix_scores(tree: Tree, nodes: Visit) -> Tensor:
    """Each node's log-probability through each label, and -inf before its last positive."""
    scores = nodes.prefix[:, None] - functional.softplus(tree.logits_at(nodes.state)).cumsum_(1)
    scores[:, :-1].masked_fill_(nodes.state[:, 1 : tree.num_labels] < -_PASSED / 2, -torch.inf)
    return scores


def quick_mode(
    tree: Tree, budget: int, visits: list[Visit] | None = None
) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's best set and log-probability, and whether it needs over `budget` nodes.

    `visits` is given every node that starts within `ROUNDING` of the best set, or above it.
    """
    count, slack = tree.num_labels, 0 if visits is None else 2 * ROUNDING
    steps = tree.steps.clone()
    steps[:, :count] -= _PASSED * torch.ones_like(steps[:, :count]).tril_()
    labels, logits = (part[:, 0] for part in walk(tree, tree.start.new_zeros(1, 1, count)))
    best = -functional.softplus(logits.abs_().neg_()).sum(1)
    left = torch.full_like(best, budget, dtype=torch.long)

    def expand(state: Tensor, row: Tensor, prefix: Tensor) -> list[tuple[Tensor, Children]]:
        if visits is not None:
            visits.append(Visit(state, row, prefix))
        logits = tree.logits_at(state)
        zero_cost = functional.softplus(logits)
        scores = logits - zero_cost
        complete = prefix - zero_cost.cumsum_(1)[:, -1]
        # Each child pays for the zeros before it: a shift by one, done on the flat memory.
        zero_cost[:, -1] = 0
        scores.view(-1)[1:] -= zero_cost.view(-1)[:-1]

        if len(better := (complete > best.index_select(0, row)).nonzero()[:, 0]):
            nodes, rows = row_maxima(better, row, complete, len(best))
            passed = (state.index_select(0, nodes)[:, :count] / _PASSED).round_()
            labels[rows] = (functional.pad(passed[:, 1:], (0, 1)) - passed).abs_()
            best[rows] = complete[nodes]

        needed = (best.index_select(0, row) - prefix).sub_(slack)[:, None]
        parent, label = torch.gt(scores, needed, out=zero_cost).bool().nonzero().unbind(1)
        if not len(parent):
            return []
        log_prob = scores[parent, label] + prefix.index_select(0, parent)
        children = Children(row.index_select(0, parent), log_prob, parent, label)
        room = left.sub_(torch.bincount(children.row, minlength=len(left)))[children.row]
        if room.min().item() < 0:
            children = children.take((room >= 0).nonzero()[:, 0])
        return [(state, piece) for piece in pieces(children, state.shape[1])]

    # A set with over half of the mass is the mode.
    rows = (best < -0.69).nonzero()[:, 0]
    roots = tree.start.index_select(0, rows).clamp_(-_LARGEST_LOGIT, _LARGEST_LOGIT)
    pending = expand(roots, rows, best.new_zeros(len(rows)))
    while pending:
        parents, nodes = pending.pop()
        state = parents.index_select(0, nodes.parent).add_(steps.index_select(0, nodes.label))
        pending += expand(state, nodes.row, nodes.log_prob)
    return labels, best, left < 0
