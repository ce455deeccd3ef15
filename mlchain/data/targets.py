"""Target columns as the arrays that models learn from. NaN is a target that was not observed."""

import re
from collections.abc import Sequence
from typing import NoReturn

import numpy as np

from mlchain.data.table import Column, Table, to_dense
from mlchain.errors import InputError

TRUTH = {"0": 0, "1": 1, "0.0": 0, "1.0": 1, "false": 0, "true": 1, "no": 0, "yes": 1}
TRUTH |= {"f": 0, "t": 1, "n": 0, "y": 1}
MAX_CELLS = 1 << 31


def binary(table: Table) -> np.ndarray:
    """float32 [N, L] of 0, 1 and NaN, from 0/1, true/false or yes/no in any case."""
    problem = (
        "is not a label: use 0/1, true/false or yes/no, and ? where it is not known. For real "
        "targets use model=regressor_chain, and for classes model=multiclass_chain"
    )
    values = _dense(table, np.float32)
    for position, column in enumerate(table.columns):
        if column.kind != "number" and column.categories != ("0", "1"):
            meanings = [TRUTH.get(word.strip().lower(), np.nan) for word in column.categories]
            values[:, position] = _recode(table, position, values[:, position], meanings, problem)
    wrong = (values != 0) & (values != 1) & ~np.isnan(values)
    if wrong.any():
        row, position = divmod(int(wrong.argmax()), values.shape[1])
        exact = to_dense(table.select([position]).values)[row, 0]
        _refuse(table, row, position, str(exact).removesuffix(".0"), problem)
    return values


def real(table: Table) -> np.ndarray:
    """float64 [N, L]. Categories that spell numbers count as those numbers."""
    values = _dense(table, np.float64)
    for position, column in enumerate(table.columns):
        if column.kind in ("category", "text"):
            meanings = [_number(word) for word in column.categories]
            codes = values[:, position]
            problem = "is not a number. For classes use model=multiclass_chain"
            values[:, position] = _recode(table, position, codes, meanings, problem)
    if np.isinf(values).any():
        row, position = divmod(int(np.isinf(values).argmax()), values.shape[1])
        _refuse(table, row, position, str(values[row, position]), "is not finite")
    return values


def classes(
    table: Table, like: Sequence[Sequence[str]] | None = None
) -> tuple[np.ndarray, tuple[tuple[str, ...], ...]]:
    """float32 [N, L] class codes, and each column's class names.

    The training names in `like` keep their codes. Classes that they lack come after them.
    """
    values, names = _dense(table, np.float64), []
    for position, column in enumerate(table.columns):
        words, codes = _words(table, column, values[:, position])
        known = like[position] if like is not None and position < len(like) else words
        used = [words[code] for code in np.unique(codes[~np.isnan(codes)]).astype(int)]
        order = {word: code for code, word in enumerate(dict.fromkeys([*known, *used]))}
        values[:, position] = _look_up(codes, [order.get(word, np.nan) for word in words])
        names.append(tuple(order))
    return values.astype(np.float32), tuple(names)


def is_whole(word: str) -> bool:
    """Whether a class name is an integer, written as Python writes it."""
    return re.fullmatch(r"0|-?[1-9][0-9]{0,17}", word) is not None


def check_observed(table: Table, values: np.ndarray) -> None:
    """Refuse a target that has no value to learn from."""
    for position in np.flatnonzero(np.isnan(values).all(0)):
        raise InputError(
            f"{table.source}: the target {table.names[position]!r} has no observed value to "
            "learn from. Leave it out."
        )


def _words(table: Table, column: Column, values: np.ndarray) -> tuple[list[str], np.ndarray]:
    if column.kind == "category":
        return list(column.categories), values
    is_text = column.kind == "text"
    cells = table.texts[column.name] if is_text else values
    seen = cells != "" if is_text else ~np.isnan(values)
    codes = np.full(len(values), np.nan)
    distinct, codes[seen] = np.unique(cells[seen], return_inverse=True)
    return [str(value) if is_text else f"{value:.15g}" for value in distinct], codes


def _dense(table: Table, dtype: type) -> np.ndarray:
    if len(table) * len(table.columns) > MAX_CELLS:
        raise InputError(
            f"{table.source} has {len(table):,} rows and {len(table.columns):,} labels, over the "
            f"limit of {MAX_CELLS:,} for their product. Use model=label_tree, or fewer rows."
        )
    return np.ascontiguousarray(to_dense(table.values.astype(dtype)))


def _look_up(codes: np.ndarray, meanings: Sequence[float]) -> np.ndarray:
    return np.array([*meanings, np.nan])[np.nan_to_num(codes, nan=-1).astype(int)]


def _recode(
    table: Table, position: int, codes: np.ndarray, meanings: Sequence[float], problem: str
) -> np.ndarray:
    column = table.columns[position]
    if column.kind != "category":
        raise InputError(
            f"{table.source}: column {column.name!r} is a {column.kind} column, which cannot be "
            "a target here. Check data.labels."
        )
    values = _look_up(codes, meanings)
    wrong = np.isnan(values) & ~np.isnan(codes)
    if wrong.any():
        row = int(wrong.argmax())
        _refuse(table, row, position, column.categories[int(codes[row])], problem)
    return values


def _number(word: str) -> float:
    try:
        return float(word)
    except ValueError:
        return np.nan


def _refuse(table: Table, row: int, position: int, value: str, problem: str) -> NoReturn:
    name = table.columns[position].name
    raise InputError(f"{table.locate(row)}: {value!r} in column {name!r} {problem}.")
