"""The data and the fitted models that suites share."""

import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import torch

from mlchain.data.files import read_dataset
from mlchain.data.named import locate
from mlchain.data.table import Dataset, Matrix
from mlchain.predictor import Predictor
from mlchain.saving import load, save
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit


@dataclass
class Setup:
    """`only` narrows each suite to these data sets, and `rows` replaces its numbers of rows."""

    folder: str | None
    device: torch.device
    only: list[str] | None = None
    rows: int | None = None
    models: list[str] | None = None
    interfaces: list[str] | None = None
    _made: dict[str, Any] = field(default_factory=dict)

    def among(self, *names: str) -> list[str]:
        return [name for name in names if self.only is None or name in self.only]

    def sizes(self, *rows: int) -> tuple[int, ...]:
        return (self.rows,) if self.rows else rows

    def data(self, name: str) -> tuple[Dataset, Dataset]:
        """Training and test rows. A set with no test file gives every fourth row."""
        if name not in self._made:
            files = locate(name, self.folder)
            whole = read_dataset(files.train, files.labels)
            fourth = np.arange(len(whole)) % 4 == 3
            self._made[name] = (
                (whole, read_dataset(files.test, like=whole.schema))
                if files.test
                else (whole.take(~fourth), whole.take(fourth))
            )
        return self._made[name]

    def inputs(self, name: str, rows: int) -> Matrix:
        """The test features, repeated to `rows` rows."""
        values = self.data(name)[1].features.values
        return values[np.arange(rows) % values.shape[0]]

    def predictor(self, name: str, **choices: Any) -> Predictor:
        """A model trained with `choices`, saved and loaded again."""
        key = f"{name} {choices}"
        if key not in self._made:
            trainer = {"accelerator": self.device.type}
            trained = fit(self.data(name)[0], make_recipe(trainer_options=trainer, **choices))
            with tempfile.TemporaryDirectory() as folder:
                save(trained, Path(folder) / "model")
                self._made[key] = load(Path(folder) / "model", self.device)
        return self._made[key]
