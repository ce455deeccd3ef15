"""Multi-label k nearest neighbours."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from mlchain.blocks import dense_blocks
from mlchain.distributions import Factorized
from mlchain.errors import InputError, check_count
from mlchain.heads.base import Head
from mlchain.linear import Features, SparseRows
from mlchain.precision import product


class MLkNN(Head):
    """Each label's posterior, given how many of the k nearest training rows have it.

    `prepare` counts, for each training row, its neighbours other than itself, and applies Bayes'
    rule with `smoothing` added to every count. The arguments are what it returns: the training
    features (`values [N, D]`, or CSR with `offsets` and `columns`), their `labels [N, L]`, and the
    `log_odds [k + 1, L]` for each count. Zhang and Zhou, Pattern Recognition 2007.

    >>> x, y = torch.randn(9, 5), torch.eye(3).repeat(3, 1)
    >>> MLkNN(5, **MLkNN.prepare(x, y, neighbours=3))(x)
    Factorized(rows=9, labels=3)
    """

    fitted_by_prepare = True
    candidates: ClassVar[dict[str, tuple[Any, ...]]] = {"neighbours": (3, 5, 7, 10, 15, 20, 30, 50)}
    labels: Tensor
    log_odds: Tensor
    values: Tensor
    offsets: Tensor | None
    columns: Tensor
    half_norms: Tensor

    def __init__(
        self,
        in_features: int,
        labels: Tensor,
        log_odds: Tensor,
        values: Tensor,
        offsets: Tensor | None = None,
        columns: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.in_features, self.width = in_features, labels.shape[1]
        if offsets is None:
            values = values.double()  # so that rounding does not pick the neighbours
            norms = values.square().sum(1)
        else:
            norms = torch.segment_reduce(values.double().square(), "sum", offsets=offsets)
        # Of rows at the same distance, the earlier one wins on every device.
        norms = norms + 1e-12 * norms.max().clamp(min=1e-30) * torch.arange(len(norms)).to(norms)
        stored = {"labels": labels, "log_odds": log_odds, "half_norms": norms / 2}
        stored |= {"values": values, "offsets": offsets, "columns": columns}  # type: ignore[dict-item]
        for name, tensor in stored.items():
            self.register_buffer(name, tensor, persistent=False)

    @classmethod
    def prepare(  # type: ignore[override]
        cls,
        x: Features,
        y: Tensor,
        weight: Tensor | None = None,
        neighbours: int = 10,
        smoothing: float = 1.0,
    ) -> dict[str, Any]:
        check_count("neighbours", neighbours)
        if not 0 < smoothing < torch.inf:
            raise InputError(f"smoothing must be a number above 0, not {smoothing}.")
        if isinstance(x, Tensor) and x.layout != torch.strided:
            x = SparseRows.of(x)
        stored = {"values": x} if isinstance(x, Tensor) else vars(x)
        names = stored.keys() & {"values", "offsets", "columns"}
        arguments: dict[str, Any] = {name: stored[name].clone() for name in sorted(names)}
        empty = y.new_zeros(min(neighbours, len(y) - 1) + 1, y.shape[1])
        arguments |= {"labels": y == 1, "log_odds": empty}
        counts = cls(x.shape[1], **arguments).counts(x, leave_self_out=True)
        weight = y.new_ones(len(y)) if weight is None else weight / weight.mean()

        def log_joint(value: int) -> Tensor:
            seen = empty.scatter_add(0, counts, (y == value) * weight[:, None])
            likelihood = (seen + smoothing) / (seen + smoothing).sum(0)
            return (likelihood * (seen.sum(0) + smoothing)).log()

        return arguments | {
            "log_odds": log_joint(1) - log_joint(0),
        }

    def counts(self, x: Features, leave_self_out: bool = False) -> Tensor:
        """How many of each row's neighbours have each label, `[B, L]`."""
        parts, done, k = [], 0, len(self.log_odds) - 1
        for block in dense_blocks(x, self.in_features, max(len(self.labels), k * self.width)):
            distances = self.half_norms - self._products(block)
            if leave_self_out:
                distances.diagonal(done).fill_(torch.inf)
            parts.append(self.labels[distances.topk(k, largest=False).indices].sum(1))
            done += len(block)
        return torch.cat(parts)

    def _products(self, block: Tensor) -> Tensor:
        if self.offsets is None:
            return product(block.to(self.values), self.values.T)
        if not len(block):
            return block.new_zeros(0, len(self.labels))
        shape = (len(self.labels), self.in_features)
        return (SparseRows(self.offsets, self.columns, self.values, shape) @ block.T.contiguous()).T

    def forward(self, x: Features) -> Factorized:
        return Factorized(self.log_odds.gather(0, self.counts(x)))
