"""A label tree against napkinXC's, if that is installed: precision, fitting and the top 5.

Both get the same feature matrix and threads, and keep their default settings.
"""

import os
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array, csr_matrix

from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.many_labels import finds_the_top
from mlchain.benchmarks.setup import Setup
from mlchain.data.arrays import as_table
from mlchain.data.files import read_dataset
from mlchain.data.preprocessing import Preprocessor
from mlchain.data.sparse_labels import sparse_binary
from mlchain.data.table import Dataset
from mlchain.predictor import Predictor
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit


def read(setup: Setup, name: str) -> tuple[Dataset, Dataset] | None:
    """makupalat, from the National Library of Finland's Annif-corpora, is never downloaded."""
    if name != "makupalat":
        return setup.data(name)
    folder = Path(setup.folder or os.environ.get("MLCHAIN_DATA", ".")).expanduser() / name
    paths = [next(folder.glob(f"{name}-{part}.tsv*"), None) for part in ("train", "test")]
    if not (paths[0] and paths[1]):
        print(f"Skipping {name}: its training and test files are not in {folder}")
        return None
    training = read_dataset(paths[0], -1)
    return training, read_dataset(paths[1], like=training.schema)


def precision(truth: csr_array, ranking: Any) -> np.ndarray:
    """At 1 and at 5, for a ranking that begins with the rows of `truth`."""
    hits = np.take_along_axis(truth.toarray(), np.array(ranking[: truth.shape[0]]), 1)
    return np.array([hits[:, 0].mean(), hits.mean()])


def check(predictor: Predictor, x: csr_array, truth: csr_array, ours: Any, theirs: Any) -> bool:
    """Whether the search is right. It prints the precision, whose target is the peer's."""
    found = precision(truth, ours[0])
    for place, k in enumerate((1, 5)):
        line = f"Precision at {k}: {found[place]:.4f}"
        if theirs is not None:
            target = precision(truth, theirs)[place]
            line += f", napkinXC {target:.4f}: {'met' if found[place] >= target else 'MISSED'}"
        print(line)
    return finds_the_top(predictor, x, ours, theirs)


def timed(title: str, call: Callable[[], Any]) -> Any:
    wall, cpu = time.perf_counter(), time.process_time()
    result = call()
    print(f"{title}: {time.perf_counter() - wall:.1f} s ({time.process_time() - cpu:.1f} s of CPU)")
    return result


def jobs(setup: Setup) -> Iterator[Job]:
    for name in setup.among("bibtex", "delicious", "makupalat"):
        if (parts := read(setup, name)) is None:
            continue
        preprocessor = Preprocessor.fit(parts[0].features)
        x, x_test = (csr_array(preprocessor.transform(part.features)) for part in parts)
        y, truth = (sparse_binary(part.targets) for part in parts)
        training, recipe = Dataset(as_table(x), as_table(y)), make_recipe(model="label_tree")
        predictor = timed(f"Fitting {name}", partial(fit, training, recipe)).to(setup.device)
        with tempfile.TemporaryDirectory() as folder:
            peer = None
            if find_spec("napkinxc"):
                peer = import_module("napkinxc.models").PLT(
                    folder, threads=torch.get_num_threads(), seed=0
                )
                timed("Fitting it with napkinXC", partial(peer.fit, csr_matrix(x), csr_matrix(y)))
            for rows in setup.sizes(2048 if name == "makupalat" else 16_384):  # the peer is slow
                some = x_test[np.arange(max(rows, truth.shape[0])) % truth.shape[0]]
                yield Job(
                    f"top 5, {name}, {some.shape[0]:,} rows",
                    partial(predictor.top_labels, some, 5),
                    partial(check, predictor, some, truth),
                    "napkinXC",
                    peer and partial(peer.predict, csr_matrix(some), top_k=5),
                    2 if setup.device.type == "cpu" else 20,
                )
