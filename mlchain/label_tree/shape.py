"""A tree as each node's parent. Nodes 0 to L - 1 are the labels, and node L is the root."""

import math

import torch
from torch import Tensor

from mlchain.label_tree.clustering import cluster, ranks
from mlchain.label_tree.sparse import Block, multiply, offsets_of, owners, runs, take, unit_rows
from mlchain.linear import SparseRows

ENTRIES_AT_ONCE = 2**17


def rows_under(parents: Tensor, y: SparseRows) -> SparseRows:
    """`[nodes, rows]`: 1 where a row of `y` has a label below the node. The root has every row."""
    rows, root = y.shape
    found = [torch.arange(rows) + root * rows]
    keys = y.columns.long() * rows + owners(y)
    while len(keys):
        found.append(keys)
        above = parents[keys // rows]
        keys = (above * rows + keys % rows)[above != root].unique()
    keys = torch.cat(found).unique()
    offsets = offsets_of((keys // rows).bincount(minlength=len(parents)))
    return SparseRows(offsets, keys % rows, torch.ones(len(keys)), (len(parents), rows))


def with_implied(parents: Tensor, implied: Tensor, y: SparseRows) -> SparseRows:
    """`y` with each `implied` label on wherever some label below its parent is."""
    if not len(implied):
        return y
    source = torch.arange(y.shape[1]).index_put_((implied,), parents[implied])
    return take(rows_under(parents, y), source).transposed


def lineage(parents: Tensor, implied: Tensor) -> Tensor:
    """`[2, P]`: each `implied` label, paired with every label below it."""
    if not len(implied):
        return implied.new_empty(2, 0)
    count = int(parents.argmin())  # the root follows the labels
    labels = torch.arange(count + 1)
    alone = SparseRows(labels, labels[:-1], torch.ones(count), (count, count))
    on = with_implied(parents, implied, alone)
    pairs = torch.stack([on.columns.long(), owners(on)])
    return pairs[:, pairs[0] != pairs[1]]


def profiles(parents: Tensor, x: SparseRows, y: SparseRows) -> SparseRows:
    """For each node, the mean direction of its rows."""
    return unit_rows(multiply(rows_under(parents, y), unit_rows(x)))


def narrowed(parents: Tensor, arity: int, profile: SparseRows | None) -> Tensor:
    """Put new nodes between a node and its children until none has over `arity` of them.

    Children with a like `profile` stay together. With no profile, consecutive ones do.
    """
    while True:
        counts = (parents + 1).bincount(minlength=len(parents) + 1)[1:]
        children = ((counts > arity)[parents] & (parents >= 0)).nonzero()[:, 0]
        if not len(children):
            return parents
        children = children[parents[children].argsort(stable=True)]
        wide, node, counts = parents[children].unique(return_inverse=True, return_counts=True)
        depth = (counts.double().log() / math.log(arity) - 1e-9).ceil().long()
        full = arity ** (depth - 1)
        if profile is None:
            group = ranks(node) // full[node]
        else:
            group = _clustered(profile, children, counts, -(-counts // full))
        made, which = (node * arity + group).unique(return_inverse=True)
        parents = torch.cat([parents, wide[made // arity]])
        parents[children] = len(parents) - len(made) + which


def _clustered(profile: SparseRows, children: Tensor, counts: Tensor, groups: Tensor) -> Tensor:
    starts, entries = offsets_of(counts), offsets_of(profile.offsets.diff()[children] + 1)
    parts = []
    for nodes in runs(entries[starts].diff(), ENTRIES_AT_ONCE):
        some = take(profile, children[starts[nodes.start] : starts[nodes.stop]])
        parts.append(cluster(Block(some, counts[nodes]), groups[nodes]))
    return torch.cat(parts)


def by_level(parents: Tensor, labels: int) -> tuple[Tensor, Tensor, list[int]]:
    """The parents renumbered from the root down, each inner node's `children [inner, arity]`
    padded with -1, and how many inner nodes each level has."""
    levels = [torch.tensor([labels])]
    while len(below := torch.isin(parents[labels:], levels[-1]).nonzero()[:, 0]):
        levels.append(below + labels)
    order = torch.cat([torch.arange(labels), *levels])
    parents = order.argsort()[parents[order]]
    parents[labels] = -1
    nodes = (parents >= 0).nonzero()[:, 0]
    slots = ranks(parents[nodes])
    children = torch.full((len(parents) - labels, int(slots.max()) + 1), -1)
    children[parents[nodes] - labels, slots] = nodes
    return parents, children, list(map(len, levels))
