"""Prepared features as the tensors that a model takes."""

import warnings

import numpy as np
import torch

from mlchain.data.table import Matrix
from mlchain.linear import Features, SparseRows


def to_features(matrix: Matrix, device: torch.device | str = "cpu") -> Features:
    """On a CPU this shares the memory of `matrix`."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "The given NumPy array is not writable")  # only read
        if isinstance(matrix, np.ndarray):
            return torch.from_numpy(np.ascontiguousarray(matrix)).to(device)
        parts = (matrix.indptr, matrix.indices, matrix.data)
        offsets, columns, values = (torch.from_numpy(part).to(device) for part in parts)
    return SparseRows(offsets, columns, values, matrix.shape)
