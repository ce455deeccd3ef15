"""Targets as scikit-learn's users pass them: a matrix, a frame, or one value a row."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.sparse import issparse

from mlchain.data.arrays import as_table
from mlchain.data.table import Table
from mlchain.errors import InputError


def sized(y: Any) -> Any:
    """`y` in a form that NumPy and SciPy can measure."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    if isinstance(y, torch.Tensor):
        y = y.detach().cpu().to_dense()
        return (y.float() if y.dtype == torch.bfloat16 else y).numpy()
    return y if hasattr(y, "__len__") or issparse(y) else np.asarray(y)


def is_flat(y: Any) -> bool:
    if isinstance(y, list | tuple):  # it may be ragged
        return all(np.ndim(cell) == 0 for cell in y[:1])
    return not issparse(y) and np.ndim(y) == 1


def _lists_tags(rows: Sequence[Any]) -> bool:
    lengths = {len(row) for row in rows if isinstance(row, list | tuple)}
    return len(lengths) > 1 or any(isinstance(row, set | frozenset) for row in rows[:1])


def as_targets(y: Any) -> Table:
    """A flat `y` is one column. Columns without names are called y0, y1 and so on."""
    if isinstance(y, list | tuple) and _lists_tags(y):
        raise InputError(
            "The rows of y differ in length or are sets. Give one 0/1 column a label: "
            "scikit-learn's MultiLabelBinarizer makes them from each row's tags."
        )
    if is_flat(y) and not hasattr(y, "to_frame"):
        y = [[cell] for cell in y] if isinstance(y, list | tuple) else np.asarray(y)[:, None]
    table = as_table(y)
    if table.named or table.texts:
        return table
    columns = tuple(replace(column, name=f"y{i}") for i, column in enumerate(table.columns))
    return replace(table, columns=columns, source="y")


def flat_classes(y: Any, binary: bool) -> np.ndarray:
    """The sorted values of a flat `y`. Where it holds only 0 or only 1, both."""
    try:
        classes = np.unique(_values(y)[1])
    except TypeError as error:
        raise InputError("y mixes numbers and strings. Use one or the other.") from error
    if classes.dtype.kind == "f" and (np.isinf(classes) | (classes != classes.round())).any():
        raise InputError("y is continuous, not labels. Use MultiTargetRegressor for real targets.")
    if binary and len(classes) > 2:
        raise InputError(
            f"Only binary classification is supported by this model, but y has {len(classes)} "
            'values. Give one 0/1 column a label, or use model="multiclass_chain".'
        )
    if len(classes) == 1 and classes[0] in (0, 1):
        return np.array([0, 1], classes.dtype)
    if len(classes) == 1:
        raise InputError(f"y holds only one class, {classes[0]}. Give rows of another too.")
    return classes


def flat_codes(y: Any, classes: np.ndarray) -> np.ndarray:
    """Each row's position in `classes`: NaN if unobserved, and -1 for any other value."""
    observed, values = _values(y)
    distinct, inverse = np.unique(values, return_inverse=True)
    position = {value: code for code, value in enumerate(classes)}
    codes = np.full(len(observed), np.nan)
    codes[observed] = np.array([position.get(value, -1) for value in distinct])[inverse]
    return codes


def _values(y: Any) -> tuple[np.ndarray, np.ndarray]:
    """Which rows are observed, and their values as given."""
    table = as_targets(y)
    if len(table.columns) != 1:
        raise InputError(f"Expected one value a row in y, not {len(table.columns)}.")
    observed = table.texts[table.names[0]] != "" if table.texts else ~np.isnan(table.values[:, 0])
    return observed, np.asarray(y).ravel()[observed]
