"""Arrays, tensors and data frames as tables."""

import re
import sys
from collections import Counter
from dataclasses import replace
from functools import lru_cache
from typing import Any

import numpy as np
import torch
from scipy.sparse import coo_array, csr_array, issparse

from mlchain.data.spellings import decode, factorize, is_free_text, parse_date, parse_number, spell
from mlchain.data.table import Column, Table
from mlchain.errors import InputError

NUMBERS = (int, float, np.integer, np.floating, np.bool_, type(None))


def as_table(x: Any) -> Table:
    """View an array, nested list, sparse matrix, tensor or pandas frame as a `Table`.

    Float arrays and CSR matrices are not copied. A flat sequence of strings is one column.
    """
    if isinstance(x, Table):
        return x
    pandas = sys.modules.get("pandas")
    if pandas is not None and isinstance(x, pandas.DataFrame | pandas.Series):
        return _from_frame(pandas.DataFrame(x))
    if isinstance(x, torch.Tensor):
        x = _from_tensor(x)
    if not issparse(x):
        x = _as_array(x)
    if x.ndim != 2:
        raise InputError(
            f"Expected a 2D array of rows by columns, got shape {x.shape}. Reshape your data: "
            "reshape(1, -1) makes one row, reshape(-1, 1) one column."
        )
    columns = _numbered(x.shape[1])
    if issparse(x):
        x = csr_array(x)
        values = csr_array((_as_floats(x.data), x.indices, x.indptr), shape=x.shape)
        return Table(values, columns, named=False)
    if x.dtype.kind in "biufc":
        return Table(_as_floats(x), columns, named=False)
    parts = [_from_cells(column.name, cells) for column, cells in zip(columns, x.T, strict=True)]
    return _assemble(parts, len(x), named=False)


@lru_cache(maxsize=16)
def _numbered(count: int) -> tuple[Column, ...]:
    return tuple(Column(f"x{position}") for position in range(count))


@lru_cache(maxsize=16)
def _named(names: tuple[str, ...]) -> tuple[Column, ...]:
    return tuple(map(Column, names))


def _as_floats(numbers: np.ndarray) -> np.ndarray:
    if numbers.dtype.kind == "c":
        raise InputError("Complex data not supported: give the real and imaginary parts apart.")
    exact = np.can_cast(numbers.dtype, np.float32)
    return numbers.astype(np.float32 if exact else np.float64, copy=False)


def _as_array(x: Any) -> np.ndarray:
    if isinstance(x, np.ma.MaskedArray):
        return np.where(
            np.ma.getmaskarray(x), np.nan, x.data.astype(object) if x.dtype.kind in "MU" else x.data
        )
    try:
        # Objects, so that one string does not turn every number and gap beside it into a string.
        array = np.asarray(x, dtype=object if _holds_strings(x) else None)
    except ValueError as error:
        raise InputError("Every row of the input must have the same number of cells.") from error
    if array.ndim == 1 and array.dtype.kind in "OU":
        if any(isinstance(cell, list | tuple | np.ndarray) for cell in array):
            raise InputError("Every row of the input must have the same number of cells.")
        if any(isinstance(cell, str) for cell in array):
            return array[:, None]
    return array


def _holds_strings(x: Any) -> bool:
    if isinstance(x, list | tuple):
        kinds = set(map(type, x))
        nested = not kinds.isdisjoint((list, tuple))
        return not kinds.isdisjoint((str, np.str_)) or (nested and any(map(_holds_strings, x)))
    return False


def _from_tensor(x: torch.Tensor) -> Any:
    x = x.detach().cpu()
    if x.dtype in (torch.float16, torch.bfloat16):
        x = x.float()
    if x.layout == torch.strided:
        return x.numpy()
    if x.layout == torch.sparse_csr and x.ndim == 2:
        parts = (x.values(), x.col_indices(), x.crow_indices())
        return csr_array(tuple(part.numpy() for part in parts), shape=x.shape)
    x = x.to_sparse_coo().coalesce()
    if x.dense_dim():
        return x.to_dense().numpy()
    return coo_array((x.values().numpy(), tuple(x.indices().numpy())), shape=x.shape)


def _from_frame(frame: Any) -> Table:
    labels = frame.columns.tolist()
    names, named = tuple(map(str, labels)), labels != list(range(len(labels)))
    if len(set(names)) < len(names):
        repeated = Counter(names).most_common(1)[0][0]
        raise InputError(f"The frame has more than one column named {repeated!r}: rename one.")
    dtypes = set(frame.dtypes)
    if dtypes and all(getattr(dtype, "fill_value", None) == 0 for dtype in dtypes):
        table = as_table(frame.sparse.to_coo())
    elif all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes):
        table = as_table(frame.to_numpy(np.result_type(np.float32, *dtypes)))
    else:
        parts = [_from_series(str(name), series) for name, series in frame.items()]
        return _assemble(parts, len(frame), named)
    return replace(table, columns=_named(names), named=named)


def _from_series(name: str, series: Any) -> tuple[Column, np.ndarray]:
    if series.dtype.name == "category":
        categories, merged = factorize(list(map(spell, series.cat.categories)))
        return Column(name, "category", tuple(categories)), decode(
            series.cat.codes.to_numpy(), merged
        )
    if series.dtype.kind in "biuf":
        return Column(name), series.to_numpy(float, na_value=np.nan)
    if getattr(series.dtype, "tz", None):
        series = series.dt.tz_convert(None)
    if series.dtype.kind in "mM" and (cells := series.to_numpy()).dtype.kind in "mM":
        return _from_cells(name, cells)
    return _from_cells(name, np.where(series.isna(), "", series.to_numpy(object)))


def _from_cells(name: str, cells: np.ndarray) -> tuple[Column, np.ndarray]:
    """A column of mixed or unknown type, as its numbers, seconds, codes or strings."""
    second = np.timedelta64(1, "s")
    if cells.dtype.kind == "M":
        return Column(name, "date"), (cells - np.datetime64(0, "s")) / second
    if cells.dtype.kind == "m":
        return Column(name), cells / second
    kinds = set(map(type, cells))
    if kinds - {type(None)} and all(issubclass(kind, NUMBERS) for kind in kinds):
        return Column(name), cells.astype(np.float64)
    for kind in kinds:
        if issubclass(kind, list | tuple | set | dict | np.ndarray | complex):
            raise InputError(
                f"Column {name!r} holds a {kind.__name__}: a cell must be a string, date or number."
            )
    strings = list(map(spell, cells))
    distinct, codes = factorize(strings)
    if not distinct:  # nothing says what it holds, and a category accepts anything later
        return Column(name, "category"), codes
    numbers = np.array([parse_number(string) for string in distinct])
    numeric = ~np.isnan(numbers)
    share = 0.5 if (numbers[numeric] != numbers[numeric].round()).any() else 0.9
    is_code = any(re.fullmatch(r"0\d+", string) for string in distinct)  # a postcode, say
    if not is_code and _mostly(name, "numbers", numeric, share, distinct, strings):
        return Column(name), decode(codes, numbers)
    seconds = np.array([parse_date(string) for string in distinct])
    if _mostly(name, "dates", ~np.isnan(seconds), 0.5, distinct, strings):
        return Column(name, "date"), decode(codes, seconds)
    if is_free_text(strings):
        return Column(name, "text"), np.array(strings, dtype=object)
    return Column(name, "category", tuple(distinct)), codes


def _mostly(
    name: str, kind: str, fits: np.ndarray, share: float, distinct: list[str], strings: list[str]
) -> bool:
    """Whether all distinct values fit a kind. If more than `share` do, the rest are mistakes."""
    if share < fits.mean() < 1:
        word = distinct[fits.argmin()]
        raise InputError(
            f"Column {name!r} holds {kind}, but row {strings.index(word)} has {word[:60]!r}. "
            "Correct or empty that cell, or make the column a pandas category."
        )
    return bool(fits.all())


def _assemble(parts: list[tuple[Column, np.ndarray]], rows: int, named: bool) -> Table:
    values, texts = np.zeros((rows, len(parts))), {}
    for position, (column, cells) in enumerate(parts):
        if column.kind == "text":
            texts[column.name] = cells
        else:
            values[:, position] = cells
    return Table(values, tuple(column for column, _ in parts), texts, named)
