import bz2
import gzip
import io
import lzma
import zipfile

import pytest

from mlchain.errors import InputError

CLEAN = """id,price,city,note,sport,news
007,1234.5,Zürich,"Great café, would go again",1,0
008,-0.25,Paris,"He said ""no"" twice",0,1
009,,Paris,Rain stops the play,1,?
"""
SEMICOLONS = """id;price;city;note;sport;news
007;1.234,5;Zürich;Great café, would go again;1;0
008;-0,25;Paris;"He said ""no"" twice";0;1
009;;Paris;Rain stops the play;1;?
"""
LABELS = ["sport", "news"]


def zipped(**files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(f"{name}.csv", text)
    return buffer.getvalue()


SAVED = {
    "clean.csv": CLEAN,
    "données, [1] (2).CSV": CLEAN,
    "semicolons.csv": SEMICOLONS,
    "hint.csv": "sep=;\n" + SEMICOLONS,
    "tabs.tsv": SEMICOLONS.replace(";", "\t"),
    "commas.tsv": CLEAN,
    "bom.csv": CLEAN.encode("utf-8-sig"),
    "windows.csv": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "unicode.txt": SEMICOLONS.replace(";", "\t").encode("utf-16"),
    "mac.csv": CLEAN.replace("\n", "\r"),
    "blank.csv": "\n" + CLEAN.replace("\n", "\n\n,,,,,\n  \n"),
    "title.csv": "Survey, 2024\n\n" + CLEAN,
    "padded title.csv": "Survey,,,,,\nsport,,,,,\n" + CLEAN,
    "spaces.csv": CLEAN.replace(",Paris,", " , Paris\u00a0, ").replace("id,", " id , "),
    "empty columns.csv": CLEAN.replace("\n", ",,\n"),
    "joined.csv": CLEAN.replace("009", CLEAN.split("\n")[0] + "\n009"),
    "money.csv": CLEAN.replace("1234.5", '"$1,234.50"').replace("009,", "009,n/a"),
    "a.csv.gz": gzip.compress(CLEAN.encode()),
    "a.csv.bz2": bz2.compress(CLEAN.encode()),
    "a.csv.xz": lzma.compress(CLEAN.encode()),
    "a.zip": zipped(inner=CLEAN),
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("labels", [LABELS, -2, None])
def test_as_people_save_them(read, cells, name, labels):
    like = None if labels else read("train.csv", CLEAN, LABELS).schema
    data = read(name, SAVED[name], labels, like=like)
    assert cells(data.features) == {
        "price": [1234.5, -0.25, None],
        "city": ["Zürich", "Paris", "Paris"],
        "note": ["Great café, would go again", 'He said "no" twice', "Rain stops the play"],
    }
    assert cells(data.targets) == {"sport": [1, 0, 1], "news": [0, 1, None]}
    assert data.ids["id"].tolist() == ["007", "008", "009"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ('x,t,y\n1,"a\nb",0\n\n2,c,1\noops,d,0\n', "line 6: 'oops' in column 'x'"),
        ("x,t,y\n1,a,0\n2,b,c,1\n3,d,0\n", "line 3: most rows have 3 cells"),
        ("x,t,y\n1,a,0\n3,d,0\n2,b", "line 4: most rows have 3 cells"),
        ('x,t,y\n1,"a,0\n2,b,1\n3,"c",0\n', "line 2: a cell begins with a quote"),
        ("x,y\n1,0\ninf,1\n", "line 3: 'inf'"),
        ("x,x,y\n1,2,0\n", "two columns called 'x'"),
        ("x;y\n1.234;0\n12;1\n", "line 2: '1.234'.*data.decimal"),
        ('x,y\n"1,234",0\n12,1\n', "line 2: '1,234'.*data.decimal"),
        ("d,y\n01/02/2024,0\n03/04/2024,1\n", "line 2: .*data.date_format"),
        ("d,y\n2024-02-28,0\n2024-02-31,1\n", "line 3: '2024-02-31'"),
        ("name,2019,y\nAda,3,cat\nBo,4,dog\n", "line 1: .*data.header"),
        ("t,x,y\na,1.5,u\nb,2,v\nTotal,3.5,\n", "line 4: .*total"),
        ("x,y\n", "no rows"),
        ("\n\n", "empty"),
    ],
)
def test_a_refusal_names_the_place_and_the_cause(read, text, cause):
    with pytest.raises(InputError, match=cause):
        read("a.csv", text, -1)


@pytest.mark.parametrize(
    ("text", "options", "values"),
    [
        ("x;y\n1.234;0\n12;1\n", {"decimal": "comma"}, [1234, 12]),
        ("x;y\n1.234;0\n12;1\n", {"decimal": "."}, [1.234, 12]),
        ("x;y\n1,234;0\n12;1\n", {}, [1.234, 12]),
        ("x,y\n02/01/1970,0\n", {"date_format": "%d/%m/%Y"}, [86400]),
        ("x,y\n02/01/1970,0\n13/01/1970,1\n", {}, [86400, 12 * 86400]),
        ("x,y\n1970-01-01T02:00:00+01:00,0\n", {}, [3600]),
        ("x,y\nNA,0\nDE,1\n", {}, [None, "DE"]),
        ("x,y\nNA,0\n01,1\n", {"category": "x"}, ["NA", "01"]),
        ("x,y\nYes,0\nyes,1\nNO,1\n", {}, ["yes", "yes", "NO"]),
        ("x,z,y\n12,1,0\n", {"text": ["x"], "ignore": "z"}, ["12"]),
        ("x  y\n 1 0\n", {"delimiter": "space"}, [1]),
        ("x,unused,y\n12,,0\n", {}, [12]),
        ("x,y\nЖизнь,0\n".encode("cp1251"), {"encoding": "cp1251"}, ["Жизнь"]),
    ],
)
def test_cells_and_the_settings_that_settle_them(read, cells, text, options, values):
    assert cells(read("a.csv", text, "y", **options).features) == {"x": values}


def test_a_file_without_a_header_keeps_its_first_row(read, cells):
    assert cells(read("a.csv", "1.5,0\n2.5,1\n", -1).features) == {"column1": [1.5, 2.5]}
    data = read("a.tsv", '"So" it goes\ta\nAnd "on\tb\nand on\ta\n', -1)
    assert cells(data.features) == {"column1": ['"So" it goes', 'And "on', "and on"]}
    plain = read("new.txt", "one, two\nthree, four\n", like=data.schema)
    assert cells(plain.features) == {"column1": ["one, two", "three, four"]}


def test_one_text_column_is_not_cut_at_its_commas(read, cells):
    like = read("a.csv", "text,y\nso it goes,0\n", "y").schema
    data = read("new.csv", 'text\none, two\n"three, four"\n', like=like)
    assert cells(data.features) == {"text": ["one, two", "three, four"]}


@pytest.mark.parametrize("rows", [3, 40])
@pytest.mark.parametrize("top", ["", "Survey\nExported today\n"])
def test_the_separator_of_tags_is_not_taken_for_the_delimiter(read, top, rows):
    data = read("a.csv", top + "size,tags\n" + "1.5,cat; dog\n" * rows, -1)
    assert (data.features.names, data.targets.names) == (["size"], ["cat", "dog"])


def test_ids_are_never_features(read):
    rows = "".join(f"{i},{i + 50},k{i},{i % 3},1\n" for i in range(30))
    data = read("a.csv", ",ID,code,x,y\n" + rows, "y")
    assert (list(data.ids), data.features.names) == (["column1", "ID", "code"], ["x"])
    assert read("a.csv", "id,key,y\n5,1,0\n", "y", id="key").features.names == ["id"]
    with pytest.raises(InputError, match="takes in the column 'id'"):
        read("a.csv", "id,y,x\n5,1,0\n", 2)


def test_ticks_without_zeros_are_refused(read):
    with pytest.raises(InputError, match="Write 0 for no"):
        read("a.csv", "x,a,b\n1,1,\n2,,1\n", -2)


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("a.csv.gz", gzip.compress(CLEAN.encode())[:-20], "Cannot read"),
        ("a.zip", zipped(a=CLEAN, b=CLEAN), "holds 2 files"),
        ("a.csv", zipped(a=CLEAN), "data.encoding"),
        ("a.pdf", CLEAN, "no known format"),
    ],
    ids=["cut", "two", "binary", "suffix"],
)
def test_unreadable_files(read, name, content, cause):
    with pytest.raises(InputError, match=cause):
        read(name, content, -2)


def test_a_file_over_the_limit_is_refused(read, monkeypatch):
    monkeypatch.setattr("mlchain.data.readers.content.MAX_BYTES", 1000)
    with pytest.raises(InputError, match="Split it"):
        read("a.csv.gz", gzip.compress(CLEAN.encode() * 100), -2)
