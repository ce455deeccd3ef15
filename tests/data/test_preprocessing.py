import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
import safetensors.numpy
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st

from mlchain.data.arrays import as_table
from mlchain.data.preprocessing import Preprocessor
from mlchain.data.table import Column, Table
from mlchain.errors import InputError

NAN = np.nan


def fit(x, **options):
    return Preprocessor.fit(as_table(x), **options)


def features(preprocessor, x):
    result = preprocessor.transform(as_table(x))
    assert result.dtype == np.float32 and result.shape[1] == preprocessor.num_outputs
    return result.toarray() if isinstance(result, sp.csr_array) else result


@pytest.fixture
def frame():
    return pd.DataFrame(
        {
            "size": [1.0, 3.0, NAN, 2.0],
            "colour": ["red", "green", "blue", None],
            "pet": ["cat", "dog", "cat", "dog"],
            "when": pd.to_datetime(["2024-01-01", "2024-03-05", None, "2024-08-10"]),
            "note": ["it rained all day long", "sunny", "", "the sun came out at last"],
        }
    )


def reference(train, new):
    """The documented rules, one column at a time."""
    columns, marks = [], []
    for seen, cells in zip(train.T, new.T, strict=True):
        if np.isnan(seen).any():
            marks.append(np.isnan(cells))
        seen = seen[~np.isnan(seen)]
        cells = np.where(np.isnan(cells), seen.mean(), cells)
        if set(seen) <= {0, 1}:
            columns.append(cells)
        elif (seen == 0).mean() > 0.5:
            columns.append(cells / np.abs(seen).max())
        else:
            columns.append((cells - seen.mean()) / (seen.std() if np.ptp(seen) else np.inf))
    return np.column_stack(columns + marks)


@given(st.integers(0, 999), st.sampled_from([np.float32, np.float64]), st.booleans())
def test_every_storage_follows_the_rules(seed, dtype, gaps):
    random = np.random.default_rng(seed)
    x = random.normal(size=(60, 7)) * [1, 50, 1e-3, 1, 1, 0, 1] + [0, 0, 0, 0, 0, 0.7, 1e4]
    x[:, 1:3] *= random.random((60, 2)) < [0.3, 0.5]
    x[:, 3] = x[:, 3] > 0
    x[random.random(x.shape) < 0.03 * gaps] = NAN
    x[0, 1:4] = 2, 2, 1
    x = x.astype(dtype)
    expected = reference(x[:40].astype(float), x[30:].astype(float))
    storages = (np.array, np.asfortranarray, sp.csr_matrix)
    for trained_on in storages:
        preprocessor = fit(trained_on(x[:40]))
        for storage in storages:
            found = features(preprocessor, storage(x[30:]))
            np.testing.assert_allclose(found, expected, rtol=1e-5, atol=1e-5)


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
@pytest.mark.parametrize(("offset", "unit"), [(1e9, 1), (0, 1e200), (0, 1e-200)])
def test_offset_and_unit_do_not_matter(storage, offset, unit):
    x = np.random.default_rng(0).normal(size=(50_000, 3))
    moved = storage(offset + unit * x)
    np.testing.assert_allclose(features(fit(moved), moved), (x - x.mean(0)) / x.std(0), atol=1e-4)


def test_constant_columns_are_harmless():
    preprocessor = fit([[0.3, 0.0, NAN, 1.0], [0.1 + 0.2, 0.0, NAN, 3.0]])
    assert features(preprocessor, [[1e9, 1e9, 1e9, 3.0]]).tolist() == [[0, 0, 0, 1, 0]]


def test_without_standardizing_gaps_are_still_filled():
    preprocessor = fit([[10.0, 5.0], [30.0, NAN]], standardize=False)
    assert features(preprocessor, [[NAN, 7.0], [1.0, NAN]]).tolist() == [[20, 7, 0], [1, 5, 1]]


def test_binary_data_passes_through_in_its_own_buffers():
    x = sp.csr_matrix(np.array([[1, 0, 0], [0, 1, 0], [1, 1, 0]], np.float32))
    nominal = tuple(Column(name, "category", ("0", "1")) for name in "abc")
    preprocessor = fit(Table(sp.csr_array(x), nominal))
    result, dense = preprocessor.transform(as_table(x)), x.toarray()
    assert np.shares_memory(result.data, x.data) and np.shares_memory(result.indices, x.indices)
    assert preprocessor.transform(as_table(dense)) is dense


def test_duplicate_entries_are_summed_and_the_input_is_untouched():
    x = sp.csr_array(([1.0, 2.0, 1.0, NAN, 4.0], [1, 0, 1, 0, 1], [0, 3, 4, 5]), shape=(3, 2))
    dense = x.toarray()
    np.testing.assert_array_equal(features(fit(x), x), features(fit(dense), dense))
    assert x.indices.tolist() == [1, 0, 1, 0, 1]
    np.testing.assert_array_equal(x.toarray(), dense)


def test_sparse_input_is_never_dense():
    rows = 20_000
    wide = sp.random_array((rows, 5_000), density=1e-3, rng=np.random.default_rng(0))
    x = sp.hstack([wide, sp.csr_array(np.r_[NAN, np.arange(1, rows)][:, None])], format="csr")
    tracemalloc.start()
    result = fit(x).transform(as_table(x))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert isinstance(result, sp.csr_array) and result.nnz <= x.nnz + 2 and peak < 20e6


def test_categories_are_matched_by_name(frame):
    preprocessor = fit(frame[["colour", "pet"]])
    new = pd.DataFrame({"pet": ["dog", "ant", "cat"], "colour": ["red", "amber", None]})
    # pet is dog; blue, green, red, gap
    assert features(preprocessor, new).tolist() == [[1, 0, 0, 1, 0], [0] * 5, [0, 0, 0, 0, 1]]


def test_categories_of_held_out_rows_are_not_learned(frame):
    table = as_table(frame[["colour"]])
    preprocessor = fit(table.take(slice(0, 2)))
    assert features(preprocessor, table).tolist() == [[0, 1], [1, 0], [0, 0], [0, 0]]


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_numbers_match_categories_by_value(storage):
    columns = (Column("a", "category", ("1", "0")), Column("b", "category", ("0", "2.0", "5+")))
    preprocessor = fit(Table(storage([[0.0, 0], [1, 1], [1, 2]]), columns))
    assert features(preprocessor, storage([[0, 2], [1, 0]])).tolist() == [
        [1, 0, 1, 0],
        [0, 1, 0, 0],
    ]


def test_a_row_does_not_depend_on_the_other_rows(frame):
    frame["code"] = ["1", "x", "2", "y"]
    preprocessor, table = fit(frame), as_table(frame)
    expected = features(preprocessor, frame)
    for row in range(len(frame)):
        alone = pd.DataFrame([frame.iloc[row].to_dict()]).assign(extra=1).iloc[:, ::-1]
        np.testing.assert_allclose(features(preprocessor, alone), expected[[row]], atol=1e-6)
    for nothing in (table.take(slice(0, 0)), frame[:0]):
        assert features(preprocessor, nothing).shape == (0, preprocessor.num_outputs)


def test_a_column_that_was_empty_in_training_is_ignored():
    preprocessor = fit(pd.DataFrame({"a": [1, 3], "note": [None, None]}))
    new = pd.DataFrame({"a": [3], "note": ["left it at the door"]})
    assert features(preprocessor, new).tolist() == [[1, 0, 0]]


def test_many_categories_make_the_output_sparse():
    table = as_table([[float(i), f"user{i}"] for i in range(1000)])
    result = fit(table).transform(table)
    assert isinstance(result, sp.csr_array) and (result.shape, result.nnz) == ((1000, 1001), 2000)


def test_dates_give_a_trend_and_the_cycles_that_varied():
    days = pd.DataFrame({"day": pd.date_range("2020-01-01", periods=700)})
    found = features(fit(days, standardize=False), days)
    assert found.shape == (700, 5)  # no time of day
    np.testing.assert_allclose(found[:, 0], (np.arange(700) - 349.5) / np.arange(700).std(), 1e-5)
    np.testing.assert_allclose(found[:-7, [1, 3]], found[7:, [1, 3]], atol=1e-5)
    np.testing.assert_allclose(found[:-365, [2, 4]], found[365:, [2, 4]], atol=1e-2)
    np.testing.assert_allclose((found[:, 1:] ** 2).sum(1), 2, atol=1e-5)


@pytest.mark.parametrize("storage", [np.array, sp.csr_array])
def test_infinite_and_huge_values_are_refused_by_cell(storage):
    preprocessor = fit([[1.0, 0.0], [2.0, 1.0]])
    bad = storage([[NAN, 1.0], [1.0, -np.inf]])
    for action in (fit, lambda x: features(preprocessor, x)):
        with pytest.raises(InputError, match="row 1, column 'x1': -inf is infinite"):
            action(bad)
    with pytest.raises(InputError, match=r"row 0, column 'x0': 1e\+300 is too large"):
        features(preprocessor, storage([[1e300, 1.0]]))


def test_mismatched_columns_are_refused(frame):
    preprocessor = fit(frame)
    for x, message in [
        (frame.drop(columns="pet"), "missing from the input: 'pet'"),
        (np.zeros((1, 3)), "trained on 5 features, but the input has 3"),
        (frame.assign(size="big"), "row 0, column 'size': the model expects a number, not 'big'"),
        (frame.assign(pet=1), "expects a category such as 'cat', not '1'"),
        (frame.assign(when=7), "expects a date"),
    ]:
        with pytest.raises(InputError, match=message):
            features(preprocessor, x)
    with pytest.raises(InputError, match="0 rows"):
        fit(frame[:0])


def test_state_survives_json_and_safetensors(frame):
    preprocessor = fit(frame)
    settings, arrays = preprocessor.state()
    settings = json.loads(json.dumps(settings, allow_nan=False, sort_keys=True))
    arrays = safetensors.numpy.load(safetensors.numpy.save(arrays))
    loaded = Preprocessor.from_state(settings, arrays)
    assert loaded.columns == preprocessor.columns and loaded.describe() == preprocessor.describe()
    np.testing.assert_array_equal(features(loaded, frame), features(preprocessor, frame))
    for damaged in [
        ({}, arrays),
        (settings | {"expansions": []}, arrays),
        (settings, arrays | {"scale": np.ones(1)}),
        (settings, arrays | {"gaps": np.array([99])}),
    ]:
        with pytest.raises(InputError, match="damaged"):
            Preprocessor.from_state(*damaged)


def test_description(frame):
    description = fit(frame).describe()
    for line in ["standardised (1): size", "one-hot (1): colour (3 values)", "dates (1): when"]:
        assert line in description
    assert "TF-IDF (1): note" in description and "marked (3): size, colour, when" in description
    wide = fit(np.eye(2000)[:5]).describe()
    assert wide.splitlines()[1:] == ["  numbers, left alone (2,000): x0, x1, x2, ..., x1999"]
