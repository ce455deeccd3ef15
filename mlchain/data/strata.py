"""Targets of any kind as the 0/1 strata that a split should balance."""

from typing import Any

import numpy as np
from scipy.sparse import csc_array, csr_array, hstack, issparse

from mlchain.data.alignment import column_values
from mlchain.data.arrays import as_table
from mlchain.data.scaling import with_stored, without_duplicates
from mlchain.data.spellings import factorize, spell
from mlchain.data.table import Column, Matrix, Table

MAX_BINS = 10


def strata(y: Any) -> csr_array:
    """[rows, strata]: a label's positives, each class of a column, or its quantile bins."""
    if not isinstance(y, Table) and not issparse(y) and np.ndim(y) == 1:
        y = np.asarray(y)[:, None]
        if y.dtype.kind in "OSU":  # class names
            names, codes = factorize(list(map(spell, y[:, 0])))
            y = Table(codes[:, None], (Column("y", "category", tuple(names)),))
    if type(y) is np.ndarray and y.ndim == 2 and y.dtype.kind in "biu":
        y = _sparse(y)  # before it is widened to floats
    table = as_table(y)
    values: csr_array = without_duplicates(_sparse(table.values))
    positive = values.data == 1
    other = ~(positive | (values.data == 0) | np.isnan(values.data))
    labels = csr_array(with_stored(values, positive), dtype=np.float32, copy=True)
    labels.eliminate_zeros()
    if not other.any():
        return labels
    graded = np.bincount(values.indices[other], minlength=values.shape[1]) > 0
    values = values.tocsc()
    blocks = [
        _classes(column_values(values, position), table.columns[position].kind == "category")
        for position in np.flatnonzero(graded).tolist()
    ]
    return csr_array(hstack([labels[:, ~graded].tocsc(), *blocks]), dtype=np.float32)


def _sparse(values: Matrix) -> csr_array:
    """Several times quicker than SciPy's own conversion."""
    if not isinstance(values, np.ndarray):
        return values
    places, width = np.flatnonzero(values != 0), values.shape[1]
    index = np.int32 if values.size < 2**31 else np.int64
    starts = np.searchsorted(places, np.arange(len(values) + 1) * width).astype(index)
    cells = values.ravel()[places].astype(np.result_type(values, np.float32))
    return csr_array((cells, (places % width).astype(index), starts), shape=values.shape)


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
