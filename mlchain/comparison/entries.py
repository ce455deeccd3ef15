"""The models of a comparison, as users name them, and their fit on one fold."""

import time
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from mlchain.data.table import Dataset
from mlchain.devices import find_device
from mlchain.errors import InputError
from mlchain.evaluation import Scores, evaluate, suitable_decoders
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit
from mlchain.training.recipe import Recipe


class Fit(NamedTuple):
    """The scores on one fold's test rows, and the wall time of the training."""

    scores: Scores
    seconds: float


@dataclass(frozen=True)
class Entry:
    """A named recipe. `decoders` narrows those that suit it."""

    name: str
    recipe: Recipe
    decoders: tuple[str, ...] = ()

    def run(self, training: Dataset, test: Dataset, seed: int) -> Fit:
        start = time.perf_counter()
        predictor = fit(training, replace(self.recipe, seed=seed))
        seconds = time.perf_counter() - start
        predictor.to(find_device(self.recipe.trainer["accelerator"]))
        chosen = suitable_decoders(predictor, test)
        if self.decoders:
            dist = predictor.distribution(test.features.take(slice(1)))
            named = map(predictor.find_decoder, self.decoders)
            chosen = [d for d in named if hasattr(dist, d.needs) and dist.task in d.tasks]
        return Fit(evaluate(predictor, test, chosen or [predictor.find_decoder()]), seconds)


def read_entry(
    given: Any, shared: dict[str, Any], time_ordered: bool, decoders: tuple[str, ...]
) -> Entry:
    """From a model's config name, or a dict of `mlchain train` settings with an optional `name`.

    >>> read_entry({"model": "pcc", "encoder": "mlp", "encoder.hidden": 8}, {}, False, ()).name
    'pcc encoder=mlp encoder.hidden=8'
    """
    own = dict(given) if isinstance(given, dict) else {"model": given}
    if not isinstance(own.get("model"), str):
        raise InputError(
            f"Each of `models` is a name, or settings such as {{model:pcc,l2:1}}, not {given!r}."
        )
    others = [f"{key}={value}" for key, value in own.items() if key != "model"]
    name = str(own.pop("name", " ".join([own["model"], *others])))
    choices: dict[str, Any] = {"time_ordered": time_ordered}
    for key, value in (shared | own).items():
        group, _, option = str(key).partition(".")
        if group in ("seed", "time_ordered", "data"):
            raise InputError(
                f"All models share their folds, so set {key.replace('seed', 'seeds')}=... "
                "for the whole command."
            )
        if option:
            choices.setdefault(f"{group}_options", {})[option] = value
        elif isinstance(value, dict):
            raise InputError(f"Write the options of {group} with a dot, as {group}.option:value.")
        else:
            choices[group] = value
    rules = choices.pop("rules_options", {})
    if "hierarchy" in rules:
        raise InputError("A hierarchy changes the true labels, so compare does not take one.")
    recipe = make_recipe(**choices)
    return Entry(name, replace(recipe, rules=recipe.rules | rules), decoders)
