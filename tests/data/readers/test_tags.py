import pytest

from mlchain.errors import InputError


def sheet(*tags):
    return "x\ttags\n" + "".join(f"{i}.5\t{cell}\n" for i, cell in enumerate(tags))


@pytest.mark.parametrize(
    "both", ["sport; tennis", "tennis,sport,sport", "sport|tennis|", " sport ;; tennis"]
)
def test_a_column_of_tags(read, cells, both):
    data = read("a.tsv", sheet(both, "sport", "", "?"), "tags")
    assert cells(data.targets) == {"sport": [1, 1, 0, None], "tennis": [1, 0, 0, None]}


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (("['a, b', 'c']", "[]"), {"a, b": [1, 0], "c": [1, 0]}),
        (("<u:a> <u:b>", "<u:b>"), {"<u:a>": [1, 0], "<u:b>": [1, 1]}),
        (("a, b; c", "deep sea"), {"a, b": [1, 0], "c": [1, 0], "deep sea": [0, 1]}),
        (("10,2", "2"), {"2": [1, 1], "10": [1, 0]}),
        (("[0, 1, 1]", "[0, 0, 1]"), {"0": [0, 0], "1": [1, 0], "2": [1, 1]}),
        (("1", "0"), {"tags": [1, 0]}),
        (("yes", "no"), {"tags": ["yes", "no"]}),
        (("2.5", "3"), {"tags": [2.5, 3]}),
    ],
)
def test_other_spellings(read, cells, tags, expected):
    assert cells(read("a.tsv", sheet(*tags), "tags").targets) == expected


def test_ids_with_a_names_file(read, cells, tmp_path):
    names = tmp_path / "names.txt"
    names.write_text("joy\nfear\nanger\n")
    data = read("a.tsv", sheet("0,2", "2"), "tags", label_names=names)
    assert cells(data.targets) == {"joy": [1, 0], "fear": [0, 0], "anger": [1, 1]}
    names.unlink()
    assert cells(read("b.tsv", sheet("1"), like=data.schema).targets)["fear"] == [1]
    with pytest.raises(InputError, match="line 3: the label '3'"):
        read("b.tsv", sheet("1", "3"), like=data.schema)


def test_unseen_tags_come_after_the_training_ones(read, cells):
    like = read("a.tsv", sheet("m; x, y"), "tags").schema
    data = read("b.tsv", sheet("a; m", "x, y"), like=like)
    assert list(cells(data.targets).items()) == [("m", [1, 0]), ("x, y", [0, 1]), ("a", [1, 0])]
    assert cells(read("b.tsv", sheet("x, y"), like=like).targets) == {"m": [0], "x, y": [1]}
    assert cells(read("b.tsv", sheet(""), like=like).targets) == {"m": [None], "x, y": [None]}


@pytest.mark.parametrize("text", [sheet("c java", "c", "java"), "x\ttags\n1\t1,5\n2\t3\n"])
def test_an_open_separator_is_refused(read, text):
    with pytest.raises(InputError, match=r"data\.tag_separator"):
        read("a.tsv", text, "tags")


def test_a_given_separator(read):
    data = read("a.tsv", sheet("c java", "c"), "tags", tag_separator="space")
    assert data.targets.names == ["c", "java"]
