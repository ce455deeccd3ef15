"""What `predict` and `evaluate` share: a saved model, a file of rows and maybe a decoder."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlchain import decoders
from mlchain.data.files import read_dataset
from mlchain.data.table import Dataset
from mlchain.devices import find_device
from mlchain.errors import InputError
from mlchain.predictor import Predictor
from mlchain.saving import load


@dataclass(frozen=True, kw_only=True)
class SavedModelJob:
    model_dir: str
    input: str
    output: str | None
    device: str
    data: dict[str, Any]
    decoder: dict[str, Any] | None = None

    def open(self) -> tuple[Predictor, Dataset, decoders.Decoder | None]:
        source, target = (
            Path(path or "").expanduser().resolve() for path in (self.input, self.output)
        )
        if target == source or target.parent == Path(self.model_dir).expanduser().resolve():
            raise InputError("The output would overwrite the input or the model. Choose another.")
        decoder = decoders.named(**self.decoder) if self.decoder else None
        predictor = load(self.model_dir, find_device(self.device))
        return predictor, read_dataset(self.input, like=predictor.schema, **self.data), decoder
