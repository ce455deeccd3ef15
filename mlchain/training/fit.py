"""From a data set and a recipe to a predictor."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mlchain import heads
from mlchain.data.preprocessing import Preprocessor
from mlchain.data.schema import Schema
from mlchain.data.table import Dataset, Table
from mlchain.data.text import TfIdf
from mlchain.errors import InputError
from mlchain.model import Model
from mlchain.precision import plain_torch
from mlchain.predictor import Predictor
from mlchain.registry import construct, find
from mlchain.training.auto import Auto
from mlchain.training.copies import without_copies
from mlchain.training.datamodule import Rows
from mlchain.training.held_out import HeldOut
from mlchain.training.kernel_features import KernelFeatures
from mlchain.training.label_tree import fit_tree, is_tree
from mlchain.training.on_disk import fit_rest
from mlchain.training.plan import fit_task, is_auto
from mlchain.training.pretrained import Pretrained
from mlchain.training.procedure import MAX_LBFGS_WEIGHTS, Procedure
from mlchain.training.recipe import Recipe
from mlchain.training.self_training import self_train
from mlchain.training.stages import Stages

MIN_TERMS = 4096


@plain_torch()
def fit(
    dataset: Dataset,
    recipe: Recipe,
    stages: Stages | None = None,
    rest: Iterable[Callable[[], Dataset]] | None = None,
) -> Predictor:
    """Train as `recipe` says. The caller's random number generators are left as they were.

    With `rest`, `dataset` is a sample that settles all but the weights, which learn from both.
    """
    stages = stages or Stages()
    if len(dataset.features) != len(dataset.targets):
        raise InputError(
            f"Found input variables with inconsistent numbers of samples: {len(dataset.features)} "
            f"rows of features and {len(dataset.targets)} of targets."
        )
    weight = row_weights(dataset)
    if not weight.all():
        dataset = replace(dataset, weights=weight).take(weight > 0)
    held_out = HeldOut(dataset, recipe, fit_task(recipe, dataset.targets))
    given, dataset = dataset, held_out.training
    task, weight = fit_task(recipe, dataset.targets), row_weights(dataset)
    features = given.features
    schema = dataset.schema or Schema(features.columns, dataset.targets.columns, features.named)
    if is_tree(recipe):
        fitted = fit_tree(dataset, weight, task, held_out.decisions, recipe, stages)
        return held_out.finish(Predictor(schema, fitted[0], task, *fitted[1:]))
    y = held_out.decisions.with_parents(task.encode(dataset.targets))
    gpus = 0 if recipe.trainer["accelerator"] == "cpu" else torch.cuda.device_count()
    with torch.random.fork_rng(devices=range(gpus)):
        pretrained, fit_text = None, _tf_idf(dataset.features, y, recipe)
        if recipe.encoder.type == "Transformer":
            pretrained = construct(Pretrained, recipe.encoder.arguments, "encoder.")
        preprocessor = Preprocessor.fit(
            dataset.features, recipe.standardize, pretrained.fit_text if pretrained else fit_text
        )
        if y.isnan().all():
            raise InputError(f"{dataset.targets.source} has no observed target to learn from.")
        stages.say(preprocessor.describe())
        rows = Rows(preprocessor.transform(dataset.features), y, torch.from_numpy(weight))
        if not recipe.self_training:
            rows = rows.labelled()
        if pretrained:
            starts = preprocessor.token_starts()
            recipe, rows = pretrained.prepare(recipe, rows, starts, stages.progress)
        if is_auto(recipe):
            model, decoder, chosen = Auto(recipe, task.name, stages).run(rows)
        else:
            model, decoder, chosen = _fit_one(recipe, rows, stages)
        if pretrained:
            pretrained.attach(model)

        def prepare(piece: Dataset) -> Rows:
            y = held_out.decisions.with_parents(task.encode(piece.targets)[:, : rows.y.shape[1]])
            return Rows(preprocessor.transform(piece.features), y, torch.ones(len(y)))

        if rest is not None:
            fit_rest(rest, prepare, stages)
    return held_out.finish(Predictor(schema, preprocessor, task, model, decoder, chosen))


def _fit_one(
    recipe: Recipe, rows: Rows, stages: Stages
) -> tuple[Model, dict[str, Any], dict[str, Any]]:
    if find(heads, recipe.model.type).local:
        rows = without_copies(rows)
    encoded = KernelFeatures(recipe, rows)
    model, decoder, chosen = Procedure(encoded.recipe, stages).run(encoded.rows.labelled())
    if rows.y.isnan().all(1).any() and recipe.self_training:
        model = self_train(model, chosen, encoded.rows, encoded.recipe, stages)
    return encoded.attach(model), decoder, chosen


def _tf_idf(features: Table, y: Tensor, recipe: Recipe) -> Callable[[np.ndarray], TfIdf]:
    """TF-IDF with no more terms than leave a linear model small enough for L-BFGS."""
    is_linear = recipe.encoder.type == "Identity" and find(heads, recipe.model.type).full_batch
    if not (is_linear and features.texts and y.numel()):
        return TfIdf.fit
    others = sum(len(column.categories) + 8 for column in features.columns)
    room = (MAX_LBFGS_WEIGHTS // y.shape[1] - y.shape[1] - others) // len(features.texts)
    # A term that is commoner than every label says the least about them, and costs the most.
    share = max(0.02, int(y.count_nonzero(0).max()) / len(y))
    return partial(TfIdf.fit, max_terms=max(MIN_TERMS, room), max_share=share)


def row_weights(dataset: Dataset) -> np.ndarray:
    if dataset.weights is None:
        return np.ones(len(dataset), np.float32)
    weight = np.asarray(dataset.weights).astype(np.float32)
    if weight.shape != (len(dataset),):
        raise InputError(f"Expected {len(dataset)} sample weights, not shape {weight.shape}.")
    if not (np.isfinite(weight) & (weight >= 0)).all() or not weight.any():
        raise InputError("Sample weights must be finite and not negative, and not all zero.")
    return weight
