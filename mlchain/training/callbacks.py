"""What happens after each epoch, besides learning."""

import time
from collections.abc import Callable
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from lightning import Trainer
from lightning.pytorch.callbacks import Checkpoint

from mlchain.atomic import staged
from mlchain.team import Team


class AfterEpoch(Checkpoint):
    """Reports the epoch's losses, and saves a checkpoint if `seconds` have passed since the last.

    Lightning runs a `Checkpoint` after the module's own hook, which computes those losses.
    """

    def __init__(
        self,
        report: Callable[[dict[str, float]], None],
        path: Path | None,
        seconds: float,
        team: Team,
    ) -> None:
        self.report, self.path, self.seconds, self.team = report, path, seconds, team
        self.saved = time.monotonic()

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        is_due = self.team.from_first(time.monotonic() - self.saved >= self.seconds)
        if self.path and is_due and not trainer.should_stop:
            # Every process takes part, and Lightning lets only the first write.
            with staged(self.path) if self.team.is_first else nullcontext(self.path) as path:
                trainer.save_checkpoint(path)
            self.saved = time.monotonic()
        self.report(pl_module.record)
