"""Triton kernels for a linear chain on a GPU. A program keeps one path's logits in registers.

The logits move only at a positive label, so the programs jump from one positive to the next.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor


@triton.jit
def _follow(logits, thresholds, steps, places, count):  # type: ignore[no-untyped-def]
    """The logits along the path that takes every label whose logit exceeds its threshold."""
    label = tl.min(tl.where(logits > thresholds, places, count), 0)
    while label < count:
        logits += tl.load(steps + label * count + places, (places > label) & (places < count), 0.0)
        label = tl.min(tl.where((logits > thresholds) & (places > label), places, count), 0)
    return logits


@triton.jit
def _softplus(z):  # type: ignore[no-untyped-def]
    small = tl.exp(-tl.abs(z))
    return tl.maximum(z, 0.0) + tl.where(small < 1e-3, small * (1 - small / 2), tl.log(1 + small))


@triton.jit
def _walk(  # type: ignore[no-untyped-def]
    start, steps, thresholds, labels_out, logits_out, paths, row_stride, count, block: tl.constexpr
):
    path = tl.program_id(0).to(tl.int64)
    row, places = path // paths, tl.arange(0, block)
    inside = places < count
    limits = tl.load(thresholds + row * row_stride + path % paths * count + places, inside, 0.0)
    logits = _follow(
        tl.load(start + row * count + places, inside, 0.0), limits, steps, places, count
    )
    tl.store(labels_out + path * count + places, (logits > limits).to(tl.float32), inside)
    tl.store(logits_out + path * count + places, logits, inside)


@triton.jit
def _mode(  # type: ignore[no-untyped-def]
    start, steps, labels_out, log_prob_out, open_out, moves, count, block: tl.constexpr
):
    row, places = tl.program_id(0).to(tl.int64), tl.arange(0, block)
    inside = places < count
    logits = tl.load(start + row * count + places, inside, float("-inf"))
    greedy = _follow(logits, 0.0, steps, places, count)
    best_labels, best = greedy > 0, -tl.sum(_softplus(-tl.abs(greedy)), 0)

    # Depth first over "which label is the next positive". The labels are their own stack.
    y = places < 0
    first = moves * 0  # the first place at which a positive is yet to be tried
    left = tl.where(best > -0.693, 0, moves)  # a set with over half of the mass is the mode
    done = best > -0.693
    while left > 0:
        cost = _softplus(tl.where(y, -logits, logits))
        total = -tl.sum(cost, 0)
        best_labels = tl.where(total > best, y, best_labels)
        best = tl.maximum(total, best)
        # Capped, so that one huge cost cannot swamp the sum before it. The cap prunes all after.
        cost = tl.minimum(cost, 1 - best)
        prefixes = cost - tl.cumsum(cost, 0) - _softplus(-logits)
        child = tl.min(tl.where((prefixes > best) & (places >= first), places, count), 0)
        last = tl.max(tl.where(y, places, -1), 0)
        down = child < count
        label = tl.where(down, child, last)
        done = label < 0
        after = (places > tl.where(done, count, label)) & inside
        logits += tl.where(down, 1.0, -1.0) * tl.load(steps + label * count + places, after, 0.0)
        y = tl.where(places == label, down, y)
        first = label + 1
        left = tl.where(done, 0, left - 1)
    tl.store(labels_out + row * count + places, best_labels.to(tl.float32), inside)
    tl.store(log_prob_out + row, best)
    tl.store(open_out + row, done == 0)


def _launch(count: int) -> dict[str, int]:
    block = triton.next_power_of_2(count)
    return {"count": count, "block": block, "num_warps": max(1, block // 256)}


def walk(start: Tensor, steps: Tensor, thresholds: Tensor) -> tuple[Tensor, Tensor]:
    """As `walk.walk`."""
    (rows, count), paths = start.shape, thresholds.shape[1]
    labels, logits = (start.new_empty(rows, paths, count) for _ in range(2))
    inputs = (tensor.contiguous() for tensor in (start, steps, thresholds))
    row_stride = paths * count if len(thresholds) > 1 else 0
    with torch.cuda.device_of(start):
        _walk[(rows * paths,)](*inputs, labels, logits, paths, row_stride, **_launch(count))
    return labels, logits


def mode(start: Tensor, steps: Tensor, moves: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each row's best set and log-probability, and whether its search outlasted `moves` steps."""
    rows, count = start.shape
    labels, log_prob = start.new_empty(rows, count), start.new_empty(rows)
    unfinished = start.new_empty(rows, dtype=torch.bool)
    inputs = (tensor.contiguous() for tensor in (start, steps))
    with torch.cuda.device_of(start):
        _mode[(rows,)](*inputs, labels, log_prob, unfinished, moves, **_launch(count))
    return labels, log_prob, unfinished
