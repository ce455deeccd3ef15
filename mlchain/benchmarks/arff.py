"""Reading uncompressed ARFF, against the liac-arff package if it is installed."""

import bz2
import gzip
import re
import tempfile
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
from scipy.sparse import coo_array, csr_array, hstack

from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.setup import Setup
from mlchain.data.files import read_dataset
from mlchain.data.named import locate
from mlchain.data.table import Dataset

_OPENERS: dict[str, Any] = {".gz": gzip.open, ".bz2": bz2.open}


def peer_read(path: Path, sparse: bool) -> Any:
    import arff

    with path.open() as file:
        return arff.load(file, True, arff.COO if sparse else arff.DENSE)["data"]


def is_same(rows: int, labels_first: bool, ours: Dataset, theirs: Any) -> bool:
    if theirs is None or len(ours) != rows:
        return len(ours) == rows
    parts = [csr_array(table.values) for table in (ours.features, ours.targets)]
    found = hstack(parts[::-1] if labels_first else parts)
    if isinstance(theirs, tuple):
        expected = coo_array((theirs[0], theirs[1:]), shape=found.shape)
    else:
        expected = csr_array(np.array(theirs))
    return abs(found - expected).max() <= 1e-6 * abs(expected).max()


def jobs(setup: Setup) -> Iterator[Job]:
    for name in setup.among("imdb", "scm20d"):
        files = locate(name, setup.folder)
        with _OPENERS.get(files.train.suffix, open)(files.train, "rt") as file:
            header, body = re.split("(?im)^@data", file.read())
        lines = body.split("\n")
        lines = [line for line in lines if line.strip() and not line.startswith("%")]
        for rows in setup.sizes(len(lines), 10 * len(lines)):
            with tempfile.TemporaryDirectory() as folder:
                path = Path(folder) / f"{name}.arff"
                repeated = (lines * (rows // len(lines) + 1))[:rows]
                path.write_text("\n".join([header, "@data", *repeated, ""]))
                yield Job(
                    f"Read {name} as ARFF, {rows:,} rows",
                    partial(read_dataset, path, files.labels),
                    partial(is_same, rows, int(str(files.labels)) > 0),
                    "liac-arff",
                    partial(peer_read, path, "{" in lines[0]) if find_spec("arff") else None,
                    2,
                )
