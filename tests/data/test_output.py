import csv
import json

import numpy as np
import pytest
from pyarrow import parquet

from mlchain.data.files import read_dataset
from mlchain.data.output import write_predictions
from mlchain.data.targets import binary
from mlchain.errors import InputError

LABELS = {"=a": np.array([1, 0, 0]), "b": np.array([True, False, True])}
IDS = {"id": np.array(["-7", '@"x",\n\\', "-1+2"], object)}


def rows(path):
    if path.suffix == ".parquet":
        return parquet.read_table(path).to_pylist()
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file) if path.suffix == ".csv" else map(json.loads, file))


def test_csv_keeps_text_as_text_and_numbers_as_numbers(tmp_path):
    columns = LABELS | {"c": np.float32([-0.1, np.nan, 2]), "d": np.array(["+x", "é", "z"])}
    write_predictions(tmp_path / "p.csv", columns, IDS)
    assert rows(tmp_path / "p.csv") == [
        ["id", "'=a", "b", "c", "d"],
        ["-7", "1", "1", "-0.1", "'+x"],
        ['\'@"x",\n\\', "0", "0", "", "é"],
        ["'-1+2", "0", "1", "2", "z"],
    ]


def test_a_row_without_tags_is_still_a_row(tmp_path):
    write_predictions(tmp_path / "p.csv", LABELS, tags="tags")
    assert rows(tmp_path / "p.csv") == [["tags"], ["'=a; b"], [""], ["b"]]


@pytest.mark.parametrize("suffix", [".jsonl", ".parquet"])
def test_records_hold_lists_of_tags(tmp_path, suffix):
    path, chances = tmp_path / f"p{suffix}", {"b": np.array([0.75, np.nan, 1e-9])}
    write_predictions(path, LABELS, IDS, tags="tags", probabilities=chances)
    expected = zip(IDS["id"], [["=a", "b"], [], ["b"]], [0.75, None, 1e-9], strict=True)
    assert rows(path) == [{"id": i, "tags": tags, "p(b)": p} for i, tags, p in expected]


@pytest.mark.parametrize("suffix", [".csv", ".tsv", ".jsonl", ".parquet"])
@pytest.mark.parametrize("tags", [None, "tags"])
def test_output_reads_back_in_order(tmp_path, monkeypatch, suffix, tags):
    monkeypatch.setattr("mlchain.data.output._CELLS_AT_ONCE", 1)
    labels = np.random.default_rng(0).integers(2, size=(3000, 2))
    path, columns = tmp_path / f"p{suffix}", dict(zip(LABELS, labels.T, strict=True))
    write_predictions(path, columns, {"row": np.arange(3000)}, tags=tags)
    data = read_dataset(path, tags or list(LABELS))
    assert data.targets.names == list(LABELS)
    np.testing.assert_array_equal(binary(data.targets), labels)


@pytest.mark.parametrize("tags", [None, "tags"])
def test_no_rows(tmp_path, tags):
    write_predictions(tmp_path / "p.csv", {"a": np.zeros(0, int)}, {"id": IDS["id"][:0]}, tags=tags)
    assert rows(tmp_path / "p.csv") == [["id", tags or "a"]]


def test_a_refusal_leaves_the_old_file(tmp_path):
    path = tmp_path / "p.csv"
    path.write_text("old")
    with pytest.raises(InputError, match="two columns called 'b'"):
        write_predictions(path, LABELS, {"b": IDS["id"]})
    with pytest.raises(InputError, match=r"ends in \.csv"):
        write_predictions(tmp_path / "p.xlsx", LABELS)
    with pytest.raises(InputError, match="Cannot write"):
        write_predictions(path / "p.csv", LABELS)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
