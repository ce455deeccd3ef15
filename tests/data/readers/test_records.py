import datetime
import json

import pyarrow as pa
import pytest
from pyarrow import parquet

from mlchain.data.files import read_dataset
from mlchain.errors import InputError

RECORDS = [
    {"id": 2**60 + 1, "at": {"x": 1.5}, "v": [0.5, 1.0], "ok": True, "tags": ["b", "a"]},
    {"id": 2, "at": {"x": None}, "v": [2.0, 3.0], "ok": False, "tags": []},
    {"id": 3, "at": None, "v": None, "ok": None, "tags": None},
]


@pytest.mark.parametrize("suffix", [".jsonl", ".json", ".parquet"])
def test_records(tmp_path, cells, suffix):
    path = tmp_path / f"a [1]{suffix}"
    if suffix == ".parquet":
        parquet.write_table(pa.Table.from_pylist(RECORDS), path)
    else:
        lines = "\n\n".join(map(json.dumps, RECORDS))
        path.write_text(lines if suffix == ".jsonl" else json.dumps(RECORDS, indent=1))
    data = read_dataset(path, "tags")
    assert cells(data.features) == {
        "at.x": [1.5, None, None],
        "v[0]": [0.5, 2, None],
        "v[1]": [1, 3, None],
        "ok": [1, 0, None],
    }
    assert cells(data.targets) == {"a": [1, 0, None], "b": [1, 0, None]}
    assert data.ids["id"].tolist() == [str(2**60 + 1), "2", "3"]
    assert read_dataset(path, "v").targets.names == ["v[0]", "v[1]"]


def test_parquet_is_typed_as_the_training_csv(read, tmp_path, cells):
    like = read("a.csv", "day,ok,k,y\n1970-01-05,true,a,1\n,false,b,0\n", "y").schema
    columns = {
        "k": pa.array(["b"]).dictionary_encode(),
        "ok": [True],
        "day": [datetime.date(1970, 1, 2)],
        "picture": [b"\xff"],
    }
    parquet.write_table(pa.table(columns), tmp_path / "b.parquet")
    data = read_dataset(tmp_path / "b.parquet", like=like)
    assert cells(data.features) == {"day": [86400], "ok": ["true"], "k": ["b"]}
    with pytest.raises(InputError, match=r"'picture'.*data\.ignore"):
        read_dataset(tmp_path / "b.parquet", "ok")


@pytest.mark.parametrize(
    ("last", "cause"),
    [
        ('{"x": "oops", "y": 0}', "line 4: 'oops' in column 'x'"),
        ('{"x": ', "line 4"),
        ("7", "record"),
    ],
)
def test_bad_json_lines(read, last, cause):
    with pytest.raises(InputError, match=cause):
        read("a.jsonl", f'{{"x": 1, "y": 0}}\n\n{{"x": 2, "y": 1}}\n{last}\n', "y")


def test_damaged_parquet(read):
    with pytest.raises(InputError, match="Parquet"):
        read("a.parquet", "x,y\n1,0\n", "y")
