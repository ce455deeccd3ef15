"""What `predict` and `evaluate` share: a saved model, a file of rows and maybe a decoder."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, fields, replace
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from hydra.core.hydra_config import HydraConfig
from tqdm.auto import tqdm

from mlchain import decoders, ranked
from mlchain.data.pieces import Pieces
from mlchain.data.table import Dataset
from mlchain.devices import find_device
from mlchain.errors import InputError
from mlchain.predictor import Predictor
from mlchain.saving import load
from mlchain.team import Team

T = TypeVar("T")


@dataclass(frozen=True, kw_only=True)
class SavedModelJob:
    model_dir: str
    input: str
    output: str | None
    device: str
    data: dict[str, Any]
    decoder: dict[str, Any] | None = None
    trainer: dict[str, Any] | None = None

    def open(self, team: Team) -> tuple[Predictor, Pieces, decoders.Decoder | None]:
        source, target = (
            Path(path or "").expanduser().resolve() for path in (self.input, self.output)
        )
        if self.output and (
            target == source
            or target.parent == Path(self.model_dir).expanduser().resolve()
            or (source in target.parents and target.suffix.lower() == ".parquet")
        ):
            raise InputError("The output would overwrite the input or the model. Choose another.")
        if self.trainer and self.device != "auto":
            raise InputError(
                "With trainer=, choose the devices by trainer.accelerator, not device."
            )
        predictor = load(self.model_dir, team.device or find_device(self.device))
        decoder = typed_decoder(predictor, self.decoder)
        is_sparse = len(predictor.label_names) > ranked.MANY_LABELS
        is_sparse &= ranked.is_ranked(predictor, predictor.find_decoder(decoder))
        pieces = Pieces(self.input, predictor.schema, team.is_first, is_sparse, **self.data)
        return predictor, pieces, decoder


def typed_decoder(predictor: Predictor, settings: dict[str, Any] | None) -> decoders.Decoder | None:
    """The model's own decoder keeps the settings that the command line leaves alone."""
    if not settings:
        return None
    decoder, own = decoders.named(**settings), predictor.find_decoder()
    if decoder.name == own.name:
        typed = {given.partition("=")[0].lstrip("+") for given in HydraConfig.get().overrides.task}
        names = {field.name for field in fields(own) if f"decoder.{field.name}" not in typed}
        decoder = replace(decoder, **{name: getattr(own, name) for name in names - {own.learned}})
    return predictor.find_decoder(decoder)


def for_each(
    pieces: Pieces, team: Team, title: str, work: Callable[[Dataset], T]
) -> Iterator[tuple[int, T]]:
    """Each piece's number of rows and result, in order. Only the first process gets them."""

    def job(number: int, read: Callable[[], Dataset]) -> tuple[int, T]:
        dataset = read()
        try:
            return len(dataset), work(dataset)
        except InputError as error:
            if number and len(dataset) and not str(error).startswith(dataset.features.source):
                raise InputError(f"Counting from {dataset.features.locate(0)}: {error}") from error
            raise

    hidden = None if team.is_first else True  # None hides it from a file or a pipe
    with tqdm(desc=title, total=pieces.lines, unit=" rows", leave=False, disable=hidden) as bar:
        for count, result in team.in_order(partial(job, *pair) for pair in enumerate(pieces)):
            bar.update(count)
            yield count, result
