import json

import pytest
from scipy.sparse import csr_array

from mlchain.data.files import Schema
from mlchain.data.table import Column
from mlchain.data.targets import binary
from mlchain.errors import InputError

TRAIN = "id,x,size,day,a,b\n1,0.5,S,13/01/1970,1,0\n2,1.5,2,14/01/1970,0,1\n3,2,M,,0,1\n"
NEW = {"x": [7], "size": ["2"], "day": [86400]}


@pytest.fixture
def like(read):
    schema = read("train.csv", TRAIN, ["a", "b"]).schema
    restored = Schema.from_json(json.loads(json.dumps(schema.to_json())))
    assert restored == schema
    return restored


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ("b,day,extra,size,x,a\n1,02/01/1970,oops,2,7,0\n", [0, 1]),
        ("X ;Size;day\n7,0;2.0;02/01/1970\n", [None, None]),
        ("x,size,day,a,b\n7,2,1970-01-02,?,?\n", [None, None]),
        ("x,size,day,b\n7,2,1970-01-02,yes\n", [None, 1]),
        ("9,7,2,02/01/1970,0,1\n", [0, 1]),
        ("9,7,2,02/01/1970\n", [None, None]),
        ("7,2,02/01/1970\n", [None, None]),
    ],
)
def test_features_come_back_as_in_training(read, cells, like, text, labels):
    data = read("new.csv", text, like=like)
    assert list(cells(data.features).items()) == list(NEW.items())
    assert cells(data.targets) == {"a": labels[:1], "b": labels[1:]}


def test_another_format_is_converted_and_stays_sparse(read, cells, like):
    header = "@attribute size real\n@attribute x {3,7}\n@attribute day string\n@data\n"
    data = read("new.arff", header + "{0 2,1 7,2 1970-01-02}", like=like)
    assert cells(data.features) == NEW
    assert isinstance(data.features.values, csr_array)


def test_a_file_with_no_rows(read, like):
    data = read("new.csv", "x,size,day\n", like=like)
    assert (data.features.values.shape, binary(data.targets).shape) == ((0, 3), (0, 2))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,sizes,day\n1,S,\n", "no column 'size'.*'sizes'"),
        ("1,2\n3,4\n", "has 2 columns.*3 features"),
        ("x,size,day\noops,S,\n", "line 2: 'oops' in column 'x'"),
        ("x,size,day\n1,S,45306\n", "line 2: '45306' in column 'day'"),
    ],
)
def test_a_file_that_does_not_fit(read, like, text, cause):
    with pytest.raises(InputError, match=cause):
        read("new.csv", text, like=like)


def test_a_model_from_arrays_matches_by_position(read, cells):
    like = Schema((Column("x0"), Column("x1")), (Column("y0"),), named=False)
    for text in ("3,4\n", "height,width\n3,4\n", "x1,x0\n4,3\n"):
        assert cells(read("new.csv", text, like=like).features) == {"x0": [3], "x1": [4]}


def test_a_damaged_schema():
    with pytest.raises(InputError, match="damaged"):
        Schema.from_json({"features": [{"name": "x"}], "targets": []})
