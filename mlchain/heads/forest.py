"""Decision trees as a distribution over the training label sets."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from mlchain.distributions import Joint, Powerset
from mlchain.distributions.base import chunk_size
from mlchain.errors import InputError
from mlchain.heads.base import Head
from mlchain.heads.label_powerset import backed_off, check_backoff
from mlchain.heads.leaves import Leaves
from mlchain.linear import Features


class Forest(Head):
    """P(y | x) is the share of y among the training rows in x's leaf, averaged over the trees.

    `prepare` grows scikit-learn's multi-output trees; the other arguments are what it returns.
    Node n holds the `label_sets [K, L]` numbered `members[starts[n] : starts[n + 1]]`, with those
    `shares`. All other sets together get about `backoff` of the mass.

    >>> x, y = torch.randn(9, 5), torch.eye(3).repeat(3, 1)
    >>> Forest(5, **Forest.prepare(x, y, trees=10))(x).argmax().equal(y)
    True
    """

    fitted_by_prepare = True
    candidates: ClassVar[dict[str, tuple[Any, ...]]] = {
        "min_samples_leaf": (1, 2, 4, 8, 16, 32, 64, 128, 256)
    }
    label_sets: Tensor
    starts: Tensor
    members: Tensor
    shares: Tensor

    def __init__(
        self,
        in_features: int,
        label_sets: Tensor,
        starts: Tensor,
        members: Tensor,
        shares: Tensor,
        backoff: float,
        **nodes: Tensor,
    ) -> None:
        super().__init__()
        self.leaves, self.backoff = Leaves(in_features, **nodes), backoff
        self.register_buffer("label_sets", label_sets.float(), persistent=False)
        self.register_buffer("starts", starts.long(), persistent=False)
        self.register_buffer("members", members.long(), persistent=False)
        self.register_buffer("shares", shares, persistent=False)
        self.width = max(*label_sets.shape, len(nodes["roots"]))

    @classmethod
    def prepare(  # type: ignore[override]
        cls,
        x: Features,
        y: Tensor,
        weight: Tensor | None = None,
        kind: str = "extra_trees",
        trees: int = 200,
        min_samples_leaf: int = 1,
        max_features: str | float | None = "sqrt",
        max_depth: int | None = None,
        backoff: float = 0.01,
    ) -> dict[str, Any]:
        from mlchain.adapters.forests import grow

        check_backoff(backoff)
        if y.isnan().any():
            raise InputError("Trees need every label observed. Use model=pcc, br, cbm or mlknn.")
        limits = {"min_samples_leaf": min_samples_leaf, "max_depth": max_depth}
        nodes = grow(x, y, weight, kind, trees, max_features=max_features, **limits)
        sets, which = y.bool().cpu().unique(dim=0, return_inverse=True)
        pairs = Leaves(x.shape[1], **nodes).to(y.device)(x).cpu() * len(sets) + which[:, None]
        pairs, entry = pairs.flatten().unique(return_inverse=True)
        weight = torch.ones(len(y)) if weight is None else weight.cpu()
        mass, leaf = entry.bincount(weight.double().repeat_interleave(trees)), pairs // len(sets)
        return nodes | {
            "label_sets": sets,
            "starts": torch.searchsorted(leaf, torch.arange(len(nodes["features"]) + 1)).int(),
            "members": (pairs % len(sets)).int(),
            "shares": (mass / leaf.bincount(mass)[leaf]).float(),
            "backoff": backoff,
        }

    def forward(self, x: Features) -> Joint:
        leaves = self.leaves(x)
        entries = (self.starts[leaves + 1] - self.starts[leaves]).sum(1)
        step = max(1, chunk_size(leaves.device) // int(entries.max())) if len(leaves) else 1
        mass = torch.cat([self._mass(part) for part in leaves.split(step)])
        return backed_off(Powerset(mass.log_(), self.label_sets, checked=True), self.backoff)

    def _mass(self, leaves: Tensor) -> Tensor:
        """The shares `[b, K]` of each label set, summed over `leaves [b, T]`."""
        starts = self.starts[leaves].flatten()
        counts = self.starts[leaves + 1].flatten() - starts
        visits = torch.repeat_interleave(counts)
        entries = (starts - counts.cumsum(0) + counts)[visits]
        entries += torch.arange(len(visits), device=leaves.device)
        mass = self.shares.new_zeros(len(leaves), len(self.label_sets))
        cells = visits // leaves.shape[1] * mass.shape[1] + self.members[entries]
        return mass.flatten().index_add_(0, cells, self.shares[entries]).view_as(mass)
