"""NumPy and SciPy array files."""

import io
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
from scipy import sparse

from mlchain.data.readers.content import Content, load
from mlchain.data.readers.sources import Typed, check_width, place_name
from mlchain.data.table import Column, Matrix, Table, to_dense
from mlchain.errors import InputError


def read_matrices(content: Content, labels_file: str | None) -> Typed:
    """One matrix, or an archive of `X` and `Y`. The labels may have a file of their own."""
    features, targets = _load(content)
    if labels_file is not None:
        first, second = _load(load(labels_file))
        targets = first if second is None else second
    return _source(features, targets, content.name)


def matrix_shape(path: Path) -> tuple[int, ...] | None:
    """The shape of a .npy file, if it is a whole matrix that has cells."""
    try:
        shape = np.load(path, mmap_mode="r").shape
    except (ValueError, OSError, EOFError, AttributeError, OverflowError):
        return None
    return shape if len(shape) == 2 and all(shape) else None


def read_rows(path: Path, rows: slice) -> Typed:
    """The file is mapped anew each time, so that the rows before leave memory."""
    values = np.array(np.load(path, mmap_mode="r")[rows])
    table = _source(_matrix(values, str(path)), None, str(path)).table
    return Typed(replace(table, lines=rows.start + np.arange(len(values)), unit="row"))


def _source(features: Matrix, targets: Matrix | None, name: str) -> Typed:
    values = features
    columns = [Column(place_name(i)) for i in range(features.shape[1])]
    if targets is not None:
        if targets.shape[0] != features.shape[0]:
            raise InputError(
                f"{name} has {features.shape[0]} rows of features, but there are "
                f"{targets.shape[0]} rows of labels."
            )
        columns += [Column(f"y{i}") for i in range(targets.shape[1])]
        if sparse.issparse(features):
            values = sparse.hstack([features, sparse.csr_array(targets)], format="csr")
        else:
            values = np.hstack([features, to_dense(targets)])
    table = Table(values, tuple(columns), named=False, source=name)
    return Typed(table, None if targets is None else -targets.shape[1])


def _load(content: Content) -> tuple[Matrix, Matrix | None]:
    try:
        stored = np.load(io.BytesIO(content.data), allow_pickle=False)
        arrays: dict[str, Matrix]
        if isinstance(stored, np.ndarray):
            arrays = {"x": stored}
        elif "format" in stored:
            arrays = {"x": sparse.load_npz(io.BytesIO(content.data))}
            if hasattr(arrays["x"], "check_format"):
                arrays["x"].check_format()  # an index out of range would crash SciPy later
        else:
            arrays = {name.lower(): stored[name] for name in stored}
    except (MemoryError, OverflowError) as error:
        raise InputError(
            f"{content.name} declares an array that memory cannot hold. If it is not damaged, save "
            "it with scipy.sparse.save_npz, or as a folder of Parquet files."
        ) from error
    except (ValueError, OSError, EOFError, KeyError, zipfile.BadZipFile) as error:
        raise InputError(
            f"{content.name} is not a file of numeric arrays. Save it with numpy.save, "
            "numpy.savez or scipy.sparse.save_npz; pickled objects are not read."
        ) from error
    if len(arrays) == 1:
        return _matrix(arrays.popitem()[1], content.name), None
    if not {"x", "y"} <= set(arrays):
        raise InputError(f"{content.name} holds {', '.join(arrays)}. Name the arrays X and Y.")
    return _matrix(arrays["x"], content.name), _matrix(arrays["y"], content.name)


def _matrix(array: Matrix, source: str) -> Matrix:
    if array.dtype.kind not in "biuf" or array.ndim not in (1, 2):
        raise InputError(
            f"{source} holds {array.dtype} values of shape {array.shape}, not rows of numbers."
        )
    array = array if array.ndim == 2 else array.reshape(-1, 1)
    check_width(array.shape[1], source)
    if sparse.issparse(array):
        array = sparse.csr_array(array)
    return array.astype(np.result_type(array.dtype, np.float32), copy=False)
