"""What happens after each epoch, besides learning."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import Checkpoint

from mlchain.atomic import staged


class AfterEpoch(Checkpoint):
    """Reports the epoch's losses, and saves a checkpoint if `seconds` have passed since the last.

    Lightning runs a `Checkpoint` after the module's own hook, which computes those losses.
    """

    def __init__(
        self, report: Callable[[dict[str, float]], None], path: Path | None, seconds: float
    ) -> None:
        self.report, self.path, self.seconds = report, path, seconds
        self.saved = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.path and not trainer.should_stop and time.monotonic() - self.saved >= self.seconds:
            with staged(self.path) as path:
                trainer.save_checkpoint(path)
            self.saved = time.monotonic()
        self.report(pl_module.record)
