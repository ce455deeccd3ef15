"""Balanced spherical k-means, for the children of many nodes at once."""

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.label_tree.sparse import Block, offsets_of

ROUNDS = 8


def cluster(block: Block, groups: Tensor) -> Tensor:
    """Split node n's unit rows into `groups[n]` groups of even size. Gives each row's group."""
    width, count = int(groups.max()), len(block.node)
    room = (-(-block.counts // groups))[:, None] * (torch.arange(width) < groups[:, None])
    shuffled = torch.randperm(count)
    seeds = torch.empty_like(shuffled)
    seeds[shuffled] = ranks(block.node[shuffled])
    members = ((seeds[:, None] == torch.arange(width)) & (block.spread(room) > 0)).float()
    for step in range(ROUNDS):
        closeness = block.similarity(members)
        lengths = block.total(closeness * members).clamp_(min=1e-12).sqrt_()
        if step:  # sparse rows resemble themselves far more than any other, and would never move
            closeness -= members
        group = _assign(closeness / block.spread(lengths).clamp(min=1), block.node, room.clone())
        members = functional.one_hot(group, width).float()
    return group


def ranks(owner: Tensor) -> Tensor:
    """How many earlier items have the same owner as each."""
    ordered, order = owner.sort(stable=True)
    places = torch.arange(len(owner)) - offsets_of(owner.bincount())[ordered]
    return torch.empty_like(places).scatter_(0, order, places)


def _assign(closeness: Tensor, node: Tensor, room: Tensor) -> Tensor:
    """Each row asks for its closest group that has `room`, and the closest rows get the places."""
    group, waiting = torch.empty_like(node), torch.arange(len(node))
    closeness = closeness + 1e-6 * torch.rand_like(closeness)  # rows with no features spread out
    while len(waiting):
        best, wish = closeness[waiting].masked_fill_(room[node[waiting]] == 0, -torch.inf).max(1)
        order = best.argsort(descending=True)
        waiting, wish = waiting[order], wish[order]
        place = node[waiting] * room.shape[1] + wish
        taken = ranks(place) < room.view(-1)[place]
        room -= place[taken].bincount(minlength=room.numel()).view_as(room)
        group[waiting[taken]] = wish[taken]
        waiting = waiting[~taken]
    return group
