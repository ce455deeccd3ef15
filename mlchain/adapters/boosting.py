"""scikit-learn's gradient boosting, as the node arrays of `heads.leaves.Leaves`."""

from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import torch
from sklearn.ensemble import GradientBoostingRegressor
from torch import Tensor

from mlchain.adapters.forests import as_nodes, tree_nodes
from mlchain.adapters.matrices import as_matrix
from mlchain.errors import InputError
from mlchain.linear import Features


def boost(
    x: Features, y: Tensor, weight: Tensor, trees: Tensor, **options: Any
) -> dict[str, Tensor]:
    """The nodes of each target's `trees [L]` in turn, and the `values` that its leaves add up.

    A target learns from the rows that observe it, and is padded to the longest with a leaf of 0.
    `options` go to scikit-learn.
    """
    matrix, weights = as_matrix(x), weight.numpy()

    def fit(target: np.ndarray, count: int, seed: int) -> tuple[list[Any], np.ndarray]:
        rows = np.flatnonzero(np.isfinite(target) & (weights > 0))
        known, trust = target[rows], weights[rows]
        if len(rows) < 2:  # too few to subsample: repeat the one value, or 0
            rows, known, trust = np.zeros(2, int), np.resize(known, 2), np.ones(2)
        booster = GradientBoostingRegressor(n_estimators=count, random_state=seed, **options)
        try:
            booster.fit(matrix[rows], known, trust)
        except ValueError as error:
            raise InputError(str(error)) from error
        own = [estimator.tree_ for estimator in booster.estimators_[:, 0]]
        first, *rest = (tree.value.ravel() * booster.learning_rate for tree in own)
        return own, np.hstack([first + np.average(known, weights=trust), *rest])

    seeds = [int(torch.randint(2**31, ())) for _ in y.T]
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        grown, values = zip(*pool.map(fit, y.T.numpy(), trees.tolist(), seeds), strict=True)
    leaf = torch.zeros(1).int(), torch.zeros(1), torch.zeros(1, 2).int()
    nodes = as_nodes([*(tree_nodes(tree) for own in grown for tree in own), leaf])
    places = torch.arange(int(trees.max()))
    roots = nodes["roots"][-1].repeat(len(trees), len(places))
    roots[places < trees[:, None]] = nodes["roots"][:-1]
    return nodes | {
        "roots": roots.flatten(),
        "values": torch.tensor(np.hstack([*values, 0])).float(),
    }
