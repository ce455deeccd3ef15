"""Excel and OpenDocument workbooks."""

import io
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineWorkbook

from mlchain.data.options import ReadOptions
from mlchain.data.readers.content import Content
from mlchain.data.readers.grid import from_grid
from mlchain.data.readers.labels import listed
from mlchain.data.readers.sources import Untyped
from mlchain.errors import InputError


def read_excel(content: Content, options: ReadOptions, expected: Sequence[str]) -> Untyped:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content.data))
        sheet = book.get_sheet_by_name(_sheet_name(book, options.sheet, content.name))
        rows = sheet.to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"{content.name} cannot be read as a workbook: {error}.") from error
    columns = [_strings(cells, options.decimal or ".") for cells in zip(*rows, strict=True)]
    return from_grid(columns, np.arange(len(rows)) + 1, content.name, options.header, expected)


def _sheet_name(book: CalamineWorkbook, asked: str | None, source: str) -> str:
    if asked in book.sheet_names:
        return str(asked)
    names = book.sheet_names
    if asked is None:
        names = [name for name in names if book.get_sheet_by_name(name).height] or names[:1]
        if len(names) == 1:
            return names[0]
    raise InputError(f"{source} has the sheets {listed(names)}. Set data.sheet to one of them.")


def _strings(cells: tuple[object, ...], decimal: str) -> pa.Array:
    """Spell the cells as a CSV file would: a column mixes its name with its values."""
    strings = pa.array(list(map(str, cells)), pa.large_string())
    is_number = np.fromiter(map(float.__instancecheck__, cells), bool, len(cells))
    numbers = pc.replace_substring(pc.replace_substring_regex(strings, r"\.0$", ""), ".", decimal)
    return pc.if_else(is_number, numbers, pc.utf8_trim_whitespace(strings))
