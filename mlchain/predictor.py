"""A trained model, from the user's rows to predictions."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import torch

from mlchain import decoders
from mlchain.data.arrays import as_table
from mlchain.data.given import as_given
from mlchain.data.preprocessing import Preprocessor
from mlchain.data.schema import Schema
from mlchain.data.table import Table
from mlchain.data.tensors import to_features
from mlchain.decoders import Decoder
from mlchain.distributions import Distribution
from mlchain.distributions.base import chunk_size
from mlchain.distributions.continuous import as_levels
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

    def predict(
        self, x: Any, decoder: Decoder | str | None = None, given: Any = None
    ) -> np.ndarray:
        """`[rows, targets]` from a decoder, a decoder's name, or by default the model's own.

        `given` holds targets that are already known: an array with NaN for the others, or a frame
        or dict of some target columns. The others are then predicted given them.
        """
        decode = self.find_decoder(decoder)
        if decode.gives == "scores":
            return self._collect(x, given, lambda dist: decode(dist).cpu().numpy())
        table = as_table(x)
        known = None if given is None else as_given(given, self.label_names, len(table))
        prediction = self._collect(table, known, lambda dist: self.task.present(decode(dist)))
        return prediction if known is None else self.task.keep_given(prediction, known)

    def predict_proba(self, x: Any, given: Any = None) -> np.ndarray:
        """Each label's marginal probability, `[rows, labels]`.

        For classes it is `[rows, targets, classes]`, in the order of `task.names` and padded by 0.
        """

        def marginals(dist: Any) -> np.ndarray:
            dist.require("marginals", "predict_proba")
            return dist.marginals().cpu().numpy()

        return self._collect(x, given, marginals)

    def predict_quantiles(self, x: Any, levels: Sequence[float], given: Any = None) -> np.ndarray:
        """Each real target's quantiles, `[rows, levels, targets]`."""
        return self.predict(x, decoders.Quantiles(levels=levels), given)

    def predict_interval(
        self, x: Any, coverage: float = 0.9, given: Any = None, joint: bool = False
    ) -> tuple[np.ndarray, np.ndarray]:
        """Lower and upper ends, each `[rows, targets]`.

        They hold each target with probability `coverage` or, if `joint`, all of a row's at once.
        """
        (coverage,) = as_levels([coverage])
        central = decoders.Quantiles(levels=((1 - coverage) / 2, (1 + coverage) / 2))
        ends = self.predict(x, decoders.Band(coverage) if joint else central, given)
        return ends[:, 0], ends[:, 1]

    def sample(self, x: Any, count: int = 100, given: Any = None, seed: int = 0) -> np.ndarray:
        """Independent draws of all the targets, `[rows, count, targets]`."""
        gpus = range(torch.cuda.device_count()) if self.device.type == "cuda" else []
        with torch.random.fork_rng(devices=gpus):
            torch.default_generator.manual_seed(seed)
            if gpus:
                torch.cuda.manual_seed_all(seed)
            return self.predict(x, decoders.Trajectories(count), given)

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

    def _collect(
        self, x: Any, given: Any, answer: Callable[[Distribution], np.ndarray]
    ) -> np.ndarray:
        table = as_table(x)
        if given is not None:
            given = self.task.encode(as_given(given, self.label_names, len(table)))
        for rows, dist in self.batches(table):
            if given is not None:
                dist.require("condition", "Predicting with targets given")
                with torch.no_grad():
                    dist = dist.condition(given[rows])  # type: ignore[attr-defined]
            part = answer(dist)
            if len(part) == len(table):
                return part
            if rows.start == 0:
                whole = np.empty((len(table), *part.shape[1:]), part.dtype)
            whole[rows] = part
        return whole
