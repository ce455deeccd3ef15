"""Float64 enumeration in plain numpy, independent of the package."""

from itertools import product

import numpy as np


def label_sets(num_labels):
    return np.array(list(product([0.0, 1.0], repeat=num_labels)))


def log_sigmoid(z):
    return -np.logaddexp(0, -z)


def chain_table(logits, weights, order=None, hidden=None):
    """P(y) `[B, 2^L]` of a chain, one label set and one label at a time."""
    rows, count = logits.shape
    table = np.zeros((rows, 2**count))
    for position, y in enumerate(label_sets(count)):
        bits = y if order is None else y[list(order)]
        for j in range(count):
            z = logits[:, j] + bits[:j] @ weights[:j, j]
            if hidden is not None:
                context, into, out = hidden
                z = z + np.maximum(context + bits[:j] @ into[:j], 0) @ out[:, j]
            table[:, position] += log_sigmoid(z if bits[j] else -z)
    return np.exp(table)


def softmax(scores):
    exponentials = np.exp(scores - scores.max(-1, keepdims=True))
    return exponentials / exponentials.sum(-1, keepdims=True)


def index_of(labels):
    labels = np.asarray(labels).astype(int)
    return labels @ 2 ** np.arange(labels.shape[-1])[::-1]


def sets_of(table):
    return label_sets(int(np.log2(table.shape[1])))


def matches(table, known):
    """Which label sets `[B, 2^L]` agree with the labels of `known` that are not NaN."""
    return ((sets_of(table) == known[:, None]) | np.isnan(known[:, None])).all(-1)


def hamming(y, h):
    return (y != h).mean(-1)


def subset(y, h):
    return (y != h).any(-1).astype(float)


def f_loss(y, h, beta=1.0):
    total = beta**2 * y.sum(-1) + h.sum(-1)
    return np.where(total > 0, 1 - (1 + beta**2) * (y * h).sum(-1) / np.maximum(total, 1e-30), 0)


def jaccard_loss(y, h):
    union = np.maximum(y, h).sum(-1)
    return np.where(union > 0, 1 - (y * h).sum(-1) / np.maximum(union, 1), 0)


def rank_loss(y, scores, normalised=True):
    pairs = y[..., :, None] > y[..., None, :]
    difference = scores[..., :, None] - scores[..., None, :]
    wrong = (pairs * ((difference < 0) + 0.5 * (difference == 0))).sum((-1, -2))
    return wrong / np.maximum(pairs.sum((-1, -2)), 1) if normalised else wrong


def risk(table, loss, predictions):
    """The expected loss `[B]` of each row's prediction."""
    return (table * loss(sets_of(table), np.asarray(predictions, float)[:, None])).sum(-1)


def bayes_risk(table, loss):
    sets = sets_of(table)
    return (table @ loss(sets[:, None], sets)).min(-1)


def prefix_probability(row, prefix):
    return row.reshape(2 ** len(prefix), -1).sum(1)[index_of(prefix) if prefix else 0]


def beam_search(row, width):
    prefixes = [[]]
    for _ in range(int(np.log2(len(row)))):
        children = [[*prefix, bit] for prefix in prefixes for bit in (0, 1)]
        prefixes = sorted(children, key=lambda child: -prefix_probability(row, child))[:width]
    return prefixes[0]


def epsilon_search(row, epsilon):
    """A priority queue of the prefixes above epsilon, then greedy search from its dead ends."""
    count, queue, dead_ends = int(np.log2(len(row))), [[]], []

    def probability(prefix):
        return prefix_probability(row, prefix)

    while queue:
        queue.sort(key=probability)
        prefix = queue.pop()
        if len(prefix) == count:
            return prefix
        alive = [[*prefix, bit] for bit in (0, 1) if probability([*prefix, bit]) > epsilon]
        queue += alive
        if not alive:
            dead_ends.append(prefix)
    for prefix in dead_ends:
        while len(prefix) < count:
            prefix.append(int(probability([*prefix, 1]) > probability([*prefix, 0])))
    return max(dead_ends, key=probability)
