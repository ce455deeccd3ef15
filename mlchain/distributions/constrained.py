"""A joint distribution given that its label sets obey some rules."""

import copy

import torch
from torch import Tensor

from mlchain.distributions.conditioned import Conditioned, agrees, merged
from mlchain.distributions.joint import Joint
from mlchain.distributions.outcomes import DEFAULT_SAMPLING, Outcomes, Sampling, TopSets
from mlchain.distributions.powerset import Powerset, log_sum
from mlchain.distributions.rules import Rules
from mlchain.distributions.search_within import some_allowed
from mlchain.distributions.within import independent_within
from mlchain.errors import InputError
from mlchain.precision import product

_SCARCE, _STRAY, _LISTED_SETS = 0.25, 0.02, 128


class Constrained(Conditioned):
    """P(y | x, y is allowed): exact up to 12 labels, and estimated beyond.

    Every decoder answers with an allowed set. Those that minimise an expected loss take it under
    the model's own `beliefs`: a model learns the rules from its data, and renormalising would
    count them twice.

    >>> from mlchain.distributions import Factorized
    >>> dist = Factorized(torch.tensor([[0.6, 0.7]]).logit())
    >>> dist.constrain(Rules(2, exclusive=[[0, 1]])).argmax()
    tensor([[0., 1.]])
    """

    def __init__(self, base: Joint, rules: Rules) -> None:
        if not isinstance(rules, Rules):
            raise InputError(
                f"Expected `distributions.Rules({base.num_labels}, ...)`, not {rules!r}."
            )
        if len(rules.names) != base.num_labels:
            raise InputError(f"The rules have {len(rules.names)} labels, not {base.num_labels}.")
        nothing = torch.full((1, base.num_labels), torch.nan, device=base.device, dtype=base.dtype)
        super().__init__(base, nothing.expand(len(base), -1))
        self.rules, self.conditioned = rules.to(nothing), False
        if not self._satisfiable(nothing).all():
            raise InputError(
                f"The rules contradict each other: no set of {rules.at_least} labels or more was "
                "found that the exclusive groups allow."
            )

    def _satisfiable(self, known: Tensor) -> Tensor:
        y = some_allowed(self.rules, torch.zeros_like(known), known)
        if len(rows := (y.sum(1) < self.rules.at_least).nonzero()[:, 0]):
            found = independent_within(torch.ones_like(y[rows]), 1, None, known[rows], self.rules)
            y[rows] = found.labels[:, 0]
        return self.rules.allows(y) & agrees(y, known)

    def condition(self, y: Tensor) -> "Constrained":
        given = copy.copy(self)
        given.known = self.rules.implied(merged(self.known, self.as_targets(y)))
        given.conditioned = True
        if len(rows := (~self._satisfiable(given.known)).nonzero()):
            raise InputError(f"The labels given for row {int(rows[0])} break the rules.")
        return given

    def constrain(self, rules: Rules) -> Joint:
        raise InputError("This distribution already has rules. Put them all in one `Rules`.")

    def allows(self, y: Tensor) -> Tensor:
        """Whether each set of `y [..., B, L]` obeys the rules and holds the known labels."""
        return self.rules.allows(y) & agrees(y, self.known)

    def best_allowed(self, gains: Tensor, most: int | None = None) -> Tensor:
        """The allowed set with the highest sum of `gains [B, L]`.

        It has at `most` that many labels, unless the rules or the known labels demand more.
        """
        rules = copy.copy(self.rules)
        rules.at_most = min(rules.at_most, max(most or rules.at_most, rules.at_least))
        y = some_allowed(rules, gains, self.known)
        if not rules.linked:
            return y
        scale = gains.abs().amax(1, keepdim=True).clamp(min=1e-30)
        found = independent_within(gains / scale, 1, None, self.known, rules)
        y = found.labels[:, 0].where(found.log_prob.isfinite(), y)
        _check_found(self.allows(y).log())
        return y

    def _search(self, k: int, budget: int | None) -> TopSets:
        known = self.known if self.conditioned else None
        found = self.base.top_sets_within(k, budget, known, self.rules)
        _check_found(found.log_prob[:, 0])
        return found

    def beliefs(self) -> Joint:
        return self.base.condition(self.known) if self.conditioned else self.base

    def _allowed_mass(self, sampling: Sampling) -> tuple[Tensor, Tensor]:
        """Sets `[B, S, L]` or `[S, L]`, and log-weights that sum to P(allowed | known labels)."""
        free = self.beliefs()
        if self.enumerable or isinstance(free, Powerset):
            labels = self._all_sets() if self.enumerable else free.outcomes().labels
            log_weights = free.log_prob_table() if self.enumerable else free.logits  # type: ignore[attr-defined]
            log_weights = log_weights.masked_fill(~self.rules.allows(labels), -torch.inf)
            _check_found(log_weights.amax(1))
            return labels, log_weights
        labels, weights = free.outcomes(sampling)
        labels = labels.expand(len(self), -1, -1)
        weights = weights * self.rules.allows(labels)
        # Where few samples are allowed, the likeliest allowed sets enter with their own
        # probabilities, and samples stand for the rest only.
        scarce = (weights.sum(1) < _SCARCE).nonzero()[:, 0]
        if not len(scarce):
            return labels, weights.log()
        top = self[scarce]._search(_LISTED_SETS, None)
        listed = labels.new_zeros(len(self), *top.labels.shape[1:]).index_copy(
            0, scarce, top.labels
        )
        exact = free[scarce]._log_prob(top.labels.transpose(0, 1)).T
        exact = exact.masked_fill(top.log_prob.isneginf(), -torch.inf)
        log_listed = weights.new_full(listed.shape[:2], -torch.inf).index_copy(0, scarce, exact)
        agreement = product(2 * labels[scarce] - 1, 2 * top.labels.mT - 1).amax(-1)
        rest = weights[scarce] * (agreement < self.num_labels)
        weights[scarce] = rest * (rest.sum(1, keepdim=True) > _STRAY)  # a few strays would swamp it
        return torch.cat([listed, labels], 1), torch.cat([log_listed, weights.log()], 1)

    def log_evidence(self) -> Tensor:
        def allowed(part: Constrained) -> Tensor:
            return log_sum(part._allowed_mass(DEFAULT_SAMPLING)[1], 1)

        mass = self.by_rows(allowed, self.row_cost(DEFAULT_SAMPLING))
        return mass + super().log_evidence() if self.conditioned else mass

    def _log_prob(self, y: Tensor) -> Tensor:
        return super()._log_prob(y).masked_fill(~self.rules.allows(y), -torch.inf)

    def log_prob(self, y: Tensor) -> Tensor:
        y = self.as_targets(y)
        if not y.sum().isnan():
            return self._log_prob(y)
        flat = y.reshape(-1, self.num_labels)
        each = self[torch.arange(len(flat), device=self.device) % len(self)]
        known = self.rules.implied(flat.where(each.known.isnan(), each.known))
        possible = agrees(flat, each.known) & self._satisfiable(known)
        possible &= each.base.log_prob(known) > -torch.inf
        log_prob = flat.new_full((len(flat),), -torch.inf)
        log_prob[possible] = each[possible].condition(known[possible]).log_evidence()
        return log_prob.view(y.shape[:-1]) - self.log_evidence()

    def log_prob_table(self) -> Tensor:
        table = self.beliefs().log_prob_table()
        table = table.masked_fill(~self.rules.allows(self._all_sets()), -torch.inf)
        _check_found(table.amax(1))
        return table.log_softmax(1)

    def _sampled(self, sampling: Sampling) -> Outcomes:
        labels, log_weights = self._allowed_mass(sampling)
        return Outcomes(labels, log_weights.softmax(1))


def _check_found(log_prob: Tensor) -> None:
    if log_prob.isneginf().any():
        raise InputError(
            "For some row, no label set was found that obeys the rules and has a probability above "
            "0. Loosen the rules, or raise the decoder's budget."
        )
