"""A time series as rows of past values and the values that follow them."""

from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from mlchain.data.arrays import as_table
from mlchain.data.targets import real
from mlchain.errors import InputError, check_count


class Windows(NamedTuple):
    """Past values `x`, the next ones `y`, and `start`: the position of each row's first target."""

    x: np.ndarray
    y: np.ndarray
    start: np.ndarray


def windows(series: Any, lags: int, horizon: int) -> Windows:
    """Every run of `lags` values, oldest first, with the `horizon` values after it.

    `series` is `[time]` or `[time, variables]`, evenly spaced and oldest first, with NaN for a
    gap. Several variables lie side by side within each step.

    >>> windows([1, 2, 3, 4, 5], lags=2, horizon=2).y.tolist()
    [[3.0, 4.0], [4.0, 5.0]]
    """
    check_count("lags", lags)
    check_count("horizon", horizon)
    index = getattr(series, "index", None)
    is_dated = getattr(index, "inferred_type", "") in ("datetime64", "datetime", "date", "period")
    if is_dated and not (index.is_monotonic_increasing and index.is_unique):  # type: ignore[union-attr]
        raise InputError("The series' dates must rise, with none twice. Call sort_index() first.")
    values = real(as_table(np.asarray(series)[:, None] if np.ndim(series) == 1 else series))
    if len(values) < lags + horizon:
        raise InputError(
            f"{lags} lags and a horizon of {horizon} need {lags + horizon} steps, but the series "
            f"has {len(values)}."
        )
    width = values.shape[1]
    runs = sliding_window_view(values.ravel(), (lags + horizon) * width)[::width]
    x, y = np.split(runs, [lags * width], axis=1)
    return Windows(x.copy(), y.copy(), np.arange(len(runs)) + lags)


def split_by_time(
    series: Any, lags: int, horizon: int, test_fraction: float = 0.25
) -> tuple[Windows, Windows]:
    """Training and test windows. The last `test_fraction` of the steps is in no training window.

    Windows whose targets straddle the cut are dropped.

    >>> training, test = split_by_time(range(12), lags=2, horizon=2)
    >>> training.y[-1].tolist(), test.y[0].tolist()
    ([7.0, 8.0], [9.0, 10.0])
    """
    if not 0 < test_fraction < 1:
        raise InputError(f"test_fraction must lie between 0 and 1, not {test_fraction}.")
    whole = windows(series, lags, horizon)
    cut = round(len(series) * (1 - test_fraction))
    before, after = whole.start + horizon <= cut, whole.start >= cut
    if not (before.any() and after.any()):
        raise InputError(
            f"A cut at step {cut} of {len(series)} leaves no training or no test window. Lower "
            "lags or horizon, or change test_fraction."
        )
    return Windows(*(part[before] for part in whole)), Windows(*(part[after] for part in whole))
