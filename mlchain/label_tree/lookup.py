"""Where whole numbers stand in a sorted list, several times faster than by bisection."""

import torch
from torch import Tensor, nn

_SMALL_TABLE = 2**24


class Lookup(nn.Module):
    """The positions of queries below `limit` among sorted `keys`, and `len(keys)` for the absent.

    A table indexed by the low bits answers nearly all of them, and bisection the rest.

    >>> Lookup(torch.tensor([3, 2**30 + 3]), 2**31)(torch.tensor([2**30 + 3, 4, 3])).tolist()
    [1, 2, 0]
    """

    keys: Tensor
    table: Tensor

    def __init__(self, keys: Tensor, limit: int) -> None:
        super().__init__()
        size = min(limit, max(4 * len(keys), _SMALL_TABLE))
        self.mask, self.absent = (1 << (size - 1).bit_length()) - 1, len(keys)
        self.exact = limit <= self.mask + 1
        slots, positions = keys & self.mask, torch.arange(len(keys), device=keys.device).int()
        table = positions.new_full((self.mask + 1,), self.absent)
        table[slots] = positions
        table[slots[table[slots] != positions]] = self.absent + 1  # shared by several keys
        self.register_buffer("table", table, persistent=False)
        ends = keys.new_full((2,), limit)
        self.register_buffer("keys", torch.cat([keys, ends]), persistent=False)

    def forward(self, queries: Tensor) -> Tensor:
        if self.exact:
            return self.table.index_select(0, queries)
        found = self.table.index_select(0, queries & self.mask)
        shared = (found > self.absent).nonzero()[:, 0]
        found[shared] = torch.searchsorted(self.keys, queries[shared], out_int32=True)
        return found.masked_fill_(self.keys.index_select(0, found) != queries, self.absent)
