"""A trained model, from the user's rows to predictions."""

import copy
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import torch

from mlchain import decoders
from mlchain.data.arrays import as_table
from mlchain.data.given import all_missing, as_given, count_rows
from mlchain.data.prefetch import prefetched
from mlchain.data.preprocessing import Preprocessor
from mlchain.data.schema import Schema
from mlchain.data.table import Matrix, Table
from mlchain.data.targets import MAX_CELLS
from mlchain.data.tensors import to_features
from mlchain.decisions import Decisions, make_rules
from mlchain.decoders import Decoder
from mlchain.decoders.label_wise import LabelWise
from mlchain.decoders.risk import conditional_risk
from mlchain.distributions import Distribution
from mlchain.distributions.base import chunk_size
from mlchain.distributions.continuous import as_levels
from mlchain.errors import InputError, check_count
from mlchain.linear import Features
from mlchain.losses.task import TaskLoss
from mlchain.model import Model
from mlchain.tasks import Task


@dataclass(eq=False)
class Predictor:
    """Preprocessing, encoder, head and default decoder.

    Rows are an array, a sparse matrix, a tensor or a frame, as in training. `decoder` holds the
    default decoder's name and settings, and `chosen` what validation selected. `decisions` holds
    any rules, calibration and conformal level.
    """

    schema: Schema
    preprocessor: Preprocessor
    task: Task
    model: Model
    decoder: dict[str, Any]
    chosen: dict[str, Any] = field(default_factory=dict)
    decisions: Decisions = field(default_factory=Decisions)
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

    def with_rules(self, **rules: Any) -> "Predictor":
        """This model under other rules, given by name as to `distributions.Rules`."""
        if self.decisions.conformal or self.find_decoder().guarantees:
            raise InputError("Other rules would void this model's guarantee. Train it with them.")
        other = copy.copy(self)
        other.decisions = replace(self.decisions, rules=make_rules(self.label_names, rules))
        return other

    def predict(
        self, x: Any, decoder: Decoder | str | None = None, given: Any = None
    ) -> np.ndarray:
        """`[rows, targets]` from a decoder, a decoder's name, or by default the model's own.

        `given` holds targets that are already known: an array with NaN for the others, or a frame
        or dict of some target columns. The others are then predicted given them; `x` may be None.
        """
        decode = self.find_decoder(decoder)
        if decode.guarantees and given is not None:
            raise InputError(f"The guarantee of {decode.name} does not hold with targets given.")
        table, known = self._inputs(x, given)
        self._check_size(len(table))
        # Whole numbers cannot hold the NaN of an abstention.
        present = self.task.present if decode.gives == "targets" else self.task.measured
        (prediction,) = self._collect(table, known, lambda dist: [present(decode(dist))])
        if known is None or decode.gives == "scores":
            return prediction
        return self.task.keep_given(prediction, known)

    def predict_proba(self, x: Any, given: Any = None) -> np.ndarray:
        """Each label's marginal probability, `[rows, labels]`.

        For classes it is `[rows, targets, classes]`, in the order of `task.names` and padded by 0.
        """

        def marginals(dist: Any) -> list[torch.Tensor]:
            dist.require("marginals", "predict_proba")
            return [dist.marginals()]

        x, given = self._inputs(x, given)
        self._check_size(len(x))
        return self._collect(x, given, marginals)[0]

    def top_labels(self, x: Any, k: int = 5, given: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """The columns `[rows, k]` of the likeliest labels, best first, and their probabilities."""
        check_count("k", k)

        def top(dist: Any) -> list[torch.Tensor]:
            dist.require("top_labels", "top_labels")
            found = dist.top_labels(k)
            return [found.indices, found.values]

        labels, probabilities = self._collect(x, given, top)
        return labels, probabilities

    def expected_loss(
        self, x: Any, prediction: Any, task_loss: TaskLoss | str = "hamming", given: Any = None
    ) -> np.ndarray:
        """What the model expects each row of the 0/1 `prediction` to lose, `[rows]`."""
        if self.task.name != "labels":
            raise InputError("expected_loss is for 0/1 labels. Real targets have predict_interval.")
        table, known = self._inputs(x, given)
        chosen = torch.tensor(np.asarray(prediction, np.float32))
        if chosen.shape[:1] != (len(table),):
            raise InputError(f"Expected a prediction for each of {len(table)} rows.")

        def risk(dist: Distribution, chosen: torch.Tensor) -> list[torch.Tensor]:
            return [conditional_risk(dist.beliefs(), task_loss, chosen)]

        return self._collect(table, known, risk, chosen)[0]

    def top_sets(self, x: Any, k: int = 5, given: Any = None) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest label sets `[rows, k, labels]`, and their probabilities `[rows, k]`.

        Where fewer sets are possible, the others have probability 0.
        """

        def top(dist: Any) -> list[Any]:
            decoders.ConformalSets().check(dist)
            labels, log_prob, _ = dist.top_sets(k)
            return [self.task.present(labels), log_prob.exp()]

        labels, probabilities = self._collect(x, given, top)
        return labels, probabilities

    def conformal_sets(self, x: Any, most: int = 32) -> tuple[np.ndarray, np.ndarray]:
        """The sets `[rows, most, labels]` that hold the truth at the trained level, NaN-padded.

        The second array `[rows]` is false where there may be more than `most` of them.
        """
        sets = replace(self._conformal(decoders.ConformalSets), most=most)
        labels, complete = self._collect(x, None, sets.search)
        return labels, complete

    def conformal_box(self, x: Any) -> tuple[np.ndarray, np.ndarray]:
        """Ends, each `[rows, targets]`, that hold all real targets at the trained level."""
        ends = self.predict(x, self._conformal(decoders.ConformalBox))
        return ends[:, 0], ends[:, 1]

    def _conformal(self, kind: type[Decoder]) -> Any:
        if not isinstance(self.decisions.conformal, kind):
            raise InputError(
                f"{kind.name} needs a model of {kind.tasks[0]} that was trained with a level, such "
                "as conformal=0.9."
            )
        return self.decisions.conformal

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

    def distribution(self, x: Any) -> Distribution:
        """P(y | x) for all rows at once, on the predictor's device, for any query or decoder."""
        return self._distribution_of(to_features(self.prepared(x), self.device))

    def prepared(self, x: Any) -> Matrix:
        """The features that the model sees."""
        return self.preprocessor.transform(self._inputs(x, None)[0])

    def find_decoder(self, decoder: Decoder | str | None = None) -> Decoder:
        """The model's own decoder keeps its settings, and what it learned from held-out rows."""
        if decoder is None or decoder == self.decoder["name"]:
            decoder = decoders.named(**self.decoder)
        elif not isinstance(decoder, Decoder):
            decoder = decoders.named(decoder)
        elif decoder.needs_fit and decoder.name == self.decoder["name"]:
            own = self.find_decoder()
            decoder = own if replace(own, **{str(own.learned): None}) == decoder else decoder
        if isinstance(decoder, decoders.FMeasure) and decoder.never_empty is None:
            return replace(decoder, never_empty=getattr(self.task, "never_empty", False))
        return decoder.for_labels(self.label_names) if isinstance(decoder, LabelWise) else decoder

    def batches(self, table: Table) -> Iterator[tuple[slice, Distribution]]:
        """The rows' distributions, in chunks that bound memory."""
        stored = table.values.size // max(len(table), 1)
        step = max(64, 2 * chunk_size(self.device) // max(self.model.width, stored))
        if len(table) <= step:
            yield slice(None), self.distribution(table)
            return
        chunks = [slice(start, start + step) for start in range(0, len(table), step)]
        features = prefetched(lambda rows: self.prepared(table.take(rows)), chunks, self.device)
        yield from zip(chunks, map(self._distribution_of, features), strict=True)

    @torch.no_grad()
    def _distribution_of(self, features: Features) -> Distribution:
        return self.decisions.apply(self.model(features))

    def _check_size(self, rows: int) -> None:
        if rows * len(self.schema.targets) > MAX_CELLS:
            raise InputError(
                f"{rows:,} rows by {len(self.schema.targets):,} labels are over {MAX_CELLS:,} "
                "numbers. Use `top_labels`, or decoder=top_k with model=label_tree."
            )

    def _inputs(self, x: Any, given: Any) -> tuple[Table, Table | None]:
        """Features and known targets. With no features at all, each of them counts as missing."""
        table = None if x is None else as_table(x)
        if table is None or not self.schema.features or (table.named and not table.columns):
            if given is None and (table is None or self.schema.features):
                raise InputError(
                    f"{table.source if table is not None else 'The input'} has no features. To "
                    "predict some targets from the others alone, set `given`."
                )
            rows = count_rows(given) if table is None else len(table)
            table = all_missing(self.preprocessor.columns, rows)
        return table, None if given is None else as_given(given, self.label_names, len(table))

    def _collect(
        self, x: Any, given: Any, answer: Callable[..., Sequence[Any]], *aligned: torch.Tensor
    ) -> list[np.ndarray]:
        """The parts of `answer(dist, *aligned)` as arrays, over all chunks of rows."""
        table, known = self._inputs(x, given)
        y = None if known is None else self.task.encode(known)
        wholes: list[np.ndarray] = []
        for rows, dist in self.batches(table):
            with torch.no_grad():
                if y is not None:
                    dist = _conditioned(dist, y, rows)
                found = answer(dist, *(tensor[rows] for tensor in aligned))
            parts = [p.cpu().numpy() if isinstance(p, torch.Tensor) else p for p in found]
            if len(dist) == len(table):
                return parts
            wholes = wholes or [np.empty((len(table), *p.shape[1:]), p.dtype) for p in parts]
            for whole, part in zip(wholes, parts, strict=True):
                whole[rows] = part
        return wholes


def _conditioned(dist: Any, y: torch.Tensor, rows: slice) -> Distribution:
    dist.require("condition", "Predicting with targets given")
    try:
        return dist.condition(y[rows])
    except InputError as error:
        if not rows.start:
            raise
        raise InputError(f"Counting from row {rows.start}: {error}") from error
