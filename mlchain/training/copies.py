"""Rows that were entered more than once."""

import numpy as np
import torch
from scipy.sparse import issparse

from mlchain.training.datamodule import Rows


def without_copies(rows: Rows) -> Rows:
    """Each set of copies as one row with their weight, so that none is validated on its twin.

    Where the same features also come with other targets, equal rows are chance, and stay.
    """
    probe, places = np.random.default_rng(0).normal(size=rows.x.shape[1]), np.arange(len(rows))
    # Unlike a BLAS product, this rounds alike in every row.
    keys = rows.x @ probe if issparse(rows.x) else np.einsum("ij,j->i", rows.x, probe)
    _, first, group = np.unique(keys, return_index=True, return_inverse=True)
    y = rows.y.nan_to_num(torch.inf).numpy()
    varies = np.bincount(group, (y != y[first[group]]).any(1)) > 0
    original = np.where(varies[group], places, first[group])
    if (original == places).all():
        return rows
    weight = torch.zeros_like(rows.weight).index_add_(0, torch.from_numpy(original), rows.weight)
    return Rows(rows.x, rows.y, weight).take(original == places)
