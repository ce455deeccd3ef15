"""Splits that give every part its share of each label."""

from typing import Any

import numpy as np
from scipy.sparse import csr_array, hstack

from mlchain.data.dealing import Dealer
from mlchain.data.strata import strata
from mlchain.errors import InputError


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


def hold_out(
    y: Any, fraction: float, seed: int | None, time_ordered: bool
) -> tuple[np.ndarray, np.ndarray]:
    """As `stratified_split`, but of rows in time order the last are held out."""
    if not time_ordered:
        return stratified_split(y, fraction, seed)
    rows = np.arange(np.shape(y)[0])
    cut = max(1, int(len(rows) * (1 - fraction)))
    return rows[:cut], rows[cut:]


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
    counts = hstack([labels, csr_array(np.ones((rows, 1), np.float32))], format="csr")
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
    dealer = Dealer(counts[order], shares, random, keep_one)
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
