"""From a data set and a recipe to a predictor."""

from dataclasses import replace

import numpy as np
import torch

from mlchain import heads
from mlchain.data.preprocessing import Preprocessor
from mlchain.data.schema import Schema
from mlchain.data.table import Dataset
from mlchain.errors import InputError
from mlchain.predictor import Predictor
from mlchain.registry import find
from mlchain.tasks import TASKS
from mlchain.training.datamodule import Rows
from mlchain.training.procedure import Procedure
from mlchain.training.recipe import Recipe
from mlchain.training.stages import Stages


def fit(dataset: Dataset, recipe: Recipe, stages: Stages | None = None) -> Predictor:
    """Train as `recipe` says. The caller's random number generators are left as they were."""
    stages = stages or Stages()
    if len(dataset.features) != len(dataset.targets):
        raise InputError(
            f"Found input variables with inconsistent numbers of samples: {len(dataset.features)} "
            f"rows of features and {len(dataset.targets)} of targets."
        )
    weight = _row_weights(dataset)
    if not weight.all():
        dataset, weight = replace(dataset, weights=weight).take(weight > 0), weight[weight > 0]
    preprocessor = Preprocessor.fit(dataset.features, recipe.standardize)
    task = TASKS[find(heads, recipe.model.type).task].fit(dataset.targets)
    y = task.encode(dataset.targets)
    labelled = ~y.isnan().all(1)
    if not labelled.any():
        raise InputError(f"{dataset.targets.source} has no observed target to learn from.")
    stages.say(preprocessor.describe())
    rows = Rows(preprocessor.transform(dataset.features), y, torch.from_numpy(weight))
    if not labelled.all():
        rows = rows.take(labelled.numpy())
    gpus = 0 if recipe.trainer["accelerator"] == "cpu" else torch.cuda.device_count()
    with torch.random.fork_rng(devices=range(gpus)):
        model, decoder, chosen = Procedure(recipe, stages).run(rows)
    features = dataset.features
    schema = dataset.schema or Schema(features.columns, dataset.targets.columns, features.named)
    return Predictor(schema, preprocessor, task, model, decoder, chosen)


def _row_weights(dataset: Dataset) -> np.ndarray:
    if dataset.weights is None:
        return np.ones(len(dataset), np.float32)
    weight = np.asarray(dataset.weights).astype(np.float32)
    if weight.shape != (len(dataset),):
        raise InputError(f"Expected {len(dataset)} sample weights, not shape {weight.shape}.")
    if not (np.isfinite(weight) & (weight >= 0)).all() or not weight.any():
        raise InputError("Sample weights must be finite and not negative, and not all zero.")
    return weight
