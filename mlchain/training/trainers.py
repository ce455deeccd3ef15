"""Lightning trainers, from the `trainer` settings."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from lightning import Trainer
from lightning.pytorch.plugins.environments import LightningEnvironment
from lightning.pytorch.strategies import DDPStrategy
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from mlchain.errors import InputError
from mlchain.registry import construct
from mlchain.training.cluster import check_alone, shared_environment, with_layout


def make_trainer(settings: dict[str, Any]) -> Trainer:
    if settings.get("strategy", "auto") not in ("auto", "ddp"):
        raise InputError("trainer.strategy must be ddp or auto.")
    try:
        settings = with_layout(settings)
        # Left to detect a cluster, Lightning refuses even one process in many SLURM jobs.
        alone = {"plugins": [LightningEnvironment()]} | settings | {"strategy": "auto"}
        trainer = construct(Trainer, alone, "trainer.")
        if trainer.world_size > 1:
            strategy = DDPStrategy(broadcast_buffers=False)  # they never change
            shared = {"plugins": shared_environment()} | settings | {"strategy": strategy}
            trainer = construct(Trainer, shared, "trainer.")
            strategy.cluster_environment.validate_settings(trainer.num_devices, trainer.num_nodes)  # type: ignore[union-attr]
        else:
            check_alone(settings)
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
