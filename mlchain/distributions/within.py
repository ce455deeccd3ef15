"""The likeliest sets that hold known labels and obey rules, for distributions other than chains."""

import torch
from torch import Tensor

from mlchain.distributions.base import put_rows
from mlchain.distributions.chain import Chain
from mlchain.distributions.conditioned import Conditioned, agrees
from mlchain.distributions.factorized import Factorized
from mlchain.distributions.joint import Joint
from mlchain.distributions.mixture import Mixture
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, EXACT_LABELS, Sampling, TopSets
from mlchain.distributions.pairwise import Pairwise
from mlchain.distributions.powerset import Powerset
from mlchain.distributions.rarely_empty import RarelyEmpty
from mlchain.distributions.rules import Rules

_CANDIDATES = 16
_LISTED_PAIRWISE = 16  # labels; the scores of all sets are one matrix product
_SHARPNESS = 1024.0


def independent_within(
    logits: Tensor, k: int, budget: int | None, known: Tensor | None, rules: Rules | None
) -> TopSets:
    """Sharper logits rank the sets alike, and bring each prefix's bound down to its best set."""
    if k == 1 and rules and not rules.linked:
        labels = rules.grow(logits, torch.full_like(logits, torch.nan) if known is None else known)
        log_prob = Factorized(logits)._log_prob(labels)
        return TopSets(labels[:, None], log_prob[:, None], torch.zeros_like(log_prob))
    chain = Chain(logits * _SHARPNESS, logits.new_zeros(logits.shape[1], logits.shape[1]))
    labels, sharp, gap = chain.top_sets_within(k, budget, known, rules)
    log_prob = Factorized(logits)._log_prob(labels.transpose(0, 1)).T
    return TopSets(labels, log_prob.masked_fill(sharp.isneginf(), -torch.inf), gap / _SHARPNESS)


def top_sets_within(
    dist: Joint, k: int, budget: int | None, known: Tensor | None, rules: Rules | None
) -> TopSets:
    """`Joint.top_sets_within` for all but chains."""
    if isinstance(dist, Factorized):
        return independent_within(dist.logits, k, budget, known, rules)
    if known is None:
        known = torch.full((len(dist), dist.num_labels), torch.nan).to(dist.device, dist.dtype)
    if dist.enumerable or isinstance(dist, Powerset):
        cost = dist.row_cost(DEFAULT_SAMPLING) * dist.num_labels
        return dist.by_rows(lambda part, y: _listed(part, k, y, rules), cost, known)

    searched = isinstance(dist, Mixture | RarelyEmpty)
    listable = isinstance(dist, Pairwise) and dist.num_labels <= _LISTED_PAIRWISE and not budget

    def among(rows: Tensor | slice, count: int) -> TopSets:
        if listable and count > k + 1:
            cost = dist.num_labels * 2**dist.num_labels
            return dist[rows].by_rows(lambda part, y: _listed(part, k, y, rules), cost, known[rows])
        return dist[rows].by_rows(
            lambda part, y: _rescored(part, k, count, budget, y, rules),
            dist.row_cost(Sampling(count) if searched else DEFAULT_SAMPLING),
            known[rows],
        )

    found = among(slice(None), k + 1)  # which settles most rows
    if len(rows := (found.gap > 0).nonzero()[:, 0]):
        put_rows(found, rows, among(rows, k + _CANDIDATES))
    return found


def _listed(dist: Joint, k: int, known: Tensor, rules: Rules | None) -> TopSets:
    if isinstance(dist, Powerset):
        sets, table = dist.label_sets, dist.logits
    else:
        sets, table = dist._all_sets(), dist.log_prob_table()
    allowed = agrees(sets, known[:, None]) & (True if rules is None else rules.allows(sets))
    log_prob, positions = table.masked_fill(~allowed, -torch.inf).topk(min(k, len(sets)))
    return TopSets(sets[positions], log_prob, log_prob.new_zeros(len(dist)))


def _rescored(
    dist: Joint, k: int, count: int, budget: int | None, known: Tensor, rules: Rules | None
) -> TopSets:
    """The best of `count` candidates, with a bound on the sets that are not among them."""
    if isinstance(dist, Mixture):
        tops = [member.top_sets_within(count, budget, known, rules) for member in dist.members]
        ceiling = dist._mixed([_ceiling(top) for top in tops])
        candidates = torch.cat([top.labels for top in tops], 1)
        gains = tops[0].labels[:, 0] - 0.5
    elif isinstance(dist, RarelyEmpty):
        top = dist.inner.top_sets_within(count, budget, known, rules)
        candidates, gains = top.labels, top.labels[:, 0] - 0.5
        ceiling = _ceiling(top) - dist.total.log()
    else:
        free = dist.condition(known)
        sampled = isinstance(free, Conditioned)  # its own `top_sets` would lead back here
        top = Joint._top_sets(free, count, budget) if sampled else free.top_sets(count, budget)
        candidates, gains = top.labels, free.marginals().logit()
        # Conditioning shifts every log-probability of a row by the same amount.
        shift = dist._log_prob(candidates[:, 0]) - top.log_prob[:, 0]
        ceiling = _ceiling(top) + shift
        if sampled:  # an estimated normaliser proves nothing
            ceiling = ceiling.where(known.isnan().sum(1) <= EXACT_LABELS, 0)
    allowed = agrees(candidates, known[:, None])
    spare = (gains > 0).to(gains).where(known.isnan(), known)
    if rules is not None:
        allowed &= rules.allows(candidates)
        spare = independent_within(gains.clamp(-30, 30), 1, budget, known, rules).labels[:, 0]
    candidates = torch.cat(
        [spare[:, None], candidates.where(allowed[..., None], spare[:, None])], 1
    )
    found = dist.best_of(candidates, k, ceiling)
    if rules is not None:
        found.log_prob.masked_fill_(~rules.allows(found.labels), -torch.inf)
    return found


def _ceiling(top: TopSets) -> Tensor:
    """No set that is missing from `top` has a higher log-probability."""
    return (top.log_prob[:, -1] + top.gap).nan_to_num(0, 0, -torch.inf)
