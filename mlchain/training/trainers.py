"""Lightning trainers, from the `trainer` settings."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning import Trainer
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from mlchain.errors import InputError
from mlchain.registry import construct


def make_trainer(settings: dict[str, Any]) -> Trainer:
    if settings.get("strategy", "auto") not in ("auto", "ddp"):
        raise InputError("trainer.strategy must be ddp or auto.")
    try:
        trainer = construct(Trainer, settings | {"strategy": "auto"}, "trainer.")
        if trainer.world_size > 1:
            strategy = DDPStrategy(broadcast_buffers=False)  # they never change
            trainer = construct(Trainer, settings | {"strategy": strategy}, "trainer.")
    except (MisconfigurationException, ValueError) as error:
        raise InputError(str(error)) from error
    return trainer


@contextmanager
def quiet() -> Iterator[None]:
    """Keep Lightning's notices and adverts out of the user's output."""
    loggers = [logging.getLogger(f"lightning.{name}") for name in ("pytorch", "fabric")]
    levels = [logger.level for logger in loggers]
    try:
        for logger in loggers:
            logger.setLevel(logging.ERROR)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", module="lightning")
            yield
    finally:
        for logger, level in zip(loggers, levels, strict=True):
            logger.setLevel(level)
