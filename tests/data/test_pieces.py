"""A file read in pieces is the file read whole, wherever the cells that decide it stand."""

import gzip
import io
import json
import zipfile

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pyarrow import parquet

from mlchain.data.files import read_dataset
from mlchain.data.pieces import Pieces
from mlchain.data.readers.delimited import row_pattern
from mlchain.data.readers.parts import Cutter
from mlchain.data.table import to_dense
from mlchain.errors import InputError

TRAINING = """id,size,day,note,tags
a,1.5,15/01/2024,so it goes on,cat; dog
b,2.5,16/01/2024,and on it goes,cat
"""
SVM = "0,1 1:0.5 3:1\n1 2:2\n"
ARFF = "@relation r\n" + "% comment\n" * 9 + "@attribute size numeric\n@attribute day date\n"
ARFF += "@attribute note string\n@attribute tags string\n@data\n"


@pytest.fixture(autouse=True)
def small_pieces(monkeypatch):
    monkeypatch.setattr("mlchain.data.pieces.MOST_ROWS", 7)
    monkeypatch.setattr("mlchain.data.readers.parts.TOP_ROWS", 3)
    monkeypatch.setattr("mlchain.data.readers.content.BLOCK", 33)


@pytest.fixture
def write(tmp_path):
    def written(name, content):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return written


@pytest.fixture
def like(write):
    def schema(name):
        if name.endswith(".svm"):
            return read_dataset(write("training.svm", SVM)).schema
        return read_dataset(write("training.csv", TRAINING), "tags").schema

    return schema


def table(usual, late=None, header="id,size,day,note,tags\n"):
    """Forty rows, of which the 31st differs."""
    rows = [usual] * 30 + [late or usual] + [usual] * 9
    return header + "".join(f"{row.replace('#', str(i))}\n" for i, row in enumerate(rows))


def record(**cells):
    return json.dumps({"size": 1, "day": "2024-01-02", "note": "a b"} | cells)


def as_parquet(**columns):
    usual = {"size": np.arange(40), "day": ["2024-01-02"] * 40, "note": ["a b"] * 40}
    parquet.write_table(pa.table(usual | columns), content := io.BytesIO(), row_group_size=11)
    return content.getvalue()


def zipped(text):
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("inner.csv", text)
    return content.getvalue()


PLAIN = table("r#,#,2024-01-02,a b,cat", 'r#,#,2024-01-02,"café,\n""so""\n😊",dog; eel')
TABS = "id\tsize\tday\tnote\ttags\n"
FILES = {
    "plain.csv": PLAIN,
    "no last line feed.csv": PLAIN.rstrip(),
    "title and blanks.csv": "Survey\n\n" + PLAIN.replace("r9,", "\n" * 30 + "r9,"),
    "joined.csv": PLAIN + PLAIN,
    "windows.csv": PLAIN.replace("😊", "").replace("\n", "\r\n").encode("cp1252"),
    "mac.csv": PLAIN.replace("\n", "\r").encode("utf-8-sig"),
    "unicode.csv": PLAIN.encode("utf-16"),
    "a.csv.gz": gzip.compress(PLAIN.encode()),
    "a.zip": zipped(PLAIN),
    "every cell quoted.csv": table('"r#","#","2024-01-02","a\nb","cat"'),
    "late decimal.csv": table("#;1.234;2024-01-02;a;cat", "#;1,5;;;", "id;size;day;note;tags\n"),
    "late month first.csv": table("#,1,01/02/2024,a,cat", "#,1,01/22/2024,a,cat"),
    "late separator.csv": table('#,1,,a,"cat, dog"', "#,1,,a,cat; dog"),
    "late tags.csv": table("#,1,,a,", "#,1,,a,dog"),
    "late plain tags.csv": table("#,1,,a,[cat]", "#,1,,a,dog"),
    "late plain quote.tsv": table('#\t1\t\t"a"\tcat', '#\t1\t\t"a" b\tcat', TABS),
    "no header.csv": table("#,1,2024-01-02,a,", "#,2,2024-01-02,a,cat", ""),
    "index.csv": table("#,1,,a", header=",size,day,note\n"),
    "late key.jsonl": table(record(), record(id="007", tags=["dog"]), ""),
    "late string.jsonl": table(record(id=5), record(size="2,5", id="x"), ""),
    "late tags.parquet": as_parquet(tags=[""] * 30 + ["dog"] + [""] * 9),
    "late month first.parquet": as_parquet(day=["01/02/2024"] * 39 + ["01/22/2024"]),
    "late tags.arff": table("#,2024-01-02,'a b',''", "#,?,'',dog", ARFF),
    "late labels.svm": table(" 1:#", "1 3:1", ""),
    "counted.svm": table("0 1:#", header="40 3 2\n"),
    "empty rows.svm": table("", "0 1:2", "40 3 2\n") + "\n",
}


def rows_of(dataset):
    features, targets = dataset.features, dataset.targets
    labels = [
        {name: str(value) for name, value in zip(targets.names[:2], row, strict=False)}
        | {name: "1.0" for name, value in zip(targets.names, row, strict=True) if value == 1}
        for row in to_dense(targets.values)
    ]
    ids = [[f"{name}={cell}" for cell in cells] for name, cells in dataset.ids.items()]
    columns = [map(str, to_dense(features.values).tolist()), *features.texts.values(), *ids]
    return list(zip(features.lines, labels, *columns, strict=True))


@pytest.mark.parametrize("name", FILES)
def test_pieces_hold_the_rows_of_the_whole(write, like, name):
    path, schema = write(name, FILES[name]), like(name)
    pieces = [read() for read in Pieces(path, schema)]
    assert len(pieces) >= 4
    whole = rows_of(read_dataset(path, like=schema))
    assert [row for piece in pieces for row in rows_of(piece)] == whole


BAD = {
    "word.csv": (PLAIN.replace("r36,36", "r36,oops"), "line 40: 'oops'"),
    "infinite.csv": (PLAIN.replace("r36,36", "r36,1e999"), "line 40: '1e999'"),
    "ragged.csv": (PLAIN.replace("r36,", "r36,,"), "line 40: most rows have 5"),
    "quote.csv": (PLAIN.replace("r36,", '"r36,'), "line 40: a cell begins with a quote"),
    "decimal.csv": (table("#,1,,a,", '#,"1,234",,a,'), "line 32: .*data.decimal"),
    "cut.csv.gz": (gzip.compress(PLAIN.encode())[:-9], "Cannot read"),
    "broken.jsonl": (table(record(), "{", ""), "line 3[12]: not valid JSON"),
    "word.arff": (table("#,?,a,b", "oops,?,a,b", ARFF), "line 46: 'oops'"),
    "word.svm": (table("0 1:#", "0 1:oops", ""), "line 31: 'oops'"),
    "short.svm": (table("0 1:#", header="41 3 2\n"), "declares 41 rows, but 40"),
    "infinite.parquet": (as_parquet(size=[1.0] * 33 + [np.inf] * 7), "row 33: 'inf'"),
}


@pytest.mark.parametrize("name", BAD)
def test_an_error_names_its_true_place(write, like, name):
    (content, cause), schema = BAD[name], like(name)
    with pytest.raises(InputError, match=cause) as whole:
        read_dataset(write(name, content), like=schema)
    with pytest.raises(InputError) as in_pieces:
        [read() for read in Pieces(write(name, content), schema)]
    assert str(in_pieces.value) == str(whole.value)


def test_an_array_file_comes_in_pieces(tmp_path, like):
    x = np.arange(120.0).reshape(40, 3)
    np.save(tmp_path / "x.npy", x)
    pieces = [read().features.values for read in Pieces(tmp_path / "x.npy", like(".svm"))]
    assert len(pieces) == 6
    assert (np.concatenate(pieces) == x).all()


def test_shards_come_in_the_order_of_their_numbers(tmp_path, write, like):
    (tmp_path / "shards").mkdir()
    for number in (10, 2, 1):
        write(f"shards/part-{number}.parquet", as_parquet(size=[number] * 40))
    write("shards/_SUCCESS", "")
    schema, expected = like(""), [1] * 40 + [2] * 40 + [10] * 40
    pieces = [read().features.values for read in Pieces(tmp_path / "shards", schema)]
    assert np.concatenate(pieces)[:, 0].tolist() == expected
    assert read_dataset(tmp_path / "shards", like=schema).features.values[:, 0].tolist() == expected


def test_no_shard_is_skipped_in_silence(tmp_path, write, like):
    folder, schema = tmp_path / "shards", like("")
    for name in ("shards", "elsewhere"):
        (tmp_path / name).mkdir()
    for size, name in enumerate(["shards/000_0", "shards/a.parquet", "elsewhere/b.parquet"]):
        write(name, as_parquet(size=[size] * 40))
    write("shards/README", "Some rows.")
    (folder / "linked").symlink_to(tmp_path / "elsewhere")
    (folder / "loop").symlink_to(folder)
    pieces = [read().features.values for read in Pieces(folder, schema)]
    assert np.concatenate(pieces)[:, 0].tolist() == [0] * 40 + [1] * 40 + [2] * 40

    for name, pack, advice in ("c.parquet.gz", gzip.compress, "unpack"), ("c.bak", bytes, "rename"):
        write(f"shards/{name}", pack(as_parquet()))
        with pytest.raises(InputError, match=f"{name} looks like a shard. To read it, {advice}"):
            Pieces(folder, schema)
        (folder / name).unlink()


@given(st.lists(st.text('a,"\n ', max_size=6), min_size=1, max_size=12), st.integers(1, 20))
def test_a_cut_never_falls_inside_a_quoted_cell(cells, size):
    rows = ['1,"' + cell.replace('"', '""') + '"\n' for cell in cells]
    cutter = Cutter(io.StringIO("".join(rows)), row_pattern(","))
    assert list(iter(lambda: cutter.cut(1, size), "")) == rows
