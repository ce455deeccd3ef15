"""Which rows each fit of a comparison trains and is scored on."""

import numpy as np

from mlchain.data.splits import stratified_folds
from mlchain.errors import InputError


def split(
    y: np.ndarray, count: int, seed: int, time_ordered: bool
) -> list[tuple[np.ndarray, np.ndarray]]:
    """Training and test rows of each fold. In time order, a fold learns from earlier rows only.

    Rows with no observed target are never tested.
    """
    labelled, rows = np.flatnonzero(~np.isnan(y).all(1)), np.arange(len(y))
    if len(labelled) < 2 * (count + 1):
        raise InputError(
            f"folds={count} needs {2 * (count + 1)} labelled rows, but there are {len(labelled)}."
        )
    if time_ordered:
        return [(rows[: test[0]], test) for test in np.array_split(labelled, count + 1)[1:]]
    folds = stratified_folds(y[labelled], count, seed)
    tests = [labelled[folds == fold] for fold in range(count)]
    return [(np.delete(rows, test), test) for test in tests]
