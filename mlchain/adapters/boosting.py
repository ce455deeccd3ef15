"""scikit-learn's gradient boosting, as the node arrays of `heads.leaves.Leaves`."""

from typing import Any

import numpy as np
import torch
from sklearn.ensemble import GradientBoostingRegressor
from torch import Tensor

from mlchain.adapters.forests import as_nodes, tree_nodes
from mlchain.adapters.matrices import as_matrix
from mlchain.errors import InputError
from mlchain.linear import Features


def boost(x: Features, y: Tensor, weight: Tensor, trees: int, **options: Any) -> dict[str, Tensor]:
    """The nodes of each target's `trees` in turn, and the `values` that its leaves add up.

    A target learns from the rows that observe it. `options` go to scikit-learn.
    """
    matrix, grown, values = as_matrix(x), list[Any](), list[np.ndarray]()
    for target in y.T.numpy():
        rows = np.flatnonzero(np.isfinite(target) & (weight.numpy() > 0))
        known, trust = target[rows], weight.numpy()[rows]
        if len(rows) < 2:  # too few to subsample: repeat the one value, or 0
            rows, known, trust = np.zeros(2, int), np.resize(known, 2), np.ones(2)
        seed = int(torch.randint(2**31, ()))
        booster = GradientBoostingRegressor(n_estimators=trees, random_state=seed, **options)
        try:
            booster.fit(matrix[rows], known, trust)
        except ValueError as error:
            raise InputError(str(error)) from error
        own = [estimator.tree_ for estimator in booster.estimators_[:, 0]]
        first, *rest = (tree.value.ravel() * booster.learning_rate for tree in own)
        grown, values = grown + own, [*values, first + np.average(known, weights=trust), *rest]
    nodes = as_nodes([tree_nodes(tree) for tree in grown])
    return nodes | {"values": torch.tensor(np.hstack(values)).float()}
