"""Targets of any kind as the 0/1 strata that a split should balance."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack, issparse

from mlchain.data.alignment import by_column, column_values
from mlchain.data.arrays import as_table
from mlchain.data.scaling import stored, with_stored
from mlchain.data.table import Table

MAX_BINS = 10


def strata(y: Any) -> csr_array:
    """[rows, strata]: a label's positives, each class of a column, or its quantile bins."""
    if not isinstance(y, Table) and not issparse(y) and np.ndim(y) == 1:
        y = np.asarray(y)[:, None]
    table = as_table(y)
    cells = stored(table.values)
    positive = cells == 1
    other = ~(positive | (cells == 0) | np.isnan(cells))
    labels = csr_array(with_stored(table.values, positive), copy=True)
    labels.eliminate_zeros()
    if not other.any():
        return labels.astype(np.float64)
    graded = np.asarray(with_stored(table.values, other).sum(axis=0)) > 0
    values = by_column(table.values)
    blocks = [
        _classes(column_values(values, position), table.columns[position].kind == "category")
        for position in np.flatnonzero(graded).tolist()
    ]
    return csr_array(hstack([labels[:, ~graded].tocsc(), *blocks]), dtype=np.float64)


def _classes(cells: np.ndarray, categorical: bool) -> csc_array:
    rows = np.flatnonzero(~np.isnan(cells))
    observed = cells[rows]
    distinct, classes = np.unique(observed, return_inverse=True)
    repeats = (distinct == distinct.round()).all() and len(distinct) <= len(rows) / 2
    if not (categorical or repeats):
        bins = np.clip(len(rows) // 10, 2, MAX_BINS)
        below = np.searchsorted(np.sort(observed), distinct)
        classes = (below * bins // len(rows))[classes]
    return csc_array((np.ones(len(rows)), (rows, classes)), shape=(len(cells), classes.max() + 1))
