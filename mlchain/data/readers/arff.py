"""ARFF files, dense and sparse, parsed a whole array at a time."""

import re

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array, vstack

from mlchain.data.options import ReadOptions
from mlchain.data.readers.arff_header import ESCAPES, QUOTED, Header, parse_header
from mlchain.data.readers.content import Content
from mlchain.data.readers.dates import to_seconds
from mlchain.data.readers.sources import Typed
from mlchain.data.readers.tokens import Tokens, blocks
from mlchain.data.table import Column, Matrix, Table
from mlchain.errors import InputError

_QUOTED_VALUE = rf"(?<![^\s,{{])({QUOTED})"  # an apostrophe inside a word opens nothing


def read_arff(content: Content, options: ReadOptions) -> Typed:
    text = content.text(options.encoding)
    marker = re.search(r"^[ \t]*@data\b", text, re.IGNORECASE | re.MULTILINE)
    if not marker:
        raise InputError(f"{content.name} has no @data line, so it is not a whole ARFF file.")
    header = parse_header(text[: marker.start()], content.name)
    runs = blocks(text, marker.end(), len(header.columns))
    parts = [_parse(_tokenize(run, content.name, line), header) for run, line in runs]
    del text
    matrices, strings, lines, weights = zip(*parts, strict=True)
    if all(isinstance(matrix, np.ndarray) for matrix in matrices):
        values = np.concatenate(matrices)
    else:
        values = vstack([csr_array(matrix) for matrix in matrices], format="csr")
        values.eliminate_zeros()
    texts = {name: np.concatenate([part[name] for part in strings]) for name in strings[0]}
    table = Table(values, tuple(header.columns), texts, True, content.name, np.concatenate(lines))
    row_weights = np.concatenate(weights)
    return Typed(table, header.labels, None if (row_weights == 1).all() else row_weights)


def _parse(
    tokens: Tokens, header: Header
) -> tuple[Matrix, dict[str, np.ndarray], np.ndarray, np.ndarray]:
    """The rows' values, strings, line numbers and weights."""
    width = len(header.columns)
    lines, is_sparse, counts, weights = _rows(tokens, width)
    chosen, columns, pointers = _cells(tokens, lines, is_sparse, counts, width)
    numbers, texts = _values(tokens, chosen, columns, pointers, header)
    if is_sparse.any():
        values = tokens.sparse_rows(lines, (numbers, columns, pointers.astype(np.int32)), width)
    else:
        values = numbers.reshape(len(lines), width)
    return values, texts, lines + tokens.first_line, weights


def _tokenize(text: str, source: str, first_line: int) -> Tokens:
    """Quoted values are lifted out while the text is cut, then put back. `?` becomes null."""
    if "%" in text:
        text = re.sub(rf"{_QUOTED_VALUE}|%.*", r"\1", text)
    has_quotes = "'" in text or '"' in text
    parts = re.split(_QUOTED_VALUE, text) if has_quotes else [text]
    tokens = Tokens("\0".join(parts[::2]), ",{}", source, first_line)
    if "?" in text:
        tokens.strings = pc.if_else(pc.equal(tokens.strings, "?"), None, tokens.strings)
    if has_quotes:
        first = tokens.bytes[tokens.starts]
        unpaired = np.isin(first, list(b"'\"")) | ((first == 0) & (tokens.ends - tokens.starts > 1))
        if unpaired.any():
            line = tokens.line_at(tokens.starts[unpaired.argmax()])
            tokens.refuse(line, "a quote is not closed. Inside a quoted value, write \\' or \\\"")
        quoted = pc.utf8_slice_codeunits(pa.array(parts[1::2], pa.large_string()), 1, -1)
        tokens.strings = pc.replace_with_mask(tokens.strings, first == 0, _unescape(quoted))
    return tokens


def _unescape(strings: pa.Array) -> pa.Array:
    for escape, character in {"\\": "\0", **ESCAPES}.items():
        strings = pc.replace_substring(strings, f"\\{escape}", character)
    return pc.replace_substring(pc.replace_substring(strings, "\\", ""), "\0", "\\")


def _rows(tokens: Tokens, width: int) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Each row's line, whether it is sparse, its number of tokens, and its weight."""
    opens, closes = tokens.find("{"), tokens.find("}")
    counts, brace_lines = np.diff(tokens.bounds), tokens.line_at(opens)
    opened = np.bincount(brace_lines, minlength=len(counts))
    unbalanced = opened != np.bincount(tokens.line_at(closes), minlength=len(counts))
    if unbalanced.any():
        tokens.refuse(unbalanced.argmax(), "the braces do not pair up")
    first, last = np.searchsorted(tokens.starts, opens), np.searchsorted(tokens.starts, closes)
    # Braces that begin a line hold a sparse row. Any others hold the row's weight.
    leads = (np.diff(brace_lines, prepend=-1) > 0) & (first == tokens.bounds[brace_lines])
    is_sparse = np.zeros(len(counts), bool)
    is_sparse[brace_lines[leads]] = True
    weighted = brace_lines[~leads]
    counts[weighted] -= 1
    row_end = tokens.bounds[brace_lines] + counts[brace_lines]
    misplaced = np.where(leads, last != row_end, (first != row_end) | (last != row_end + 1))
    if misplaced.any():
        tokens.refuse(brace_lines[misplaced.argmax()], "only a {weight} may follow a row")
    wrong = np.where(is_sparse, counts % 2 == 1, (counts != width) & (counts > 0))
    if wrong.any():
        line = wrong.argmax()
        problem = f"{counts[line]} values, but the header declares {width} attributes"
        tokens.refuse(line, "an index has no value" if is_sparse[line] else problem)
    lines = np.flatnonzero(is_sparse | (counts > 0))
    weights = np.ones(len(counts))
    weights[weighted] = tokens.cast(first[~leads], "float64", lambda _: "is not a row weight")
    if not (weights >= 0).all():
        tokens.refuse((weights >= 0).argmin(), "a row weight must be 0 or more")
    return lines, is_sparse[lines], counts[lines], weights[lines]


def _cells(
    tokens: Tokens, lines: np.ndarray, is_sparse: np.ndarray, counts: np.ndarray, width: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each stored cell's token and column, and where each row's cells begin."""
    sizes = counts >> is_sparse
    pointers = np.append(0, np.cumsum(sizes))
    columns = np.arange(pointers[-1]) - np.repeat(pointers[:-1], sizes)
    indexed = np.repeat(is_sparse, sizes)
    chosen = np.repeat(tokens.bounds[lines] + is_sparse, sizes) + (columns << indexed)
    problem = f"is not an attribute index from 0 to {width - 1}"
    columns[indexed] = np.nan_to_num(
        tokens.cast(chosen[indexed] - 1, "int32", lambda _: problem), nan=-1
    )
    outside = (columns < 0) | (columns >= width)
    if outside.any():
        tokens.refuse_token(chosen[outside.argmax()] - 1, problem)
    return chosen, columns.astype(np.int32), pointers


def _values(
    tokens: Tokens, chosen: np.ndarray, columns: np.ndarray, pointers: np.ndarray, header: Header
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    declared = header.columns
    values, texts = np.zeros(len(chosen)), {}

    def cells_of(kind: str) -> np.ndarray:
        return np.flatnonzero(np.array([column.kind == kind for column in declared])[columns])

    numeric, nominal = cells_of("number"), cells_of("category")
    values[numeric] = tokens.cast(
        chosen[numeric],
        "float64",
        lambda i: f"in column {declared[columns[numeric[i]]].name!r} is not a finite number",
    )
    if len(nominal):
        values[nominal] = _codes(tokens, chosen[nominal], columns[nominal], declared)
    for position, column in enumerate(declared):
        if column.kind not in ("text", "date"):
            continue
        cells = np.flatnonzero(columns == position)
        strings = tokens.take(chosen[cells])
        if column.kind == "text":
            texts[column.name] = np.full(len(pointers) - 1, "", object)
            rows = np.searchsorted(pointers, cells, "right") - 1
            texts[column.name][rows] = strings.fill_null("").to_numpy(zero_copy_only=False)
            continue
        values[cells] = to_seconds(strings, header.date_formats.get(position))
        bad = np.isnan(values[cells]) & np.asarray(strings.is_valid())
        if bad.any():
            problem = f"does not fit the date format of column {column.name!r}"
            tokens.refuse_token(chosen[cells[bad.argmax()]], problem)
    return values, texts


def _codes(
    tokens: Tokens, chosen: np.ndarray, columns: np.ndarray, declared: list[Column]
) -> np.ndarray:
    """Look every (column, value) pair up at once, in a sparse matrix of the declared pairs."""
    sizes = [len(column.categories) for column in declared]
    words = pa.array([word for column in declared for word in column.categories], pa.large_string())
    encoded = words.dictionary_encode()
    undeclared = len(encoded.dictionary)
    pointers = np.append(0, np.cumsum(sizes))
    ranks = np.arange(len(words)) - np.repeat(pointers[:-1], sizes) + 1.0
    lookup = csr_array(
        (ranks, np.array(encoded.indices), pointers), (len(declared), undeclared + 1)
    ).sorted_indices()
    strings = tokens.take(chosen)
    found = pc.index_in(strings, encoded.dictionary).fill_null(undeclared)
    codes = lookup[columns, found.to_numpy()] - 1
    codes[np.asarray(strings.is_null())] = np.nan
    if (codes < 0).any():
        bad = (codes < 0).argmax()
        name = declared[columns[bad]].name
        tokens.refuse_token(chosen[bad], f"is not among the values declared for column {name!r}")
    return codes
