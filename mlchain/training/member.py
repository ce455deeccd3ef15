"""One of the models that `model=auto` tries."""

import copy
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from torch import Tensor

from mlchain.errors import InputError
from mlchain.model import Model
from mlchain.training.datamodule import Rows
from mlchain.training.kernel_features import KernelFeatures
from mlchain.training.mixing import Rule
from mlchain.training.procedure import Procedure
from mlchain.training.recipe import Recipe
from mlchain.training.selection import Trial
from mlchain.training.stages import Stages

Folds = list[tuple[np.ndarray, np.ndarray]]
MOST_ROWS = 4096  # of a fold, to weigh the members on


class OutOfTimeError(Exception):
    pass


@dataclass
class Deadline(Callback):
    """Past its `end`, it abandons a fit or, if that is `needed`, ends it where it is."""

    end: float
    needed: bool = False

    def check(self) -> None:
        if not self.needed and time.monotonic() > self.end:
            raise OutOfTimeError

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:  # type: ignore[override]
        self.check()
        trainer.should_stop |= time.monotonic() > self.end


class Member:
    """`model` is the first fold's until `refit`. `record` holds its answers on held-out rows."""

    trial: Trial
    model: Model
    record: Tensor

    def __init__(self, name: str, place: int, recipe: Recipe, stages: Stages) -> None:
        self.name, self.place, self.recipe, self.stages = name, place, recipe, stages

    def cross_validate(self, rows: Rows, folds: Folds, rule: Rule, deadline: Deadline) -> None:
        """Choose the settings on the first fold, and answer on every fold."""
        procedure, encoded = self._start(rows, deadline, "member")
        records = []
        for fold, parts in enumerate(folds):
            deadline.check()
            training, validation = map(encoded.rows.take, parts)
            if fold == 0:
                trial = self.trial = procedure.select(training, validation)
                self.model, deadline.needed = encoded.attach(copy.deepcopy(trial.model)), False
            else:
                trial = procedure.attempt(training, validation, trial.penalty, trial.options)
            with torch.no_grad():
                for batch in validation.take(slice(MOST_ROWS)).chunks(512, torch.device("cpu")):
                    dist = trial.model.eval()(batch.x)
                    if not hasattr(dist, "sample"):
                        raise InputError(f"{self.name} cannot be a member: it is no joint model.")
                    records.append(rule.record(dist, batch.y, self.place))
        self.record = torch.cat(records)

    def refit(self, rows: Rows, deadline: Deadline) -> None:
        procedure, encoded = self._start(rows, deadline, "refit")
        self.model = encoded.attach(procedure.refit(encoded.rows, self.trial))

    def _start(self, rows: Rows, deadline: Deadline, step: str) -> tuple[Procedure, KernelFeatures]:
        deadline.check()
        # With a folder each, stages keep their numbers wherever a time limit cuts a resumed run.
        checkpoints = self.stages.checkpoints and self.stages.checkpoints / f"{step}-{self.place}"
        if checkpoints:
            checkpoints.mkdir(exist_ok=True)
        stages = replace(self.stages, checkpoints=checkpoints, loggers=(), progress=False)
        trainer = self.recipe.trainer
        trainer = trainer | {"callbacks": [*trainer.get("callbacks", []), deadline]}
        encoded = KernelFeatures(replace(self.recipe, trainer=trainer), rows)
        return Procedure(encoded.recipe, stages), encoded
