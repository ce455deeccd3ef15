"""A trained model, from the user's rows to predictions."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch

from mlchain import decoders
from mlchain.data.arrays import as_table
from mlchain.data.preprocessing import Preprocessor
from mlchain.data.schema import Schema
from mlchain.data.table import Table
from mlchain.data.tensors import to_features
from mlchain.decoders import Decoder
from mlchain.distributions import Distribution
from mlchain.distributions.base import chunk_size
from mlchain.model import Model
from mlchain.tasks import Task


@dataclass(eq=False)
class Predictor:
    """Preprocessing, encoder, head and default decoder.

    Rows are an array, a sparse matrix, a tensor or a frame, as in training. `decoder` holds the
    default decoder's name and settings, and `chosen` what validation selected.
    """

    schema: Schema
    preprocessor: Preprocessor
    task: Task
    model: Model
    decoder: dict[str, Any]
    chosen: dict[str, Any] = field(default_factory=dict)
    device: torch.device = field(default=torch.device("cpu"), init=False)

    def __post_init__(self) -> None:
        self.model.cpu().eval()

    @property
    def label_names(self) -> list[str]:
        return [column.name for column in self.schema.targets]

    def to(self, device: torch.device | str) -> Self:
        """Predict on `device` from now on."""
        self.model.to(device)
        self.device = torch.device(device)
        return self

    def predict(self, x: Any, decoder: Decoder | str | None = None) -> np.ndarray:
        """`[rows, labels]` from a decoder, a decoder's name, or by default the model's own."""
        decode = self.find_decoder(decoder)
        if decode.gives == "scores":
            return self._collect(x, lambda dist: decode(dist).cpu().numpy())
        return self._collect(x, lambda dist: self.task.present(decode(dist)))

    def predict_proba(self, x: Any) -> np.ndarray:
        """Each label's marginal probability, `[rows, labels]`."""

        def marginals(dist: Any) -> np.ndarray:
            dist.require("marginals", "predict_proba")
            return dist.marginals().cpu().numpy()

        return self._collect(x, marginals)

    @torch.no_grad()
    def distribution(self, x: Any) -> Distribution:
        """P(y | x) for all rows at once, on the predictor's device, for any query or decoder."""
        return self.model(to_features(self.preprocessor.transform(as_table(x)), self.device))

    def find_decoder(self, decoder: Decoder | str | None = None) -> Decoder:
        if isinstance(decoder, Decoder):
            return decoder
        if decoder is None or decoder == self.decoder["name"]:
            return decoders.named(**self.decoder)
        return decoders.named(decoder)

    def batches(self, table: Table) -> Iterator[tuple[slice, Distribution]]:
        """The rows' distributions, in chunks that bound memory."""
        stored = table.values.size // max(len(table), 1)
        step = max(64, 2 * chunk_size(self.device) // max(self.model.width, stored))
        if len(table) <= step:
            yield slice(None), self.distribution(table)
            return
        for start in range(0, len(table), step):
            rows = slice(start, start + step)
            yield rows, self.distribution(table.take(rows))

    def _collect(self, x: Any, answer: Callable[[Distribution], np.ndarray]) -> np.ndarray:
        table = as_table(x)
        for rows, dist in self.batches(table):
            part = answer(dist)
            if len(part) == len(table):
                return part
            if rows.start == 0:
                whole = np.empty((len(table), *part.shape[1:]), part.dtype)
            whole[rows] = part
        return whole
