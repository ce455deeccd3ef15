import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mlchain import InputError
from mlchain.data.series import split_by_time, windows
from mlchain.data.splits import hold_out


@given(st.integers(40, 90), st.integers(1, 9), st.integers(1, 9))
def test_no_step_that_is_tested_is_seen_in_training(steps, lags, horizon):
    training, test = split_by_time(np.arange(steps), lags, horizon)
    assert max(training.x.max(), training.y.max()) + 1 == test.y.min()
    assert test.y.max() == steps - 1
    for part in (training, test):
        assert (np.hstack(part[:2]) == part.start[:, None] + np.arange(-lags, horizon)).all()


def test_several_variables_and_gaps():
    found = windows(pd.DataFrame({"a": [1, 2, 3], "b": [10, np.nan, 30]}), lags=2, horizon=1)
    np.testing.assert_array_equal(found.x, [[1, 10, 2, np.nan]])
    assert found.y.tolist() == [[3, 30]]


def test_a_series_that_is_too_short_or_out_of_order_is_refused():
    with pytest.raises(InputError, match="need 5 steps"):
        windows([1, 2, 3], 3, 2)
    with pytest.raises(InputError, match="no training or no test window"):
        split_by_time(range(8), 3, 3)
    with pytest.raises(InputError, match="sort_index"):
        windows(pd.Series([1, 2, 3], pd.date_range("2020", periods=3)[::-1]), 1, 1)


def test_rows_in_time_order_hold_out_the_last():
    kept, held_out = hold_out(np.zeros((10, 2)), 0.2, seed=0, time_ordered=True)
    assert (kept.tolist(), held_out.tolist()) == ([*range(8)], [8, 9])
