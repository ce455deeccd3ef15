"""Every model and decoder through the module, the estimator and the command line."""

import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from mlchain import heads
from mlchain.benchmarks import baseline
from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.setup import Setup
from mlchain.config_folder import CONFIGS
from mlchain.data.arrays import as_table
from mlchain.data.tensors import to_features
from mlchain.decoders import Decoder
from mlchain.errors import InputError
from mlchain.estimators import MultiLabelClassifier, MultiTargetRegressor
from mlchain.evaluation import suitable_decoders
from mlchain.predictor import Predictor
from mlchain.registry import find, unknown
from mlchain.saving import save
from mlchain.training.defaults import make_recipe

INTERFACES = ("module", "estimator", "command")
_DATA = {
    "labels": ("yeast", "enron", "bibtex", "delicious"),
    "reals": ("wq",),
    "classes": ("thyroid",),
}
_LONGEST_CALL = 60  # seconds


def jobs(setup: Setup) -> Iterator[Job]:
    for stray in set(setup.interfaces or ()) - set(INTERFACES):
        raise unknown("interface", stray, INTERFACES)
    for model in setup.models or sorted(path.stem for path in CONFIGS.glob("model/*.yaml")):
        own = find(heads, make_recipe(model=model).model.type).task
        for task in ("labels", "reals") if model == "auto" else (own,):
            kind = MultiTargetRegressor if task == "reals" else MultiLabelClassifier
            for name in setup.among(*_DATA[task]):
                yield from _fitted(setup, name, kind(model, device=str(setup.device)))


def _fitted(setup: Setup, name: str, estimator: Any) -> Iterator[Job]:
    named, start = setup.data(name)[0], time.perf_counter()
    training = replace(named, features=as_table(named.features.values))  # categories as numbers
    try:
        estimator.fit(training.features, training.targets)
    except InputError as error:
        print(f"{estimator.model}, {name}: {error}")
        return
    print(f"{estimator.model}, {name}: fitted in {time.perf_counter() - start:.1f} s")
    with tempfile.TemporaryDirectory() as folder:
        save(estimator.predictor_, Path(folder) / "model")
        for decoder in suitable_decoders(estimator.predictor_, training):
            yield from _jobs(setup, name, estimator, decoder, Path(folder))


def _jobs(setup: Setup, name: str, estimator: Any, decoder: Decoder, folder: Path) -> Iterator[Job]:
    predictor, seconds_per_row = estimator.predictor_, 0.0
    forward = baseline.mlp_forward(
        predictor.model.in_features, len(predictor.label_names), setup.device
    )
    for rows in setup.sizes(1, 256, 65_536):
        title = f"{estimator.model}, {decoder.name}, {name}, {rows:,} rows"
        if rows > 256 and rows * seconds_per_row > _LONGEST_CALL:
            print(f"{title}: left out, as a call would take over {_LONGEST_CALL} s")
            continue
        x, start = setup.inputs(name, rows), time.perf_counter()
        check = partial(_agrees, predictor, decoder, predictor.predict(x, decoder))
        seconds_per_row = (time.perf_counter() - start) / rows
        features = to_features(predictor.preprocessor.transform(as_table(x)), setup.device)
        sparse.save_npz(folder / "x.npz", sparse.csr_array(x), compressed=False)
        calls = {
            "module": partial(_module, predictor.model, decoder, features),
            "estimator": partial(estimator.predict, x, decoder),
            "command": partial(_command, folder, decoder, setup.device),
        }
        for way in setup.interfaces or INTERFACES:
            peer = (baseline.MLP_FORWARD, partial(forward, features))
            yield Job(f"{title}, {way}", calls[way], check, *peer, in_process=way != "command")


@torch.no_grad()
def _module(model: torch.nn.Module, decoder: Decoder, features: Any) -> Tensor:
    return decoder(model(features))


def _command(folder: Path, decoder: Decoder, device: torch.device) -> Path:
    program = [sys.executable, "-c", "from mlchain.cli.main import main; main()", "predict"]
    files = {"model_dir": "model", "input": "x.npz", "output": "y.csv"}
    options = [f"{key}={folder / file}" for key, file in files.items()]
    options += [f"decoder={decoder.name}", f"device={device}"]
    subprocess.run([*program, *options], check=True, capture_output=True)
    return folder / "y.csv"


def _agrees(
    predictor: Predictor, decoder: Decoder, expected: np.ndarray, ours: Any, theirs: Tensor
) -> bool:
    """All interfaces give one answer, but for the rare row that rounding decides."""
    if isinstance(ours, Path):
        ours = np.loadtxt(ours, expected.dtype, delimiter=",", skiprows=1, ndmin=2)
    elif isinstance(ours, Tensor):
        ours = predictor.task.present(ours) if decoder.gives == "targets" else ours.cpu().numpy()
    words = expected.dtype.kind == "U"
    same = ours == expected if words else np.isclose(ours, expected, atol=1e-3)
    return bool(same.all(1).mean() >= 0.99)
