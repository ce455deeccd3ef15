"""Excel and OpenDocument workbooks."""

import io
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook

from mlchain.data.options import ReadOptions
from mlchain.data.readers.cells import tidy
from mlchain.data.readers.content import Content
from mlchain.data.readers.grid import from_grid
from mlchain.data.readers.labels import folded, listed
from mlchain.data.readers.sources import Untyped
from mlchain.errors import InputError


def read_excel(content: Content, options: ReadOptions, expected: Sequence[str]) -> Untyped:
    try:
        book = CalamineWorkbook.from_filelike(io.BytesIO(content.data))
        rows = _sheet(book, options.sheet, expected, content.name).to_python(skip_empty_area=False)
    except CalamineError as error:
        raise InputError(f"{content.name} cannot be read as a workbook: {error}.") from error
    columns = [_strings(cells, options.decimal or ".") for cells in zip(*rows, strict=True)]
    return from_grid(columns, np.arange(len(rows)) + 1, content.name, options.header, expected)


def _sheet(
    book: CalamineWorkbook, asked: str | None, expected: Sequence[str], source: str
) -> CalamineSheet:
    """The sheet asked for, else the only one with cells, else the only one with expected names."""
    if asked in book.sheet_names:
        return book.get_sheet_by_name(str(asked), load_merged_cells=False)
    if asked is None:
        sheets = [
            book.get_sheet_by_name(name, load_merged_cells=False) for name in book.sheet_names
        ]
        sheets = [sheet for sheet in sheets if sheet.start is not None] or sheets[:1]
        if len(sheets) > 1:
            wanted = set(map(folded, expected))
            sheets = [
                sheet
                for sheet in sheets
                if any(
                    sum(cell != "" for cell in row) > 1 and wanted & {folded(str(c)) for c in row}
                    for row in sheet.to_python(nrows=50)
                )
            ]
        if len(sheets) == 1:
            return sheets[0]
    raise InputError(f"{source} has the sheets {listed(book.sheet_names)}. Set data.sheet to one.")


def _strings(cells: tuple[object, ...], decimal: str) -> pa.Array:
    """Spell the cells as a CSV file would: a column mixes its name with its values."""
    strings = pa.array(list(map(str, cells)), pa.large_string())
    is_number = np.fromiter(map(float.__instancecheck__, cells), bool, len(cells))
    numbers = pc.replace_substring_regex(strings, r"\.0$", "")
    numbers = pc.replace_substring_regex(numbers, r"(\.\d{3})$", r"\10")  # never thousands
    numbers = pc.replace_substring(numbers, ".", decimal)
    return pc.if_else(is_number, numbers, tidy(strings))
