"""Chains in different orders, mixed into one distribution."""

import torch
from torch import Tensor, nn

from mlchain.distributions import Chain, Mixture
from mlchain.errors import InputError, check_count
from mlchain.heads.base import Head, prior_logits
from mlchain.linear import Features, Linear
from mlchain.tracing import has_gaps

MAX_LABEL_WEIGHTS = 2**28


class _Members(Mixture):
    """The ensemble in training: the log-likelihoods add up, so each chain is fitted on its own."""

    members: list[Chain]  # type: ignore[assignment]

    def log_prob(self, y: Tensor) -> Tensor:
        return torch.stack([member.log_prob(y) for member in self.members]).sum(0)

    def label_log_probs(self, y: Tensor) -> Tensor | None:
        if has_gaps(y):
            return None
        return torch.cat([member._terms(y) for member in self.members], -1)


class ChainEnsemble(Head):
    """P(y | x) is the mean of `members` chains, each in a random order.

    In `train()` mode `log_prob` is the sum of the members' own log-likelihoods. With `select`,
    each row is answered by one chain: the one whose likeliest label set is likeliest.

    >>> ChainEnsemble(in_features=5, num_labels=3).eval()(torch.randn(2, 5))
    Mixture(rows=2, labels=3)
    """

    separable = True
    orders: Tensor

    def __init__(
        self, in_features: int, num_labels: int, members: int = 6, select: bool = False
    ) -> None:
        super().__init__()
        check_count("members", members, most=1024)
        if not isinstance(select, bool):
            raise InputError(f"select must be true or false, not {select!r}.")
        if members * num_labels**2 > MAX_LABEL_WEIGHTS:
            raise InputError(
                f"{members} chains of {num_labels:,} labels pass the limit of "
                f"{MAX_LABEL_WEIGHTS:,} weights between labels. Lower model.members."
            )
        # An order and its reverse share no link, so members come in such pairs.
        drawn = torch.rand(-(-members // 2), num_labels).argsort()
        self.register_buffer(
            "orders", torch.stack([drawn, drawn.flip(1)], 1).flatten(0, 1)[:members]
        )
        self.linear = Linear(in_features, members * num_labels)
        self.label_weights = nn.Parameter(torch.zeros(num_labels, members * num_labels))
        self.select = select

    def initialise(self, y: Tensor) -> None:
        self.linear.make_constant(prior_logits(y)[self.orders.flatten()])

    def forward(self, x: Features) -> Mixture:
        count = len(self.orders)
        parts = self.linear(x).chunk(count, 1), self.label_weights.chunk(count, 1), self.orders
        members = [Chain(*member) for member in zip(*parts, strict=True)]
        logits = members[0].logits.new_zeros(len(members[0]), count)
        if self.training:
            return _Members(members, logits)
        if self.select:
            with torch.autocast(logits.device.type, enabled=False):
                peaks = torch.cat([member.top_sets(1).log_prob for member in members], 1)
            logits = (logits - torch.inf).scatter(1, peaks.argmax(1, keepdim=True), 0)
        return Mixture(members, logits)
