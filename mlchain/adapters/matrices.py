"""Features in the forms that scikit-learn takes."""

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor

from mlchain.linear import Features, SparseRows


def as_matrix(x: Features) -> np.ndarray | csr_array:
    """Float32 on the CPU. Sparse stays sparse, with the 32-bit indices that trees insist on."""
    if isinstance(x, Tensor):
        if x.layout == torch.strided:
            return x.detach().float().cpu().numpy()
        x = SparseRows.of(x)
    parts = (x.values.detach().float(), x.columns.int(), x.offsets.int())
    return csr_array(tuple(part.cpu().numpy() for part in parts), shape=tuple(x.shape), copy=True)
