"""Splits that give every part its share of each label.

Iterative stratification (Sechidis, Tsoumakas and Vlahavas, ECML PKDD 2011) places the rows of the
rarest label first. Here all the rows of a label are dealt at once.
"""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from mlchain.data.strata import strata
from mlchain.errors import InputError

LARGE_GROUPS = 500  # this many of the largest groups are placed one by one


def stratified_split(
    y: Any, fraction: float, seed: int | None, groups: Any = None
) -> tuple[np.ndarray, np.ndarray]:
    """The kept and the held-out rows, with about `fraction` of each label held out.

    Neither part is empty, no group is split, and every label keeps a positive where it can.

    >>> kept, held_out = stratified_split([[1, 0]] * 8 + [[0, 1]] * 4, 0.25, seed=0)
    >>> len(kept), len(held_out)
    (9, 3)
    """
    if not 0 < fraction < 1:
        raise InputError(f"The fraction to hold out must be between 0 and 1, not {fraction}.")
    parts = _stratify(y, np.array([1 - fraction, fraction]), seed, groups, keep_one=True)
    return np.flatnonzero(parts == 0), np.flatnonzero(parts == 1)


def stratified_folds(y: Any, num_folds: int, seed: int | None, groups: Any = None) -> np.ndarray:
    """Each row's fold, from 0 to `num_folds - 1`. No fold is empty and no group is split."""
    if not isinstance(num_folds, int | np.integer) or num_folds < 2:
        raise InputError(f"The number of folds must be a whole number from 2, not {num_folds}.")
    return _stratify(y, np.full(num_folds, 1 / num_folds), seed, groups, keep_one=False)


def _stratify(
    y: Any, shares: np.ndarray, seed: int | None, groups: Any, keep_one: bool
) -> np.ndarray:
    labels = strata(y)
    rows = labels.shape[0]
    # A unit is a row or a group. Its last count is its number of rows.
    counts = hstack([labels, csr_array(np.ones((rows, 1)))], format="csr")
    unit_of_row = np.arange(rows)
    if groups is not None:
        unit_of_row = _group_numbers(groups, rows)
        shape = (unit_of_row.max(initial=-1) + 1, rows)
        counts = csr_array((np.ones(rows), (unit_of_row, np.arange(rows))), shape=shape) @ counts
    if counts.shape[0] < len(shares):
        unit = "rows" if groups is None else "groups"
        raise InputError(
            f"A split into {len(shares)} parts needs at least {len(shares)} {unit}, "
            f"but there are {counts.shape[0]}."
        )
    random = np.random.default_rng(seed)
    order = random.permutation(counts.shape[0])
    dealer = _Dealer(counts[order], shares, random, keep_one)
    dealer.deal()
    parts = np.empty_like(order)
    parts[order] = dealer.parts
    return parts[unit_of_row]


def _group_numbers(groups: Any, rows: int) -> np.ndarray:
    groups = np.asarray(groups)
    if groups.shape not in ((rows,), (rows, 1)):
        raise InputError(f"Give one group for each of the {rows} rows, not shape {groups.shape}.")
    names = groups.astype(str) if groups.dtype == object else groups
    return np.unique(names.ravel(), return_inverse=True)[1]


class _Dealer:
    """Assigns shuffled units to parts. `need[part, label]` is what a part still lacks."""

    def __init__(
        self, counts: csr_array, shares: np.ndarray, random: np.random.Generator, keep_one: bool
    ) -> None:
        self.counts, self.shares, self.random, self.keep_one = counts, shares, random, keep_one
        self.totals = counts.sum(axis=0)
        self.sizes = counts[:, [-1]].toarray().ravel()
        self.grouped = self.sizes.max() > 1
        self.need = shares[:, None] * self.totals
        self.parts = np.full(counts.shape[0], -1)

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
            self._keep_every_label()
        self._even_sizes()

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
        labels, amounts = self.counts.indices[entries], self.counts.data[entries]
        before = self.parts[units]
        self.parts[units] = parts
        for owners, change in ((before, amounts), (self.parts[units], -amounts)):
            if (owners >= 0).all():
                cells = np.repeat(owners, lengths) * len(self.totals) + labels
                np.add.at(self.need.ravel(), cells, change)

    def _place_large_groups(self) -> None:
        """Each goes where it adds least to the squared excess over the parts' shares."""
        weights = 1 / np.maximum(self.totals, 1)
        weights[-1] *= len(self.totals)
        largest = np.argsort(-self.sizes, kind="stable")[:LARGE_GROUPS]
        for unit in largest[self.parts[largest] < 0]:
            span = slice(*self.counts.indptr[unit : unit + 2])
            labels, amounts = self.counts.indices[span], self.counts.data[span]
            cost = (amounts - 2 * self.need[:, labels]) @ (amounts * weights[labels]) / self.shares
            self._place(np.array([unit]), int(cost.argmin()))

    def _kept(self) -> np.ndarray:
        return np.rint(self.shares[0] * self.totals - self.need[0])

    def _keep_every_label(self) -> None:
        lost = self.counts[:, (self._kept() == 0) & (self.totals > 0)].tocsc()
        self._place(np.unique(lost.indices[lost.indptr[:-1]]), 0)

    def _even_sizes(self) -> None:
        """Fill empty parts and, without groups, reach exact sizes, by the least harmful moves."""
        units = len(self.parts)
        sizes = np.bincount(self.parts, minlength=len(self.shares))
        wanted = sizes if self.grouped else self.shares * units + 1e-6 * sizes / units
        wanted = 1 + _apportion(wanted - 1, units - len(self.shares))
        weights = np.append(1 / np.maximum(self.totals[:-1], 1), 0)
        while (excess := sizes - wanted).any():
            source, target = excess.argmax(), excess.argmin()
            members = np.flatnonzero(self.parts == source)
            counts = self.counts[members]
            harm = counts @ (weights * (1 + self.need[source] - self.need[target]))
            if self.grouped:
                harm += self.sizes[members]
            count = (min(excess[source], -excess[target]) + 3) // 4
            if self.keep_one and source == 0:
                # One member is spared for each label, unless a part would stay empty.
                by_label = counts.tocsc()
                spared = by_label.indices[by_label.indptr[:-1][np.diff(by_label.indptr) > 0]]
                harm[spared] += len(self.totals) * self.totals[-1]
                count = min(count, max(len(members) - len(np.unique(spared)), sizes[target] == 0))
                if not count:
                    return
            self._place(members[np.argsort(harm, kind="stable")[:count]], int(target))
            sizes[source] -= count
            sizes[target] += count


def _apportion(need: np.ndarray, count: int) -> np.ndarray:
    """The quotas that result from giving `count` items, one by one, to whoever needs most."""
    level = ((np.sort(need)[::-1].cumsum() - count) / np.arange(1, len(need) + 1)).max()
    quotas = np.floor(np.maximum(need - level, 0)).astype(int)
    quotas[np.argsort(quotas - need, kind="stable")[: count - quotas.sum()]] += 1
    return quotas
