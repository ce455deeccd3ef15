"""The exact best label sets under attractive pairs, by SciPy's maximum flow."""

import numpy as np
import torch
from scipy.sparse import csr_array
from scipy.sparse.csgraph import breadth_first_order, maximum_flow
from torch import Tensor

_LARGEST_CAPACITY = 2**29  # SciPy's capacities are 32-bit integers
_PAIRS_AT_ONCE = 2**22


@torch.no_grad()
def best_sets(unary: Tensor, matrix: Tensor) -> Tensor:
    """The sets `[B, L]` that maximise unary . y + y' matrix y / 2, for a symmetric matrix >= 0.

    Scores are rounded to 2^-29 of a row's largest.
    """
    unary, matrix, like = unary.double(), matrix.double(), unary
    # Most labels are settled whatever the open ones do, and stay out of the network.
    surely, possibly = torch.zeros_like(unary), torch.ones_like(unary)
    while True:
        lower, upper = ((unary + y @ matrix > 0).double() for y in (surely, possibly))
        if lower.equal(surely) and upper.equal(possibly):
            break
        surely, possibly = lower.maximum(surely), upper.minimum(possibly)
    undecided, fields = possibly > surely, unary + surely @ matrix
    for rows in undecided.any(1).nonzero()[:, 0].split(max(1, _PAIRS_AT_ONCE // matrix.numel())):
        if len(rows):
            parts = (tensor.cpu().numpy() for tensor in (fields[rows], matrix, undecided[rows]))
            surely[rows] += torch.from_numpy(_cut(*parts)).to(surely)
    return surely.to(like)


def _cut(fields: np.ndarray, matrix: np.ndarray, undecided: np.ndarray) -> np.ndarray:
    """One network holds every row's undecided labels. Those on the source's side are positive."""
    # w y_i y_j = w y_i - w y_i (1 - y_j), and the last term is the cost of cutting i -> j.
    upper = np.triu(matrix, 1)
    gains = (fields + undecided @ upper.T) * undecided
    row, left, right = np.nonzero(undecided[:, :, None] & undecided[:, None] & (upper > 0))
    scale = _LARGEST_CAPACITY / np.maximum(np.abs(gains).max(1), upper.max())
    nodes = np.arange(gains.size).reshape(gains.shape)
    source, sink = gains.size, gains.size + 1
    tails = np.r_[nodes[row, left], np.where(gains > 0, source, nodes)[undecided]]
    heads = np.r_[nodes[row, right], np.where(gains > 0, nodes, sink)[undecided]]
    amounts = np.r_[upper[left, right] * scale[row], np.abs(gains * scale[:, None])[undecided]]
    ends = tails.astype(np.int32), heads.astype(np.int32)
    network = csr_array((amounts.round().astype(np.int32), ends), shape=(sink + 1, sink + 1))
    spare = network - maximum_flow(network, source, sink).flow
    reached = np.zeros(sink + 1)
    reached[breadth_first_order(spare > 0, source, return_predecessors=False)] = 1
    return reached[:source].reshape(gains.shape)
