"""Choose the penalties, the head's "auto" options and the number of epochs on validation rows."""

import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, replace
from typing import Any

from mlchain.model import Model
from mlchain.training.module import Penalty

L2_RANGE = (1e-3, 1e5)
_WORTHWHILE = 1e-4


@dataclass(frozen=True)
class Trial:
    """A model fitted on the training part, and its loss on the validation part."""

    penalty: Penalty
    options: dict[str, Any]
    model: Model
    loss: float
    epochs: int

    @property
    def settings(self) -> dict[str, Any]:
        """What was chosen: the options and, for a model with weights, the penalty."""
        if not any(parameter.requires_grad for parameter in self.model.parameters()):
            return self.options
        penalty = asdict(self.penalty)
        return {k: v for k, v in penalty.items() if v or k != "focus"} | self.options

    def beats(self, other: "Trial") -> bool:
        return self.loss < other.loss - _WORTHWHILE * abs(other.loss) or math.isnan(other.loss)


Attempt = Callable[[Penalty, dict[str, Any], Trial | None], Trial]
"""Fits with a penalty and head options, starting from an earlier trial where that is sound."""


def search_penalty(attempt: Attempt, best: Trial, name: str, factor: float) -> Trial:
    """Multiply, or else divide, one penalty by `factor` for as long as that helps."""
    for step in (factor, 1 / factor):
        start = best
        while (
            L2_RANGE[0]
            <= (value := float(f"{getattr(best.penalty, name) * step:.2g}"))
            <= L2_RANGE[1]
        ):
            trial = attempt(replace(best.penalty, **{name: value}), best.options, best)
            if not trial.beats(best):
                break
            best = trial
        if best is not start:
            break
    return best


def search_option(attempt: Attempt, best: Trial, name: str, values: tuple[Any, ...]) -> Trial:
    """Try each further value of one option, until two in a row fail to help."""
    failures = 0
    for value in values[1:]:
        trial = attempt(best.penalty, best.options | {name: value}, None)
        best, failures = (trial, 0) if trial.beats(best) else (best, failures + 1)
        if failures == 2:
            break
    return best
