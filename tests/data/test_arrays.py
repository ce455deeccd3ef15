import subprocess
import sys
from datetime import date

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import torch

from mlchain.data.arrays import as_table, is_free_text
from mlchain.errors import InputError

X = np.array([[1.0, 0.0, 2.0], [0.0, 0.0, 3.0]])
NAN = np.nan


@pytest.mark.parametrize(
    "x",
    [
        X.tolist(),
        X.astype(np.uint8),
        X.astype(object),
        X.astype(str),
        X.astype(">f8"),
        sp.csr_matrix(X).todense(),
        torch.tensor(X, requires_grad=True),
        torch.tensor(X, dtype=torch.bfloat16),
        pd.DataFrame(X),
    ],
)
def test_dense_inputs(x):
    table = as_table(x)
    assert type(table.values) is np.ndarray and table.values.dtype in (np.float32, np.float64)
    assert table.values.tolist() == X.tolist()
    assert not table.named and {column.kind for column in table.columns} == {"number"}


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize(
    "convert",
    [
        sp.csr_matrix,
        sp.csc_array,
        sp.coo_matrix,
        sp.lil_matrix,
        sp.dok_array,
        lambda x: sp.csr_array(x.astype(int)),
        lambda x: torch.tensor(x).to_sparse(),
        lambda x: torch.tensor(x).to_sparse_csr(),
        lambda x: torch.tensor(x).to_sparse_csc(),
        lambda x: pd.DataFrame(x).astype(pd.SparseDtype(float, 0)),
    ],
)
def test_sparse_inputs_stay_sparse(convert):
    values = as_table(convert(X)).values
    assert isinstance(values, sp.csr_array) and values.dtype == np.float64
    assert values.toarray().tolist() == X.tolist()


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_nothing_is_copied_or_rebuilt(dtype):
    dense, sparse = X.astype(dtype), sp.csr_matrix(X.astype(dtype))
    table = as_table(dense)
    assert table.values is dense and as_table(table) is table
    assert np.shares_memory(as_table(sparse).values.data, sparse.data)
    assert np.shares_memory(as_table(sparse).values.indices, sparse.indices)
    assert as_table(sparse).columns is table.columns


def test_frame_of_every_kind():
    moments = pd.to_datetime(["1970-01-02", None, "1970-01-01"])
    frame = pd.DataFrame(
        {
            "int": pd.array([1, None, 2**40 + 1], dtype="Int64"),
            "bool": pd.array([True, None, False], dtype="boolean"),
            "digits": ["1.5", None, " 2"],
            "wait": pd.to_timedelta(["1min", None, "1s"]),
            "category": pd.Categorical(["b", None, "a "], categories=["b", "a ", "a"]),
            "string": pd.array(["dog", None, " cat"], dtype="string"),
            "postcode": ["02134", NAN, "10001"],
            "date": moments,
            "zoned": moments.tz_localize("Etc/GMT-1"),
            "objects": [date(1970, 1, 2), None, date(1970, 1, 1)],
            "iso": ["1970-01-02T01:00+01:00", "", "1970-01-01"],
            "text": ["it rained all day", None, "then the sun came out"],
        }
    )
    table = as_table(frame)
    assert table.named and table.names == list(frame.columns)
    kinds = ["number"] * 4 + ["category"] * 3 + ["date"] * 4 + ["text"]
    assert [column.kind for column in table.columns] == kinds
    assert [c.categories for c in table.columns[4:6]] == [("a", "b"), ("cat", "dog")]
    expected = [
        [1, 1, 1.5, 60, 1, 1, 0, 86400, 82800, 86400, 86400, 0],
        [NAN] * 11 + [0],
        [2**40 + 1, 0, 2, 1, 0, 0, 1, 0, -3600, 0, 0, 0],
    ]
    np.testing.assert_array_equal(table.values, expected)
    assert table.texts["text"].tolist() == ["it rained all day", "", "then the sun came out"]


def test_mixed_lists_masks_and_flat_strings():
    table = as_table([[1, "a"], [None, NAN], [2.5, "b"]])
    np.testing.assert_array_equal(table.values, [[1, 0], [NAN, NAN], [2.5, 1]])
    np.testing.assert_array_equal(as_table(np.ma.masked_equal([[1, 9]], 9)).values, [[1, NAN]])
    assert as_table(["what a fine day", "not so fine today"]).columns[0].kind == "text"


@pytest.mark.parametrize(
    ("x", "message"),
    [
        ([1.0, 2.0], "Reshape your data"),
        (np.zeros((2, 2, 2)), r"shape \(2, 2, 2\)"),
        ([[1, 2], [3]], "same number of cells"),
        ([["a", "b"], ["c"]], "same number of cells"),
        (X * 1j, "Complex"),
        (pd.DataFrame({"a": [[1], [2]]}), "'a' holds a list"),
        (pd.DataFrame(X, columns=["a", "b", "a"]), "more than one column named 'a'"),
        (pd.DataFrame({"price": [1.5, 2.5, "free"]}), "'price' holds numbers.*row 2 has 'free'"),
        (pd.DataFrame({"on": ["2020-01-01", "2020-02-31", "2020-03-01"]}), "row 1 has '2020-02-31"),
    ],
)
def test_bad_input(x, message):
    with pytest.raises(InputError, match=message):
        as_table(x)


@pytest.mark.parametrize(
    ("strings", "text"),
    [
        (["red", "green", ""] * 50, False),
        (["New York", "Los Angeles", "Rio de Janeiro"] * 50, False),
        (["北京", "上海", "广州"] * 50, False),
        ([f"user{i}" for i in range(100)], False),
        ([], False),
        ([f"blue shirt{i}" for i in range(100)], True),
        (["the parcel never came", "great value for money"] * 50, True),
        (["今天天气很好我们去公园", "这部电影真是太无聊了"], True),
    ],
)
def test_text_or_categories(strings, text):
    assert is_free_text(strings) == text


def test_pandas_is_not_imported():
    code = "import sys, mlchain.data.arrays as a; a.as_table([[1, 'a']]); print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "mlchain.data.arrays" in modules and "pandas" not in modules
