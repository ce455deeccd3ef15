"""Every model and decoder through the module, the estimator and the command line."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse

from mlchain import heads
from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.setup import Setup
from mlchain.config_folder import CONFIGS
from mlchain.data.arrays import as_table
from mlchain.data.tensors import to_features
from mlchain.decoders import Decoder
from mlchain.errors import InputError
from mlchain.estimators import MultiLabelClassifier
from mlchain.evaluation import suitable_decoders
from mlchain.registry import find
from mlchain.saving import save
from mlchain.training.defaults import make_recipe

_LONGEST_CALL = 60  # seconds


def jobs(setup: Setup) -> Iterator[Job]:
    every = sorted(path.stem for path in CONFIGS.glob("model/*.yaml"))
    models = [m for m in every if find(heads, make_recipe(model=m).model.type).task == "labels"]
    for name in setup.among("yeast", "enron", "bibtex", "delicious"):
        training, test = setup.data(name)
        for model in setup.models or models:
            estimator = MultiLabelClassifier(model, device=str(setup.device))
            try:
                estimator.fit(training.features, training.targets)
            except InputError as error:
                print(f"{model}, {name}: {error}")
                continue
            with tempfile.TemporaryDirectory() as folder:
                save(estimator.predictor_, Path(folder) / "model")
                for decoder in suitable_decoders(estimator.predictor_, test):
                    title = f"{model}, {decoder.name}, {name}"
                    yield from _jobs(setup, name, title, estimator, decoder, Path(folder))


def _jobs(
    setup: Setup, name: str, title: str, estimator: Any, decoder: Decoder, folder: Path
) -> Iterator[Job]:
    predictor, seconds_per_row = estimator.predictor_, 0.0
    for rows in setup.sizes(1, 256, 65_536):
        if rows > 256 and rows * seconds_per_row > _LONGEST_CALL:
            print(f"{title}, {rows:,} rows: left out, as a call would take over {_LONGEST_CALL} s")
            continue
        x = setup.inputs(name, rows)
        features = to_features(predictor.preprocessor.transform(as_table(x)), setup.device)
        module = partial(_module, predictor.model, decoder, features)
        start, expected = time.perf_counter(), module().cpu().numpy()
        seconds_per_row = (time.perf_counter() - start) / rows
        sparse.save_npz(folder / "x.npz", sparse.csr_array(x), compressed=False)
        for interface, call in {
            "module": module,
            "estimator": partial(estimator.predict, x, decoder),
            "command": partial(_command, folder, decoder, setup.device),
        }.items():
            label, check = f"{title}, {rows:,} rows, {interface}", partial(_agrees, expected)
            yield Job(label, call, check, in_process=interface != "command")


@torch.no_grad()
def _module(model: torch.nn.Module, decoder: Decoder, features: Any) -> torch.Tensor:
    return decoder(model(features))


def _command(folder: Path, decoder: Decoder, device: torch.device) -> Path:
    program = [sys.executable, "-c", "from mlchain.cli.main import main; main()", "predict"]
    files = {"model_dir": "model", "input": "x.npz", "output": "y.csv"}
    options = [f"{key}={folder / file}" for key, file in files.items()]
    options += [f"decoder={decoder.name}", f"device={device}"]
    subprocess.run([*program, *options], check=True, capture_output=True)
    return folder / "y.csv"


def _agrees(expected: np.ndarray, ours: Any, theirs: None) -> bool:
    """All interfaces give one answer, but for the rare row that rounding decides."""
    found = np.loadtxt(ours, delimiter=",", skiprows=1, ndmin=2) if isinstance(ours, Path) else ours
    same = np.isclose(torch.as_tensor(found).cpu().numpy(), expected, atol=1e-3).all(1)
    return bool(same.mean() >= 0.99)
