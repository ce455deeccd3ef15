"""What a trained model keeps for deciding, beside its weights and its default decoder."""

import os
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import torch
from torch import Tensor

from mlchain.data.readers.hierarchy import read_hierarchy
from mlchain.decoders.conformal import Conformal, ConformalBox, ConformalSets
from mlchain.distributions import Calibration, Distribution, Factorized, Rules
from mlchain.errors import InputError
from mlchain.registry import construct

CONFORMAL: dict[str, type[Conformal]] = {"labels": ConformalSets, "reals": ConformalBox}


def any_rules(settings: Any) -> bool:
    if not isinstance(settings, dict):
        raise InputError(f"rules must be a mapping such as {{'at_least': 1}}, not {settings!r}.")
    return any(value not in (None, {}, []) for value in settings.values())


def make_rules(names: Sequence[str], settings: dict[str, Any]) -> Rules | None:
    """Checked rules, if `settings` hold any. The hierarchy may be a file."""
    if not any_rules(settings):
        return None
    if isinstance(path := settings.get("hierarchy"), str | os.PathLike):
        settings = settings | {"hierarchy": read_hierarchy(path)}
        if not settings["hierarchy"]:
            raise InputError(f"{path} puts no label below another, so it holds no hierarchy.")
    rules = construct(Rules, {"labels": names, **settings}, "rules.")
    Factorized(torch.zeros(0, len(names))).constrain(rules)  # refuses what no set obeys
    return rules


@dataclass(frozen=True)
class Decisions:
    """`calibration` and `rules` change every distribution. `conformal` is a fitted region."""

    rules: Rules | None = None
    calibration: Calibration | None = None
    conformal: Conformal | None = None

    def apply(self, dist: Any) -> Distribution:
        if self.calibration:
            dist = self.calibration(dist)
        if self.rules:
            check_constrainable(dist)
            dist = dist.constrain(self.rules)
        return dist

    def with_parents(self, y: Tensor) -> Tensor:
        """Labels to learn from or score on. Columns that the model lacks stay as they are."""
        if not (self.rules and self.rules.children):
            return y
        count = len(self.rules.names)
        return torch.cat([self.rules.with_parents(y[:, :count]), y[:, count:]], 1)

    def to_json(self) -> dict[str, Any]:
        return {
            "rules": self.rules and self.rules.to_json(),
            "calibration": self.calibration and [part.tolist() for part in self.calibration],
            "conformal": self.conformal and asdict(self.conformal),
        }

    @classmethod
    def from_json(cls, data: dict[str, Any], names: Sequence[str], task: str) -> "Decisions":
        rules, calibration, conformal = map(data.get, ("rules", "calibration", "conformal"))
        return cls(
            Rules(names, **rules) if rules else None,
            Calibration(*map(torch.tensor, calibration)) if calibration else None,
            CONFORMAL[task](**conformal) if conformal else None,
        )


def check_constrainable(dist: Distribution) -> None:
    if not hasattr(dist, "constrain"):
        raise InputError(
            f"Rules need a probability for each label set, which a {type(dist).__name__} does not "
            "give. Choose another model or loss, or drop the rules. A hierarchy in the labels' XML "
            "file is dropped by rules.hierarchy={}."
        )
