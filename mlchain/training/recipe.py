"""Everything that decides how a model is trained."""

import math
from dataclasses import dataclass
from typing import Any

from mlchain import losses
from mlchain.errors import InputError, check_count, check_switch
from mlchain.model import Part
from mlchain.registry import construct, find, unknown


def check_number(name: str, value: Any, below: float = math.inf) -> None:
    if isinstance(value, bool) or not hasattr(value, "__float__") or not 0 <= value < below:
        limit = "" if below == math.inf else f" and below {below:g}"
        raise InputError(f"{name} must be a number of at least 0{limit}, not {value!r}.")


@dataclass(frozen=True)
class Optimizer:
    name: str
    learning_rate: float
    batch_size: int
    patience: int

    def __post_init__(self) -> None:
        if self.name not in (names := ("auto", "lbfgs", "adam")):
            raise unknown("optimizer", self.name, names)
        check_number("optimizer.learning_rate", self.learning_rate)
        check_count("optimizer.batch_size", self.batch_size)
        check_count("optimizer.patience", self.patience)


@dataclass(frozen=True)
class Recipe:
    """The training keys of `configs/train.yaml`, which documents them and holds the defaults."""

    encoder: Part
    model: Part
    loss: Part
    decoder: dict[str, Any]
    optimizer: Optimizer
    trainer: dict[str, Any]
    l2: float | None
    label_l2: float | None
    focus: float | None
    standardize: bool
    validation_fraction: float
    time_ordered: bool
    self_training: int
    rules: dict[str, Any]
    calibrate: bool
    conformal: float | None
    held_out_fraction: float
    seed: int

    def __post_init__(self) -> None:
        for name in ("l2", "label_l2"):
            if getattr(self, name) is not None:
                check_number(name, getattr(self, name))
        for name in ("standardize", "time_ordered", "calibrate"):
            check_switch(name, getattr(self, name))
        if self.focus is not None:
            check_number("focus", self.focus, below=10)
        check_number("validation_fraction", self.validation_fraction, below=1)
        check_number("held_out_fraction", self.held_out_fraction, below=1)
        if self.conformal is not None:
            check_number("conformal", self.conformal, below=1)
        check_count("self_training", self.self_training, least=0, most=100)
        check_count("seed", self.seed, least=0, most=2**32 - 1)
        check_count("trainer.max_epochs", self.trainer["max_epochs"])

    @classmethod
    def of(cls, settings: dict[str, Any]) -> "Recipe":
        parts = {role: Part.of(settings[role]) for role in ("encoder", "model", "loss")}
        optimizer = construct(Optimizer, settings["optimizer"], "optimizer.")
        return construct(cls, settings | parts | {"optimizer": optimizer}, "")

    def make_loss(self) -> losses.Loss:
        return construct(find(losses, self.loss.type), self.loss.arguments, "loss.")
