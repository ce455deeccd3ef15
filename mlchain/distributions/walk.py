"""Label-by-label passes down a chain's tree: greedy, sampled, and with a beam."""

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.distributions.tree import Tree
from mlchain.precision import product

_FEW_CELLS = 2**15


def bernoulli_log_prob(logits: Tensor, y: Tensor | float) -> Tensor:
    # Not `logsigmoid`, which is wrong after ONNX export.
    return -functional.softplus(logits * (1 - 2 * y))


@torch.no_grad()
def walk(tree: Tree, thresholds: Tensor) -> tuple[Tensor, Tensor]:
    """Set each label to 1 where its logit exceeds `thresholds [B or 1, S, L]`.

    Zeros give the greedy path, logistic noise gives samples, and an infinity fixes a label.
    Returns the labels and the logits that they were chosen under, both `[B, S, L]`.
    """
    compiling = torch.compiler.is_compiling()
    if not compiling and tree.kernels:
        return tree.kernels.walk(tree.start, tree.steps, thresholds)
    count, rows, paths = tree.num_labels, len(tree), thresholds.shape[1]
    # The shorter the chain, the less there is to save on its steps.
    few = min(_FEW_CELLS // (count * (1 + tree.num_hidden // 4)), count**2 // 6)
    if not compiling and rows * paths <= few:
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
    by_label = (logits.view(count, rows, paths), thresholds, y.view(count, rows, paths))
    for label, (logit, threshold, bit) in enumerate(zip(*map(torch.unbind, by_label), strict=True)):
        if tree.num_hidden:
            logits[label] += product(tree.out[:, label], hidden.relu())
        torch.gt(logit, threshold, out=bit)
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
    state, log_prob = tree.start[:, None], torch.zeros_like(tree.start[:, :1])
    # Picking rows out pays on a CPU. It would stall a GPU, and cannot be exported.
    selective = state.is_cpu and not torch.compiler.is_compiling()
    for label in range(tree.num_labels):
        logits = tree.logits_at(state, label).contiguous()
        zero, one = log_prob - functional.softplus(logits), log_prob - functional.softplus(-logits)
        if not (selective and state.shape[1] == width and label):
            state, log_prob = _advance(tree, label, state, zero, one, width)
            continue
        # In most rows every prefix just goes on with a zero.
        rows, log_prob = (one.amax(1) > zero.amin(1)).nonzero()[:, 0], zero
        if len(rows):
            before, zero, one = (whole.index_select(0, rows) for whole in (state, zero, one))
            moved, scores = _advance(tree, label, before, zero, one, width)
            state.index_copy_(0, rows, moved)
            log_prob.index_copy_(0, rows, scores)
    log_prob, order = log_prob.sort(descending=True)
    labels = state[..., : tree.num_labels].isposinf().to(state.dtype)
    return labels.gather(1, order[..., None].expand_as(labels)), log_prob


def _advance(
    tree: Tree, label: int, state: Tensor, zero: Tensor, one: Tensor, width: int
) -> tuple[Tensor, Tensor]:
    """The best `width` children of the prefixes in `state [B, k, L + H]`, and their scores."""
    rows, kept, size = state.shape
    log_prob, chosen = torch.cat([zero, one], 1).topk(min(width, 2 * kept), sorted=False)
    bits = chosen >= kept
    parents = (
        chosen.add(bits, alpha=-kept) + kept * torch.arange(rows, device=state.device)[:, None]
    )
    state = state.reshape(-1, size).index_select(0, parents.flatten()).unflatten(0, chosen.shape)
    state.addcmul_(bits[..., None].to(state.dtype), tree.steps[label])
    state[..., label] = torch.where(bits, torch.inf, 0)  # the spent logit now marks the label
    return state, log_prob
