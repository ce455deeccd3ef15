"""Semi-supervised learning: the model labels the rows that have no labels, and is fitted again."""

from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from mlchain.errors import InputError
from mlchain.model import Model, Part
from mlchain.training.datamodule import Rows
from mlchain.training.module import Penalty
from mlchain.training.procedure import Procedure
from mlchain.training.recipe import Recipe
from mlchain.training.stages import Stages


def self_train(
    model: Model, chosen: dict[str, Any], rows: Rows, recipe: Recipe, stages: Stages
) -> Model:
    """Refit `recipe.self_training` times, with the settings `chosen` on the labelled rows."""
    unlabelled = rows.y.isnan().all(1)
    known, unknown = rows.take(~unlabelled.numpy()), rows.take(unlabelled.numpy())
    weights = known.weight[:, None] * ~known.y.isnan()
    rates = (known.y.nan_to_num(0) * weights).sum(0) / weights.sum(0).clamp(min=1e-30)
    options = {key: value for key, value in chosen.items() if key not in Penalty.__annotations__}
    recipe = replace(
        recipe,
        model=Part(recipe.model.type, recipe.model.arguments | options),
        l2=chosen.get("l2"),
        label_l2=chosen.get("label_l2"),
        focus=chosen.get("focus"),
    )
    for turn in range(1, recipe.self_training + 1):
        stages.say(f"Self-training on {len(unknown):,} rows without labels, round {turn}")
        y = rows.y.clone()
        y[unlabelled] = likeliest_rows(_marginals(model, unknown), rates)
        model = Procedure(recipe, stages).run(replace(rows, y=y))[0]
    return model


def likeliest_rows(marginals: Tensor, rates: Tensor) -> Tensor:
    """Give each label to its likeliest rows, as often as `rates` says.

    Deciding at 1/2 instead would lose more of a rare label in every round.
    """
    ranks = marginals.argsort(dim=0, descending=True, stable=True).argsort(0)
    return (ranks < (rates * len(marginals)).round()).float()


@torch.no_grad()
def _marginals(model: Model, rows: Rows) -> Tensor:
    if model.head.task != "labels":
        raise InputError("self_training needs 0/1 labels. Set it to 0.")
    parts = []
    for batch in rows.chunks(1024, torch.device("cpu")):
        dist = model.cpu().eval()(batch.x)
        dist.require("marginals", "self_training")
        parts.append(dist.marginals())
    return torch.cat(parts)
