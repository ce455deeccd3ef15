"""One Lightning fit after another, with their checkpoints, logs and progress bar."""

import io
import signal
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import torch
from lightning.pytorch.loggers import Logger
from lightning.pytorch.utilities.exceptions import SIGTERMException
from tqdm.auto import tqdm

from mlchain.atomic import staged
from mlchain.errors import InputError
from mlchain.team import Team
from mlchain.training.callbacks import AfterEpoch
from mlchain.training.module import TrainingModule
from mlchain.training.trainers import make_trainer, quiet


@dataclass
class Stages:
    """Runs the fits of one training. They come in a fixed order, so a number names each.

    Where `checkpoints` already holds a stage, it is taken from there or continued.
    """

    checkpoints: Path | None = None
    checkpoint_seconds: float = 30.0
    loggers: Sequence[Logger] = ()
    progress: bool = False
    team: Team = field(default_factory=Team)
    count: int = 0
    epochs: int = 0
    latest: TrainingModule | None = None

    def say(self, message: str) -> None:
        if self.progress:
            tqdm.write(message)

    def run(
        self, module: TrainingModule, title: str, max_epochs: int | None = None
    ) -> dict[str, float]:
        """Fit `module.model` in place, and return the module's record."""
        self.count, self.latest = self.count + 1, module
        module.data.team = self.team
        finished, partial = (
            self.checkpoints and self.checkpoints / f"stage-{self.count}{suffix}"
            for suffix in ("-finished.pt", ".ckpt")
        )
        if finished and finished.exists():
            weights, module.record = torch.load(finished, weights_only=True)
            module.model.load_state_dict(weights)
        else:
            self._fit(module, title, max_epochs, partial)
            if finished and partial and self.team.is_first:
                # By way of memory, since torch reports a full disk as an internal error.
                torch.save((module.model.state_dict(), module.record), content := io.BytesIO())
                with staged(finished) as path:
                    path.write_bytes(content.getbuffer())
                partial.unlink(missing_ok=True)
        self.epochs += int(module.record["epochs"])
        return module.record

    def _fit(
        self, module: TrainingModule, title: str, max_epochs: int | None, checkpoint: Path | None
    ) -> None:
        def report(record: dict[str, float]) -> None:
            losses = {
                key: record[key] for key in ("train_loss", "validation_loss") if key in record
            }
            bar.set_postfix(losses, refresh=False)
            bar.update(record["epochs"] - bar.n)
            stage = {"stage": self.count, "epoch": record["epochs"], **vars(module.penalty)}
            for logger in self.loggers:
                logger.log_metrics(stage | losses, self.epochs + int(record["epochs"]))

        settings: dict[str, Any] = {
            "num_sanity_val_steps": 0,
            "enable_model_summary": False,
            "enable_progress_bar": False,
            "inference_mode": False,
            **module.recipe.trainer,
            "logger": False,
            "callbacks": [
                *module.recipe.trainer.get("callbacks", []),
                AfterEpoch(report, checkpoint, self.checkpoint_seconds, self.team),
            ],
        }
        settings["max_epochs"] = max_epochs or settings["max_epochs"]
        hidden = None if self.progress else True  # None hides it from a file or a pipe
        with (
            quiet(),
            tqdm(desc=title, total=max_epochs, unit=" epochs", leave=False, disable=hidden) as bar,
        ):
            resume_from = checkpoint if checkpoint and checkpoint.exists() else None
            trainer = make_trainer(settings)
            if trainer.world_size != self.team.size:
                raise InputError("Only `mlchain train` trains on several devices. Use one here.")
            on_interrupt = signal.getsignal(signal.SIGINT)
            try:
                trainer.fit(module.train(), module.data, ckpt_path=resume_from, weights_only=True)
            except SIGTERMException:  # which would exit as if all were well
                raise SystemExit(128 + signal.SIGTERM) from None
            except SystemExit:
                if not trainer.interrupted:
                    raise
                # Lightning answers Ctrl-C by ignoring further ones and ending the process.
                signal.signal(signal.SIGINT, on_interrupt)
                raise KeyboardInterrupt from None
