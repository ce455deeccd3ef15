"""Scaling and gap filling for columns of numbers, alike for dense and sparse storage."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from mlchain.data.table import Matrix

BLOCK_CELLS = 1 << 15  # small enough to stay in cache between passes


def stored(values: Matrix) -> np.ndarray:
    """Every cell of a dense matrix, or the stored ones of a sparse matrix."""
    return values if isinstance(values, np.ndarray) else values.data


def with_stored(values: Matrix, cells: np.ndarray) -> Matrix:
    """A matrix laid out like `values` that holds `cells`."""
    if isinstance(values, np.ndarray):
        return cells
    return csr_array((cells, values.indices, values.indptr), shape=values.shape)


def without_duplicates(values: Matrix) -> Matrix:
    """The same matrix with one stored entry a cell. The caller's is left as it is."""
    if not isinstance(values, np.ndarray) and not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    return values


@dataclass(frozen=True)
class Scaler:
    """(x - shift) * scale for each column, with the training mean for a gap.

    `fill` is that mean after scaling, and `gaps` lists the columns that had any in training.
    """

    shift: np.ndarray
    scale: np.ndarray
    fill: np.ndarray
    gaps: np.ndarray

    @classmethod
    def fit(cls, values: Matrix, standardize: np.ndarray) -> "Scaler":
        """Scale the columns where `standardize` is true, each as its values suggest."""
        rows, width = values.shape
        values = without_duplicates(values)
        missing, nonzero, ones, total, squares = np.zeros((5, width))
        low, high = np.full(width, np.inf), np.full(width, -np.inf)
        for columns, cells in _nonzero_cells(values):
            gap = np.isnan(cells)
            np.add.at(missing, columns, gap.astype(float))
            np.add.at(nonzero, columns, (~gap).astype(float))
            np.add.at(ones, columns, (cells == 1).astype(float))
            np.minimum.at(low, columns[~gap], cells[~gap])
            np.maximum.at(high, columns[~gap], cells[~gap])
        zeros, observed = rows - missing - nonzero, np.maximum(rows - missing, 1)
        largest = np.where(nonzero > 0, np.maximum(high, -low), 1)
        # Moments in units of the largest magnitude, which cannot overflow.
        for columns, cells in _nonzero_cells(values):
            np.add.at(total, columns, np.nan_to_num(cells) / largest[columns])
        mean = total / observed
        for columns, cells in _nonzero_cells(values):
            np.add.at(
                squares, columns, np.nan_to_num(cells / largest[columns] - mean[columns]) ** 2
            )
        deviation = np.sqrt((squares + zeros * mean**2) / observed) * largest
        mean *= largest

        scaled = standardize & (ones < nonzero)
        centred = scaled & (zeros <= nonzero)
        spread = np.where(centred, deviation, np.where(scaled, largest, 1))
        shift = np.where(centred, mean, 0)
        # A constant column is silenced, since nothing was learned about its other values. Among
        # 0/1 columns alone, an all-zero one is taken for another such.
        constant = centred & (zeros == 0) & (low >= high - 4 * np.finfo(float).eps * largest)
        constant |= standardize & (nonzero == 0) & scaled.any()
        scale = np.divide(1, spread, out=np.zeros(width), where=~constant)
        return cls(shift, scale, (mean - shift) * scale, np.flatnonzero(missing))

    def check(self, width: int) -> None:
        """Raise ValueError unless these are sound statistics of `width` columns."""
        statistics = np.stack([self.shift, self.scale, self.fill])
        if statistics.shape != (3, width) or not np.isfinite(statistics).all():
            raise ValueError(f"expected finite statistics of {width} columns")
        if self.gaps.dtype.kind != "i" or not np.isin(self.gaps, np.arange(width)).all():
            raise ValueError("the columns with gaps do not exist")

    def describe(self) -> list[str]:
        """What is done to each column."""
        cases = [self.scale == 0, (self.shift == 0) & (self.scale == 1), self.shift == 0]
        return np.select(cases, ["constant", "left alone", "rescaled"], "standardised").tolist()

    @cached_property
    def is_identity(self) -> bool:
        return not self.shift.any() and bool((self.scale == 1).all())

    @np.errstate(over="ignore", invalid="ignore")
    def transform(self, values: Matrix) -> Matrix:
        """Scaled float32 values. Gaps and infinities stay for the caller to find."""
        if self.is_identity:
            return with_stored(values, stored(values).astype(np.float32, copy=False))
        if isinstance(values, np.ndarray):
            return _affine(values, self.shift, self.scale)
        centred = np.flatnonzero(self.shift)
        if len(centred):
            rows = values.shape[0]
            starts = np.arange(rows + 1) * len(centred)
            shifts = (np.tile(self.shift[centred], rows), np.tile(centred, rows), starts)
            values = values - csr_array(shifts, shape=values.shape)
        return with_stored(values, (values.data * self.scale[values.indices]).astype(np.float32))

    def impute(self, scaled: Matrix) -> Matrix:
        """Fill the gaps in transformed values."""
        scaled, fill = without_duplicates(scaled), self.fill.astype(np.float32)
        fill = fill if isinstance(scaled, np.ndarray) else fill[scaled.indices]
        return with_stored(scaled, np.where(np.isnan(stored(scaled)), fill, stored(scaled)))

    def indicators(self, values: Matrix) -> Matrix:
        """1 at each gap, for the columns that had gaps in training."""
        part = without_duplicates(values[:, self.gaps])
        marks = with_stored(part, np.isnan(stored(part)).astype(np.float32))
        if not isinstance(marks, np.ndarray):
            marks.eliminate_zeros()
        return marks


def _nonzero_cells(values: Matrix) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Columns and float64 values in row order, so that both storages sum to the same bits."""
    cells_per_row = stored(values).size // max(values.shape[0], 1) + 1
    step = 4 * BLOCK_CELLS // cells_per_row + 1
    for start in range(0, values.shape[0], step):
        block = values[start : start + step]
        cells = stored(block).ravel()
        places = np.flatnonzero(cells != 0)
        columns = (
            places % block.shape[1] if isinstance(block, np.ndarray) else block.indices[places]
        )
        yield columns, cells[places].astype(np.float64)


def _affine(values: np.ndarray, shift: np.ndarray, scale: np.ndarray) -> np.ndarray:
    # float32 is quicker, and will do unless a column's offset or unit is extreme.
    extreme = (np.abs(shift) * scale > 32) | (np.abs(np.frexp(scale)[1]) > 100)
    dtype = np.result_type(values, np.float64 if extreme.any() else np.float32)
    shift, scale = shift.astype(dtype), scale.astype(dtype)
    if values.strides[0] < values.strides[1] and len(values) > 1:  # by column, as frames are
        shifted = values - shift
        shifted *= scale
        return shifted.astype(np.float32, copy=False)
    result = np.empty(values.shape, np.float32)
    step = min(BLOCK_CELLS // values.shape[1], len(values)) + 1
    # Tiled, because NumPy is slow to broadcast along short rows.
    shift, scale = np.tile(shift, (step, 1)), np.tile(scale, (step, 1))
    work = np.empty_like(shift)
    for start in range(0, len(values), step):
        block = values[start : start + step]
        rows = len(block)
        np.subtract(block, shift[:rows], out=work[:rows])
        np.multiply(work[:rows], scale[:rows], out=result[start : start + step])
    return result
