import numpy as np
import pytest
from numpy import nan
from numpy.testing import assert_array_equal
from scipy.sparse import csr_array

from mlchain.data.table import Column, Table
from mlchain.data.targets import binary, classes, real
from mlchain.errors import InputError


def table(values, *categories, form=np.array):
    column = Column("y", "category" if categories else "number", categories)
    values = form(np.array(values, float)[:, None])
    return Table(values, (column,), source="a.csv", lines=np.arange(values.shape[0]) + 2)


@pytest.mark.parametrize("form", [np.array, csr_array])
@pytest.mark.parametrize("names", [("1", "0"), ("TRUE", "false"), ("Yes", "no", "unused")])
def test_binary_goes_by_name_not_by_order(names, form):
    labels = binary(table([0, 1, nan], *names, form=form))
    assert labels.dtype == np.float32
    assert_array_equal(labels[:, 0], [1, 0, nan])


@pytest.mark.parametrize(
    ("bad", "value"),
    [
        (table([0, 1, 2]), "2"),
        (table([1, 0, -1]), "-1"),
        (table([0, 0, 1], "no", "maybe"), "maybe"),
    ],
)
def test_binary_names_the_column_the_value_and_the_line(bad, value):
    with pytest.raises(InputError, match=f"a.csv, line 4: '{value}' in column 'y'"):
        binary(bad)


def test_real_reads_categories_as_their_numbers():
    source = table([0, 1, nan], "10", "2.5")
    assert_array_equal(real(source)[:, 0], [10, 2.5, nan])
    assert source.values[0, 0] == 0
    with pytest.raises(InputError, match="line 2: 'low'"):
        real(table([0], "low"))


def test_classes_keep_their_training_codes():
    codes, names = classes(table([7, 3, nan]))
    assert names == (("3", "7"),)
    assert_array_equal(codes[:, 0], [1, 0, nan])
    codes, names = classes(table([0, 1, 3], "9", "7", "unused", "3"), like=names)
    assert names == (("3", "7", "9"),)
    assert_array_equal(codes[:, 0], [2, 1, 0])
