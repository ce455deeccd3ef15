"""scikit-learn's multi-output trees and forests, as the node arrays of `heads.leaves.Leaves`."""

from typing import Any

import numpy as np
import torch
from sklearn.ensemble import ExtraTreesRegressor, RandomForestRegressor
from torch import Tensor

from mlchain.adapters.matrices import as_matrix
from mlchain.errors import InputError, check_count
from mlchain.linear import Features
from mlchain.registry import unknown

KINDS = {
    "extra_trees": (ExtraTreesRegressor, False),
    "random_forest": (RandomForestRegressor, True),
    "decision_tree": (RandomForestRegressor, False),  # no bootstrap: plain CART
}
_VALUES_AT_ONCE = 2**25


def grow(
    x: Features, y: Tensor, weight: Tensor | None, kind: str, trees: int, **options: Any
) -> dict[str, Tensor]:
    """`roots`, `features`, `thresholds` and `branches` of trees that reduce the variance of `y`.

    On 0/1 targets, that is the Gini index. `options` go to scikit-learn; torch gives the seed.
    """
    if kind not in KINDS:
        raise unknown("kind of forest", kind, KINDS)
    check_count("trees", trees, most=2**16)
    forest, bootstrap = KINDS[kind]
    matrix, targets = as_matrix(x), y.cpu().squeeze(1).numpy()
    weights = None if weight is None or (weight == 1).all() else weight.cpu().numpy()
    # scikit-learn keeps every target's mean in every node, so few trees are held at a time.
    step = max(1, _VALUES_AT_ONCE // y.numel())
    parts = []
    for start in range(0, trees, step):
        try:
            grown = forest(
                min(step, trees - start),
                bootstrap=bootstrap,
                random_state=int(torch.randint(2**31, ())),
                n_jobs=torch.get_num_threads(),
                **options,
            ).fit(matrix, targets, weights)
        except ValueError as error:
            raise InputError(str(error)) from error
        parts += [tree_nodes(estimator.tree_) for estimator in grown.estimators_]
    return as_nodes(parts)


def as_nodes(parts: list[tuple[Tensor, Tensor, Tensor]]) -> dict[str, Tensor]:
    """Several trees' `tree_nodes` in one numbering."""
    features, thresholds, branches = (torch.cat(column) for column in zip(*parts, strict=True))
    sizes = torch.tensor([len(part[0]) for part in parts])
    roots = sizes.cumsum(0) - sizes
    branches += roots.repeat_interleave(sizes)[:, None]
    return {"roots": roots, "features": features, "thresholds": thresholds, "branches": branches}


def tree_nodes(tree: Any) -> tuple[Tensor, Tensor, Tensor]:
    children = np.stack([tree.children_left, tree.children_right], 1)
    branches = np.where(children < 0, np.arange(len(children))[:, None], children)
    # Rounded down, a float32 threshold splits float32 features as the float64 one does.
    rounded = tree.threshold.astype(np.float32)
    rounded = np.where(rounded > tree.threshold, np.nextafter(rounded, -np.inf), rounded)
    features = tree.feature.clip(min=0)
    return torch.tensor(features).int(), torch.tensor(rounded), torch.tensor(branches).int()
