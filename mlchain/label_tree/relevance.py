"""How freely each weight may grow: more for a feature that goes with the child on its own."""

from dataclasses import replace

import torch
from torch import Tensor

from mlchain.label_tree.sparse import Block, offsets_of
from mlchain.linear import SparseRows


def prior_variances(block: Block, targets: Tensor, weight: Tensor, share: float) -> Tensor:
    """What divides each weight's penalty, `[pairs, children]`, for `weight [rows, 1]`.

    1 - `share` is the same for all. Half of the rest follows the size of the feature's correlation
    with the child, and half its mean over the children. Each part averages 1 within a node, where
    a feature counts by its variance.
    """
    total = block.total(weight).double().clamp_(min=1e-30)
    residual = (targets - block.spread((block.total(targets * weight) / total).float())) * weight
    pairs = replace(block.pairs, values=block.pairs.values.double())
    node = block.node[pairs.columns[pairs.offsets[:-1]]]
    squares = replace(pairs, values=pairs.values.square()) @ weight.double()
    scatter = squares - (pairs @ weight.double()).square_() / total[node]
    varies = scatter > 1e-9 * squares
    scatter = scatter.where(varies, 0)[:, 0]
    counts = node.bincount(minlength=len(total))
    parts = (scatter / node.bincount(scatter)[node]).nan_to_num_(0).float()
    mean = SparseRows(offsets_of(counts), torch.arange(len(node)), parts, (len(total), len(node)))

    def relative(sizes: Tensor) -> Tensor:
        means = mean @ sizes
        factors = (share / 2 / means).where(means > 1e-20, 0)
        return sizes.mul_(factors if len(factors) == 1 else factors.index_select(0, node))

    scale = scatter[:, None].rsqrt().where(varies, 0).float()
    own = relative((block.pairs @ residual).abs_().mul_(scale))
    return own.add_(relative(own.mean(1, keepdim=True)).add_(1 - share))
