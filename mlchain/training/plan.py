"""Which kind of target `model=auto` faces, and which of its members suit the data."""

from dataclasses import replace
from typing import Any

import numpy as np
from torch import Tensor

from mlchain import heads
from mlchain.data.scaling import stored
from mlchain.data.table import Table
from mlchain.data.targets import binary
from mlchain.errors import InputError
from mlchain.registry import find, unknown
from mlchain.tasks import TASKS, Task
from mlchain.training.datamodule import Rows
from mlchain.training.defaults import make_recipe
from mlchain.training.label_tree import check_label_count
from mlchain.training.recipe import Recipe

ENOUGH_ROWS = 1000  # held out, to weigh the members on
_KINDS = ("labels", "reals")
_OPTIONS = ("task", "time_limit", *_KINDS)
_CHOICES = ("model", "encoder", "model_options", "encoder_options", "l2", "label_l2", "focus")


def is_auto(recipe: Recipe) -> bool:
    return recipe.model.type == "Ensemble"


def check_distributable(recipe: Recipe) -> None:
    if not descends(recipe):
        raise InputError(
            "This model is not fitted by gradient descent alone, so it cannot be distributed. "
            "Train it with trainer.devices=1; it can still predict on several."
        )


def can_stream(recipe: Recipe) -> bool:
    """Whether the last fit can take its rows from disk."""
    keeps_rows = recipe.self_training or recipe.encoder.type in ("Kernel", "Transformer")
    return descends(recipe) and not (keeps_rows or recipe.make_loss().rounds)


def descends(recipe: Recipe) -> bool:
    """Whether the model is one that learns from sums of gradients over rows."""
    return not (is_auto(recipe) or find(heads, recipe.model.type).fitted_by_prepare)


def fit_task(recipe: Recipe, targets: Table) -> Task:
    check_label_count(recipe, targets)
    return TASKS[_task_name(recipe, targets)].fit(targets)


def _task_name(recipe: Recipe, targets: Table) -> str:
    """The kind of target that the model is for or, if it takes either, that `targets` are."""
    if not is_auto(recipe):
        return find(heads, recipe.model.type).task
    if (given := recipe.model.arguments["task"]) is not None:
        if given not in _KINDS:
            raise unknown("model.task", given, _KINDS)
        return given
    if _is_binary(targets):
        return "labels"
    columns = [_is_binary(targets.select([place])) for place in range(len(targets.columns))]
    if any(columns):  # one mistyped label must not turn the job into a regression
        label, other = (targets.names[columns.index(kind)] for kind in (True, False))
        raise InputError(
            f"In {targets.source}, {label!r} holds only 0/1 labels and {other!r} holds other "
            "values. Set model.task=reals for numbers, or model.task=labels to find the stray cell."
        )
    return "reals"


def _is_binary(targets: Table) -> bool:
    try:
        binary(targets)
    except InputError:
        return False
    return True


def suitable_members(recipe: Recipe, task: str, rows: Rows) -> dict[str, Recipe]:
    """The recipes of the members whose `when` holds for `rows`, by name, in the plan's order."""
    for key in recipe.model.arguments.keys() - set(_OPTIONS):
        raise unknown("option", f"model.{key}", (f"model.{option}" for option in _OPTIONS))
    if not isinstance(plan := recipe.model.arguments[task], dict):
        raise InputError(f"Give model.{task} as members by name, such as {{a: {{model: br}}}}.")
    facts, suitable = _facts(rows, task), {}
    for name, entry in plan.items():
        if entry is None:
            continue
        if not isinstance(entry, dict):
            raise InputError(f"Give the member {name} as a mapping, such as {{model: br}}.")
        choices = dict(entry)
        ranges = choices.pop("when", None) or {}
        if not isinstance(ranges, dict):
            raise InputError(f"Give the `when` of {name} as ranges, such as {{rows: [0, 5000]}}.")
        for kind, given, known in (("fact", ranges, facts), ("key", choices, _CHOICES)):
            for key in given.keys() - set(known):
                raise unknown(f"{kind} of the member {name}:", key, known)
        own = make_recipe(**choices)
        if is_auto(own) or find(heads, own.model.type).task != task:
            raise InputError(f"The member {name} must be a single model of {task}.")
        if own.loss.type != "Logistic":
            raise InputError(f"{name} cannot be a member: it is not fitted by likelihood.")
        if all(_is_within(facts[fact], limits) for fact, limits in ranges.items()):
            fixed = {key: choices[key] for key in ("l2", "label_l2", "focus") if key in choices}
            shared = replace(recipe, encoder=own.encoder, model=own.model, focus=None)
            suitable[name] = replace(shared, **fixed)
    if not suitable:
        raise InputError(f"No member of model.{task} suits this data: {facts}.")
    return suitable


def _is_within(value: float, limits: Any) -> bool:
    match limits:
        case [int() | float() as least, int() | float() as most]:
            return least <= value <= most
    raise InputError(f"A member's `when` takes ranges such as rows: [0, 5000], not {limits!r}.")


def _facts(rows: Rows, task: str) -> dict[str, float]:
    (count, features), targets = rows.x.shape, rows.y.shape[1]
    facts = {"rows": count, "features": features, "targets": targets, "cells": count * targets}
    facts |= {"density": np.count_nonzero(stored(rows.x)) / (count * features)}
    # With more rows, fewer folds are used, and the cost of all folds stays level.
    facts |= {"work": min(count, ENOUGH_ROWS) * features * targets}
    facts |= {"gaps": float(rows.y.isnan().float().mean())}
    if task == "labels":
        return facts | {"label_sets": _distinct(rows.y == 1)}
    patterns = _distinct(rows.y.isnan().T)
    return facts | {"gap_patterns": patterns, "scales": patterns * features}


def _distinct(flags: Tensor) -> int:
    packed = np.ascontiguousarray(np.packbits(flags.numpy(), axis=1))
    return len(np.unique(packed.view(f"V{packed.shape[1]}")))  # a row's bytes as one value
