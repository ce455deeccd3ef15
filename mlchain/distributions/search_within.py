"""The chain's search among the label sets that hold the known labels and obey the rules."""

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.outcomes import TopSets
from mlchain.distributions.rules import Rules
from mlchain.distributions.search import FIXED, Nodes, Search, columns, default_budget, search
from mlchain.distributions.tree import Tree
from mlchain.distributions.walk import bernoulli_log_prob
from mlchain.precision import product


class _Within(Search):
    """Known labels are fixed places. Rules say which nodes are recorded and which turns taken."""

    def __init__(self, tree: Tree, k: int, budget: int, known: Tensor, rules: Rules | None) -> None:
        super().__init__(tree, k, budget)
        self.fixed = (0.5 - known).nan_to_num_(0).mul_(2 * FIXED).T.contiguous()
        self.rules = rules
        self.first: Tensor | None = None
        self.still_due = _least_cost_after(tree, known).T.contiguous()

    def start_from(self, y: Tensor, usable: Tensor) -> None:
        """Take `y [B, L]` as the set to beat, in the rows where it is `usable`."""
        log_prob = bernoulli_log_prob(self.tree.logits_along(y), y).sum(1)
        self.first, self.log_prob[:, 0] = y.T.contiguous(), log_prob.where(usable, -torch.inf)
        self.labels = self.first.repeat_interleave(self.k, 1)

    def complete(self, row: Tensor, start: Tensor, thresholds: Tensor) -> Nodes:
        nodes = super().complete(row, start, columns(self.fixed, row).add_(thresholds))
        nodes.prefixes.sub_(columns(self.still_due, row))
        if self.rules is not None:
            off, on = self.rules.forced(nodes.y)
            is_on = nodes.y > 0
            broken = off.where(is_on, on).to(nodes.y.dtype)
            so_far = broken.cumsum(0)
            nodes.prefixes.masked_fill_(on.where(is_on, off) | (so_far > broken), -torch.inf)
            nodes.log_prob.masked_fill_(so_far[-1] > 0, -torch.inf)
        if self.first is not None and self.k > 1:
            nodes.log_prob.masked_fill_((nodes.y == columns(self.first, row)).all(0), -torch.inf)
        return nodes

    def keep_roots(self, row: Tensor, nodes: Nodes) -> None:
        if self.rules is None:
            super().keep_roots(row, nodes)
        else:
            self.record(row, nodes.log_prob, nodes.y)


def _least_cost_after(tree: Tree, known: Tensor) -> Tensor:
    """What the known labels after each place `[B, L]` cost if every free label helps them."""
    if tree.num_hidden:
        return torch.zeros_like(known)
    free, ones = known.isnan().to(known.dtype), known.nan_to_num(0)
    logits = tree.logits_along(ones)
    best = (logits + product(free, tree.steps.relu())) * ones
    best -= (logits - product(free, tree.steps.neg().relu())) * (1 - ones)
    cost = functional.softplus(-best).nan_to_num_(0, 0).mul_(1 - free)
    return cost.flip(1).cumsum(1).flip(1).sub_(cost)


@torch.no_grad()
def search_within(
    tree: Tree, k: int, budget: int | None, known: Tensor | None, rules: Rules | None
) -> TopSets:
    """The `k` likeliest allowed sets, with the log-probabilities that the chain gives them."""
    limit = budget or k * default_budget(tree.num_labels)
    found = search(tree, k, budget) if known is None else _Within(tree, k, limit, known, None).run()
    if rules is None or not len(rows := (~rules.allows(found.labels).all(1)).nonzero()[:, 0]):
        return found
    tree, mode = tree[rows], found.labels[rows, 0]
    known = torch.full_like(mode, torch.nan) if known is None else known[rows]
    within = _Within(tree, k, limit, known, rules)
    first = some_allowed(rules, tree.logits_along(mode), known)
    within.start_from(first, rules.allows(first))
    ceiling = found.log_prob[rows, 0] + found.gap[rows]  # no allowed set beats the free mode
    labels, log_prob, gap = within.run()
    gap = gap.minimum((ceiling - log_prob[:, -1]).nan_to_num(0, torch.inf).clamp(min=0))
    found.labels[rows], found.log_prob[rows], found.gap[rows] = labels, log_prob, gap
    return found


def some_allowed(rules: Rules, gains: Tensor, known: Tensor) -> Tensor:
    """A set with high `gains` or, if that ends too small, one of the labels that exclude least."""
    y = rules.grow(gains, known)
    if len(rows := (~rules.allows(y)).nonzero()[:, 0]):
        y[rows] = rules.grow(-rules.conflicts.to(y).sum(1).expand(len(rows), -1), known[rows])
    return y
