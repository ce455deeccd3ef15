"""Label-by-label passes down a chain's tree: greedy, sampled, and with a beam."""

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.tree import Tree
from mlchain.precision import product

_FEW_CELLS = 2**14


def bernoulli_log_prob(logits: Tensor, y: Tensor | float) -> Tensor:
    # Not `logsigmoid`, which is wrong after ONNX export.
    return -functional.softplus(logits * (1 - 2 * y))


@torch.no_grad()
def walk(tree: Tree, thresholds: Tensor) -> tuple[Tensor, Tensor]:
    """Set each label to 1 where its logit exceeds `thresholds [B or 1, S, L]`.

    Zeros give the greedy path, logistic noise gives samples, and an infinity fixes a label.
    Returns the labels and the logits that they were chosen under, both `[B, S, L]`.
    """
    count, rows, paths = tree.num_labels, len(tree), thresholds.shape[1]
    if rows * paths * count * (1 + tree.num_hidden // 4) <= _FEW_CELLS:
        return _settle(tree, thresholds.transpose(0, 1))
    # Labels come first, so that each step works on contiguous memory.
    state = (
        tree.start.T[..., None].expand(-1, -1, paths).clone(memory_format=torch.contiguous_format)
    )
    state = state.flatten(1)
    logits, hidden = state[:count], state[count:]
    thresholds = thresholds.permute(2, 0, 1).contiguous()
    y = torch.empty_like(logits)
    moves = tree.steps.T
    for label in range(count):
        if tree.num_hidden:
            logits[label] += product(tree.out[:, label], hidden.relu())
        torch.gt(logits[label].view(rows, paths), thresholds[label], out=y[label].view(rows, paths))
        if tree.num_hidden:
            hidden.addr_(moves[count:, label], y[label])
        # Halving the chain recursively, pass each finished left half on to its right half. Most
        # of the L^2 / 2 work then falls in a few large matrix products.
        done = label + 1
        half = done & -done
        left, right = slice(done - half, done), slice(done, min(done + half, count))
        logits[right].addmm_(moves[right, left], y[left])
    shape = (count, rows, paths)
    return y.view(shape).permute(1, 2, 0), logits.view(shape).permute(1, 2, 0)


def _settle(tree: Tree, thresholds: Tensor) -> tuple[Tensor, Tensor]:
    """`walk` for a few paths, where a step a label would be all overhead.

    Decide all labels at once, again and again. Each round makes at least one more of them final.
    """
    y = (tree.start[:, : tree.num_labels] > thresholds).to(thresholds.dtype)
    while True:
        logits = tree.logits_along(y)
        earlier, y = y, (logits > thresholds).to(y.dtype)
        if torch.equal(y, earlier):
            return y.transpose(0, 1), logits.transpose(0, 1)


@torch.no_grad()
def beam(tree: Tree, width: int) -> tuple[Tensor, Tensor]:
    """The label sets `[B, width, L]` that end a beam search, and their log-probabilities."""
    if width == 1:
        labels, logits = walk(tree, tree.start.new_zeros(1, 1, tree.num_labels))
        return labels, -functional.softplus(-logits.abs()).sum(-1)
    state, log_prob = tree.start, tree.start.new_zeros(len(tree), 1)
    rows = torch.arange(len(tree), device=state.device)[:, None]
    for label in range(tree.num_labels):
        kept = log_prob.shape[1]
        logits = tree.logits_at(state, label).view(len(tree), kept)
        children = torch.cat([log_prob + bernoulli_log_prob(logits, bit) for bit in (0, 1)], 1)
        log_prob, chosen = children.topk(min(width, 2 * kept))
        bits = (chosen >= kept).flatten().to(state.dtype)
        state = state.index_select(0, (rows * kept + chosen % kept).flatten())
        state.addcmul_(bits[:, None], tree.steps[label])
        state[:, label] = bits  # this logit is spent, so its place holds the label
    return state[:, : tree.num_labels].unflatten(0, log_prob.shape), log_prob
