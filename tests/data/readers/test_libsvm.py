import numpy as np
import pytest

from mlchain.data.files import Schema
from mlchain.data.table import Column
from mlchain.data.targets import binary
from mlchain.errors import InputError

pytestmark = pytest.mark.usefixtures("any_block_size")


def matrices(data):
    return data.features.values.toarray().tolist(), binary(data.targets).tolist()


def test_the_extreme_classification_header(read):
    assert matrices(read("a.txt", "2 3 2\n0,1 0:1\n 2:1\n")) == (
        [[1, 0, 0], [0, 0, 1]],
        [[1, 1], [0, 0]],
    )
    assert matrices(read("a.txt", "3 1 1\n0 0:1\n\n0\n")) == ([[1], [0], [0]], [[1], [0], [1]])


def test_a_test_file_keeps_the_training_index_base(read):
    like = read("a.svm", "0 0:1 2:3 # remark\n1 1:2\n").schema
    data = read("b.svm", "1,4 1:5 9:1\n", like=like)
    assert matrices(data) == ([[0, 5, 0]], [[0, 1, 1]])
    assert data.targets.names == ["0", "1", "4"]
    assert np.isnan(binary(read("b.svm", "1:5\n", like=like).targets)).all()


def test_one_based_features_and_labels(read):
    assert matrices(read("a.svm", "1 1:1\n2 2:3\n")) == ([[1, 0], [0, 3]], [[1, 0], [0, 1]])


def test_a_model_from_another_format_needs_a_settled_base(read):
    like = Schema(tuple(map(Column, "abc")), tuple(map(Column, "uv")))
    with pytest.raises(InputError, match=r"data\.index_base"):
        read("b.svm", "1 1:5\n", like=like)
    assert matrices(read("b.svm", "1 1:5\n", like=like, index_base=1)) == ([[5, 0, 0]], [[0, 1]])
    with pytest.raises(InputError, match="index 7"):
        read("b.svm", "1 0:1 7:5\n", like=like)


@pytest.mark.parametrize(
    "row", ["0 1:x", "0 1:", "0 :1", "0 1:2:3", "0 1:1 2", "-1 1:1", "0 1:1 1:2", "0 99999999999:1"]
)
def test_a_malformed_row_is_refused_with_its_line(read, row):
    with pytest.raises(InputError, match="line 2"):
        read("a.svm", f"0 1:1\n{row}\n1 2:1\n")


@pytest.mark.parametrize(
    ("header", "cause"), [("3 3 2", "3 rows"), ("2 1 2", "index 2"), ("2 3 1", "1 labels")]
)
def test_a_header_that_does_not_hold(read, header, cause):
    with pytest.raises(InputError, match=cause):
        read("a.txt", f"{header}\n0,1 0:1\n 2:1\n")
