import datetime

import pytest

from mlchain.data.files import read_dataset
from mlchain.errors import InputError

pytest.importorskip("python_calamine")
openpyxl = pytest.importorskip("openpyxl")

ROWS = [
    ["Survey"],
    [],
    ["id", "x", "day", "a", "b"],
    [12345678901, 1.234, datetime.date(1970, 1, 2), True, "yes"],
    [2, None, datetime.datetime(1970, 1, 1, 1), False, "No"],
]


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_the_sheet_with_the_labels_is_read(tmp_path, cells):
    data = read_dataset(workbook(tmp_path / "a.xlsx", notes=[["Read me"]], data=ROWS), ["a", "b"])
    assert cells(data.features) == {"x": [1.234, None], "day": [86400, 3600]}
    assert cells(data.targets) == {"a": ["True", "False"], "b": ["yes", "No"]}
    assert data.ids["id"].tolist() == ["12345678901", "2"]
    assert data.features.lines.tolist() == [4, 5]


def test_two_sheets_of_data_need_a_choice(tmp_path):
    path = workbook(tmp_path / "a.xlsx", train=ROWS, test=ROWS[:-1])
    with pytest.raises(InputError, match=r"data\.sheet"):
        read_dataset(path, ["a", "b"])
    assert len(read_dataset(path, ["a", "b"], sheet="test")) == 1


def test_a_damaged_workbook(read):
    with pytest.raises(InputError, match="workbook"):
        read("a.xlsx", "x,y\n1,0\n", "y")
