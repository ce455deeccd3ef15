import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import csr_array

from mlchain.data.files import read_dataset
from mlchain.errors import InputError

HEADER = """@relation 'r: -C -1'
@attribute a numeric
@attribute b {low,high}
@attribute c real
@attribute y {0,1}
@data
"""


def test_sparse_rows(read, cells):
    data = read("a.arff", HEADER + "{0 2.5,2 ?}\n{}\n{3 1, 1 high}\n1,high,2,1")
    assert isinstance(data.features.values, csr_array)
    assert cells(data.features) == {
        "a": [2.5, 0, 0, 1],
        "b": ["low", "low", "high", "high"],
        "c": [None, 0, 0, 2],
    }
    assert cells(data.targets) == {"y": ["0", "0", "1", "1"]}
    assert data.features.lines.tolist() == [7, 8, 9, 10]


@pytest.mark.parametrize(("count", "names"), [(2, ["a", "b"]), (-2, ["c", "y"])])
def test_label_count_in_the_relation(read, count, names):
    assert read("a.arff", HEADER.replace("-1", str(count)) + "1,low,2,0").targets.names == names


def test_nested_xml_wins_and_keeps_the_file_order(read, tmp_path):
    xml = tmp_path / "labels.xml"
    xml.write_text('<labels xmlns="urn:m"><label name="y"><label name="b"/></label></labels>')
    assert read("a.arff", HEADER + "1,low,2,0", xml).targets.names == ["b", "y"]


def test_quoted_names_are_unescaped_and_others_left_alone(read):
    names = [r"'it\'s a\\b'", r"TAG_\x", '"50% {of}"']
    text = "".join(f"@attribute {name} numeric\n" for name in names)
    data = read("a.arff", f"@relation r\n{text}@attribute y numeric\n@data\n1,2,3,0", -1)
    assert data.features.names == ["it's a\\b", r"TAG_\x", "50% {of}"]


def test_strings_dates_comments_tabs_bom_and_crlf(read, cells):
    text = """\ufeff% it's a comment
@RELATION r
@ATTRIBUTE\ts\tSTRING % remark
@attribute iso date
@attribute day date "dd/MM/yyyy HH:mm"
@attribute k{'a, b', O'Neil, '?'}
@attribute y integer
@DATA
% don't
'50% {x}, \\'y\\'\\n'\t1970-01-02T00:00:01\t"03/01/1970 00:01"\t'a, b'\t1 % it's fine

?, ?, ?, O'Neil, 0
'',?,?,'?',?
"""
    data = read("a.arff", text.replace("\n", "\r\n"), "y")
    assert cells(data.features) == {
        "s": ["50% {x}, 'y'\n", "", ""],
        "iso": [86401, None, None],
        "day": [2 * 86400 + 60, None, None],
        "k": ["a, b", "O'Neil", "?"],
    }
    assert data.features.lines.tolist() == [10, 12, 13]


def test_row_weights_are_kept(read):
    data = read("a.arff", HEADER + "1,low,2,0,{0.5}\n{0 1}, {3}\n{}\n{},{2}")
    assert data.weights.tolist() == [0.5, 3, 1, 2]
    assert data.take(np.array([1])).weights.tolist() == [3]
    assert read("a.arff", HEADER + "1,low,2,0").weights is None


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ("1,low,2", "3 values"),
        ("1,low,,0", "3 values"),
        ("1,low,x,0", "'x' in column 'c'"),
        ("1,low,inf,0", "'inf' in column 'c'"),
        ("1,mid,2,0", "'mid' is not among"),
        ("1,0,2,0", "'0' is not among"),
        ("1,'low,2,0", "quote"),
        ("{0 1", "braces"),
        ("}0 1{", ""),
        ("{0 1,2}", "no value"),
        ("{4 1}", "index"),
        ("{-1 1}", "index"),
        ("{? 1}", "index"),
        ("{0.5 1}", "index"),
        ("{0 1,0 2}", "twice"),
        ("{0 1} 2 1", "weight"),
        ("1,low,2,0,{-1}", "weight"),
    ],
)
def test_a_malformed_row_is_refused_with_its_line(read, row, cause):
    with pytest.raises(InputError, match=f"line 9: .*{cause}"):
        read("a.arff", HEADER + f"1,low,2,0\n\n{row}\n1,low,2,0")


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("c real", "c relational", "line 4"),
        ("@attribute c", "attribute c", "line 4"),
        ("c real", "a real", "two columns called 'a'"),
        ("@data", "", "no @data"),
        (": -C -1", "", "data.labels"),
    ],
)
def test_a_malformed_header_is_refused(read, old, new, cause):
    with pytest.raises(InputError, match=cause):
        read("a.arff", HEADER.replace(old, new) + "1,low,2,0")


@given(
    rows=st.lists(
        st.tuples(
            st.floats(allow_nan=False, allow_infinity=False),
            st.text("ab ,{}%?'\"\\\n\té"),
            st.booleans(),
        ),
        min_size=1,
    )
)
def test_any_values_come_back(tmp_path_factory, cells, rows):
    lines = ["@attribute x real", "@attribute s string", "@attribute y real", "@data"]
    for number, string, is_sparse in rows:
        escaped = string.replace("\\", "\\\\").replace("'", "\\'").replace("\n", "\\n")
        lines.append(f"{{0 {number},1 '{escaped}'}}" if is_sparse else f"{number},'{escaped}',0")
    path = tmp_path_factory.mktemp("arff") / "a.arff"
    path.write_text("\n".join(lines), encoding="utf-8")
    numbers, strings, _ = map(list, zip(*rows, strict=True))
    assert cells(read_dataset(path, -1).features) == {"x": numbers, "s": strings}


def test_a_long_file_keeps_its_rows_and_lines(read, any_block_size):
    rows = "".join(f"{i},low,0,1\n" if i < 90 else f"{{0 {i}}},{{2}}\n" for i in range(200))
    data = read("a.arff", HEADER + rows)
    assert data.features.values.toarray()[:, 0].tolist() == list(range(200))
    assert data.weights.tolist() == [1] * 90 + [2] * 110
    with pytest.raises(InputError, match="line 207"):
        read("a.arff", HEADER + rows + "1,2")
