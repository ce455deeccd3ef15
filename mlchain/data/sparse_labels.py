"""0/1 labels as a sparse matrix, however many there are."""

from dataclasses import replace

import numpy as np
from scipy.sparse import csr_array, hstack

from mlchain.data.scaling import stored, with_stored
from mlchain.data.table import Matrix, Table
from mlchain.data.targets import binary

_CELLS_AT_ONCE = 1 << 22


def sparse_binary(table: Table) -> csr_array:
    """What `binary` gives, with only the ones and the NaNs stored."""
    if all(column.kind == "number" or column.categories == ("0", "1") for column in table.columns):
        values = csr_array(table.values, copy=True)
        values.sum_duplicates()
        wrong = (values.data != 0) & (values.data != 1) & ~np.isnan(values.data)
        if wrong.any():
            binary(table.select([int(values.indices[wrong.argmax()])]))  # which names the cell
        values.eliminate_zeros()
        return values.astype(np.float32)
    if not isinstance(table.values, np.ndarray):
        table = replace(table, values=table.values.tocsc())
    places, step = range(len(table.columns)), max(1, _CELLS_AT_ONCE // max(len(table), 1))
    parts = (table.select(list(places[start : start + step])) for start in places[::step])
    return hstack([csr_array(binary(part)) for part in parts], format="csr")


def is_labelled(y: Matrix) -> np.ndarray:
    """Whether each row has a target that is not NaN."""
    return with_stored(y, np.isnan(stored(y))).sum(1) < y.shape[1]
