"""Trees and forests that predict all real targets at once."""

from typing import Any, ClassVar

import torch
from torch import Tensor

from mlchain.distributions import Prototypes
from mlchain.distributions.continuous import normal_log_prob
from mlchain.errors import check_count
from mlchain.heads.leaves import Leaves
from mlchain.heads.real import _RealHead, capped, group_means, pilot_rows, scale_floors
from mlchain.linear import Features


class RegressionForest(_RealHead):
    """An even mixture, over the trees, of normals around the mean targets of the row's leaf.

    Splits reduce the summed variance of the targets. `centres [N, L]` holds the leaves' means,
    and `places` each node's row in it. The `scale [L]` is fitted on rows that a pilot forest has
    not seen. `nodes` are the arguments of `Leaves`.
    """

    candidates: ClassVar[dict[str, tuple[Any, ...]]] = {"min_samples_leaf": (16, 8, 4, 2, 1)}
    fitted_by_prepare = local = True
    centres: Tensor
    places: Tensor
    scale: Tensor

    def __init__(
        self, in_features: int, centres: Tensor, places: Tensor, scale: Tensor, **nodes: Tensor
    ) -> None:
        super().__init__()
        self.leaves = Leaves(in_features, **nodes)
        self.width = len(self.leaves.roots)
        self.register_buffer("centres", centres, persistent=False)
        self.register_buffer("places", places, persistent=False)
        self.register_buffer("scale", scale, persistent=False)

    @classmethod
    def prepare(
        cls,
        x: Features,
        y: Tensor,
        weight: Tensor | None = None,
        cap: float | None = None,
        **options: Any,
    ) -> dict[str, Any]:
        y = capped(y, cap)
        weight = torch.ones(len(y)) if weight is None else weight
        check_count("min_samples_leaf", options.get("min_samples_leaf", 1))
        held = pilot_rows(len(y))
        scale = torch.ones(y.shape[1])
        if held.any():
            pilot = cls(x.shape[1], scale=scale, **_grow(x, y, weight * ~held, **options))
            scale = _best_scale(pilot.centres[pilot(x).members[held]], y[held])
        forest = _grow(x, y, weight, **options)
        return forest | {"scale": scale.maximum(scale_floors(y))}

    def forward(self, x: Features) -> Prototypes:
        members = self.places[self.leaves(x)]
        even = self.scale.new_zeros(()).expand(members.shape)
        return Prototypes(even, self.centres, self.scale.expand_as(self.centres), members)


def _grow(
    x: Features, y: Tensor, weight: Tensor, kind: str = "extra_trees", trees: int = 100, **rest: Any
) -> dict[str, Tensor]:
    from mlchain.adapters.forests import grow  # it loads scikit-learn

    # A gap counts as the mean in choosing splits, and is left out of the leaves' values.
    filled = y.where(~y.isnan(), y.nanmean(0)).nan_to_num(0)
    nodes = grow(x, filled, weight, kind, trees, **rest)
    reached = Leaves(x.shape[1], **nodes)(x)
    branches = nodes["branches"].long()
    means = torch.cat(
        [
            _node_means(y, weight, leaves - root, tree - root)
            for leaves, root, tree in zip(
                reached.T,
                nodes["roots"],
                branches.tensor_split(nodes["roots"][1:].long()),
                strict=True,
            )
        ]
    )
    is_leaf = branches[:, 0] == branches[:, 1]
    return nodes | {"centres": means[is_leaf], "places": (is_leaf.cumsum(0) - 1).clamp(min=0).int()}


def _node_means(y: Tensor, weight: Tensor, leaves: Tensor, branches: Tensor) -> Tensor:
    """One tree's leaf values. A leaf with no observed value takes its nearest ancestor's mean."""
    means = group_means(y, leaves, len(branches), weight)
    if not y.isnan().any():
        return means
    inner = branches[:, 0] != branches[:, 1]
    parents = torch.zeros(len(branches), dtype=torch.long)
    parents[branches[inner]] = inner.nonzero()
    nodes, rows, paths = leaves, torch.arange(len(y)), []
    while len(nodes):
        paths.append((rows, nodes))
        rows, nodes = rows[nodes > 0], parents[nodes[nodes > 0]]
    rows, nodes = map(torch.cat, zip(*paths, strict=True))
    means = group_means(y[rows], nodes, len(branches), weight[rows])
    for _ in paths:
        means = means.where(~means.isnan(), means[parents])
    return means.nan_to_num(0)


def _best_scale(centres: Tensor, y: Tensor) -> Tensor:
    """For each target, the scale under which the trees' `centres [B, T, L]` best explain `y`."""
    errors = y[:, None] - centres
    typical = errors.mean(1).square().nanmean(0).sqrt().nan_to_num(1).clamp(min=1e-6)
    scales = typical * torch.logspace(0, -1, 9)[:, None]
    fits = torch.stack([normal_log_prob(errors / s, s).logsumexp(1).nansum(0) for s in scales])
    return scales.gather(0, fits.argmax(0, keepdim=True))[0]
