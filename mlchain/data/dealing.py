"""Iterative stratification (Sechidis, Tsoumakas and Vlahavas, ECML PKDD 2011), vectorised.

The rows of the rarest label are placed first, all at once. Labels whose rows were all placed for
the sake of rarer ones are then balanced by a bounded number of swaps.
"""

import numpy as np
from scipy.sparse import csc_array, csr_array

LARGE_GROUPS = 2000  # this many of the largest groups are placed one by one
POOL = 192  # units drawn from each of two parts in a round of swaps


class Dealer:
    """Assigns shuffled units to parts. `need[part, label]` is what a part still lacks.

    A unit is a row or a group, and `counts` has its positives of each label, then its size.
    With `keep_one`, part 0 keeps a positive of every label.
    """

    def __init__(
        self, counts: csr_array, shares: np.ndarray, random: np.random.Generator, keep_one: bool
    ) -> None:
        self.counts, self.shares, self.random, self.keep_one = counts, shares, random, keep_one
        self.totals = np.ones(counts.shape[0]) @ counts
        self.sizes = counts[:, [-1]].toarray().ravel()
        self.grouped = self.sizes.max() > 1
        self.weights = 1 / np.maximum(self.totals, 1)  # of squared errors, as in chi-squared
        self.weights[-1] *= len(self.totals) * self.grouped
        self.need = shares[:, None] * self.totals
        self.parts = np.full(counts.shape[0], -1)
        self.pinned = np.zeros(counts.shape[0], bool)

    def deal(self) -> None:
        if self.keep_one:
            self._place(np.unique(self.counts[:, self.totals == 1].nonzero()[0]), 0)
        if self.grouped:
            self._place_large_groups()
        by_label, likeness = self.counts.tocsc(), self._likeness()
        for label in np.argsort(self.totals, kind="stable"):
            span = slice(*by_label.indptr[label : label + 2])
            free = self.parts[by_label.indices[span]] < 0
            units, weights = by_label.indices[span][free], by_label.data[span][free].astype(int)
            if not len(units):
                continue
            slots = self._slots(label, weights.sum())
            if self.grouped:
                self._place(units, np.sort(slots)[weights.cumsum() - (weights + 1) // 2])
            else:  # similar rows go to different parts, which balances their other labels too
                self._place(units[np.argsort(likeness[units], kind="stable")], slots)
        if self.keep_one:
            self._keep_every_label(by_label)
        self._even_sizes()
        for turn in range(min(3 * len(self.shares), 30)):
            self._swap(turn % len(self.shares))

    def _likeness(self) -> np.ndarray:
        """A key that sorts rows by their commonest labels."""
        commonest = np.argsort(-self.totals[:-1], kind="stable")[:16]
        bits = np.zeros(len(self.totals))
        bits[commonest] = 2.0 ** -np.arange(len(commonest))
        return self.counts @ bits

    def _slots(self, label: int, count: int) -> np.ndarray:
        """The parts that lack `count` positives of a label most, evenly interleaved."""
        size_need = self.need[:, -1]
        behind = size_need - self.shares * size_need.sum()
        # Rounding favours the parts that are behind in rows.
        need = self.need[:, label] + 0.49 * behind / (1 + np.abs(behind))
        need += 1e-6 * self.random.random(len(need))
        quotas = _apportion(need, count)
        slots = np.repeat(np.arange(len(need)), quotas)
        turn = np.arange(count) - (quotas.cumsum() - quotas)[slots]
        return slots[np.argsort((turn + self.random.random(count)) / quotas[slots])]

    def _place(self, units: np.ndarray, parts: np.ndarray | int) -> None:
        starts, ends = self.counts.indptr[units], self.counts.indptr[units + 1]
        lengths = ends - starts
        entries = np.repeat(ends - lengths.cumsum(), lengths) + np.arange(lengths.sum())
        labels, amounts = self.counts.indices[entries], self.counts.data[entries].astype(float)
        before = self.parts[units]
        self.parts[units] = parts
        for owners, change in ((before, amounts), (self.parts[units], -amounts)):
            if (owners >= 0).all():
                cells = np.repeat(owners, lengths) * len(self.totals) + labels
                np.add.at(self.need.ravel(), cells, change)

    def _place_large_groups(self) -> None:
        """Each goes where it adds least to the squared excess over the parts' shares."""
        largest = np.argsort(-self.sizes, kind="stable")[:LARGE_GROUPS]
        for unit in largest[self.parts[largest] < 0]:
            span = slice(*self.counts.indptr[unit : unit + 2])
            labels, amounts = self.counts.indices[span], self.counts.data[span]
            cost = (amounts - 2 * self.need[:, labels]) @ (amounts * self.weights[labels])
            self._place(np.array([unit]), int((cost / self.shares).argmin()))

    def _keep_every_label(self, by_label: csc_array) -> None:
        """Pin a positive of each label to part 0: one that is there already, if there is one."""
        labels = np.flatnonzero(self.totals[:-1])
        units = by_label.indices[: by_label.indptr[-2]]
        keys = units + len(self.parts) * (self.parts[units] != 0)
        pinned = np.unique(np.minimum.reduceat(keys, by_label.indptr[labels]) % len(self.parts))
        self.pinned[pinned] = True
        self._place(pinned, 0)

    def _even_sizes(self) -> None:
        """Fill empty parts and, without groups, reach exact sizes, by the least harmful moves."""
        units = len(self.parts)
        sizes = np.bincount(self.parts, minlength=len(self.shares))
        wanted = sizes if self.grouped else self.shares * units + 1e-6 * sizes / units
        wanted = 1 + _apportion(wanted - 1, units - len(self.shares))
        while (excess := sizes - wanted).any():
            source, target = int(excess.argmax()), int(excess.argmin())
            members = np.flatnonzero((self.parts == source) & ~self.pinned)
            if not len(members):
                if sizes[target]:
                    return
                members = np.flatnonzero(self.parts == source)
            lead = 1 + self.need[source] - self.need[target]
            harm = self.counts[members] @ (self.weights * lead)
            count = (min(excess[source], -excess[target]) + 3) // 4
            moved = members[np.argsort(harm, kind="stable")[: count if sizes[target] else 1]]
            self._place(moved, target)
            sizes[source] -= len(moved)
            sizes[target] += len(moved)

    def _swap(self, first: int) -> None:
        """Make the best swaps between samples of a part and of the part most unlike it."""
        agreement = self.need @ (self.need[first] * self.weights)
        agreement[first] = np.inf
        second = int(agreement.argmin())
        pools = [np.flatnonzero((self.parts == part) & ~self.pinned) for part in (first, second)]
        ours, theirs = (self.random.choice(p, min(len(p), POOL), replace=False) for p in pools)
        if not len(ours) or not len(theirs):
            return
        counts, n = self.counts[np.concatenate([ours, theirs])], len(ours)
        overlap = (counts.multiply(self.weights) @ counts.T).toarray()
        distance = overlap.diagonal()[:n, None] + overlap.diagonal()[n:] - 2 * overlap[:n, n:]
        pull = counts @ (self.weights * (self.need[second] - self.need[first]))
        swaps = []
        while True:
            gain = pull[:n, None] - pull[n:] - distance  # half the fall in squared error
            i, j = divmod(int(gain.argmax()), len(theirs))
            if gain[i, j] < 1e-9:
                break
            pull -= 2 * (overlap[i] - overlap[n + j])
            distance[i] = distance[:, j] = np.inf
            swaps.append((i, j))
        self._place(ours[[i for i, _ in swaps]], second)
        self._place(theirs[[j for _, j in swaps]], first)


def _apportion(need: np.ndarray, count: int) -> np.ndarray:
    """The quotas that result from giving `count` items, one by one, to whoever needs most."""
    level = ((np.sort(need)[::-1].cumsum() - count) / np.arange(1, len(need) + 1)).max()
    quotas = np.floor(np.maximum(need - level, 0)).astype(int)
    quotas[np.argsort(quotas - need, kind="stable")[: count - quotas.sum()]] += 1
    return quotas
