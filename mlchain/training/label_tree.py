"""Training a label tree, whose labels stay sparse, and refusing too many to any other model."""

import os
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array

from mlchain import decoders, heads
from mlchain.data.preprocessing import Preprocessor
from mlchain.data.readers.hierarchy import read_hierarchy
from mlchain.data.readers.labels import listed
from mlchain.data.scaling import stored
from mlchain.data.sparse_labels import is_labelled, sparse_binary
from mlchain.data.table import Dataset, Table
from mlchain.data.tensors import to_features
from mlchain.decisions import Decisions
from mlchain.errors import InputError
from mlchain.heads.label_tree import LabelTree
from mlchain.label_tree.hierarchy import unused_names
from mlchain.label_tree.sparse import is_bag
from mlchain.model import Model, Part
from mlchain.ranked import MANY_LABELS
from mlchain.registry import find
from mlchain.tasks import Classes, Task
from mlchain.training.recipe import Recipe
from mlchain.training.stages import Stages

MAX_LABELS, MAX_INDEPENDENT_LABELS = 16_384, 50_000


def is_tree(recipe: Recipe) -> bool:
    return recipe.model.type in ("LabelTree", "ClassTree")


def check_label_count(recipe: Recipe, targets: Table) -> None:
    most = MAX_INDEPENDENT_LABELS if recipe.model.type == "BinaryRelevance" else MAX_LABELS
    has_labels = find(heads, recipe.model.type).task == "labels"
    if len(targets.columns) > most and has_labels and not is_tree(recipe):
        raise InputError(
            f"{targets.source} has {len(targets.columns):,} labels, and this model takes at most "
            f"{most:,}, since it scores every label of every row. Use model=label_tree."
        )


def fit_tree(
    dataset: Dataset,
    weight: np.ndarray,
    task: Task,
    decisions: Decisions,
    recipe: Recipe,
    stages: Stages,
) -> tuple[Preprocessor, Model, dict[str, Any], dict[str, Any]]:
    """The preprocessor, the model, its decoder and the penalties that it chose."""
    if recipe.loss != Part("Logistic", dict.fromkeys(recipe.loss.arguments)):
        raise InputError("A tree fits its nodes by plain log loss. Leave loss=logistic.")
    if recipe.self_training:
        raise InputError("A tree cannot learn from rows without labels. Leave self_training=0.")
    options: dict[str, Any] = recipe.model.arguments | {"l2": recipe.l2}
    if isinstance(options["hierarchy"], str | os.PathLike):
        options["hierarchy"] = read_hierarchy(options["hierarchy"])
    y: Any
    if isinstance(task, Classes):
        y, options["names"] = task.encode(dataset.targets), task.names
    else:
        labels, rows = _labelled(dataset.targets, decisions)
        y, options["names"] = to_features(labels), dataset.targets.names
    values = dataset.features.values  # centring a common word would hide that this is a bag
    bag = options["tf_idf"] is not False and is_bag(torch.tensor(stored(values)), values.shape)
    preprocessor = Preprocessor.fit(dataset.features, recipe.standardize and not bag)
    stages.say(preprocessor.describe())
    x = preprocessor.transform(dataset.features)
    if y.shape[0] < len(weight):
        x, weight = x[rows], weight[rows]
    stages.say(f"Growing a tree on {len(weight):,} rows, and fitting its nodes")
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(recipe.seed)
        age = (
            torch.arange(len(weight)).flip(0)
            if recipe.time_ordered
            else torch.randperm(len(weight))
        )
        options["held_out"] = age < int(recipe.validation_fraction * len(weight))
        head = replace(recipe.model, arguments=options)
        model = Model.prepare(to_features(x), y, recipe.encoder, head, True, torch.tensor(weight))
    names = task.names[0] if isinstance(task, Classes) else dataset.targets.names
    if options["hierarchy"] and (unused := unused_names(options["hierarchy"], names)):
        stages.say(f"Left out of the hierarchy, as no row has them: {listed(unused)}")
    arguments = model.parts["head"].arguments
    chosen = {
        f"{name.removesuffix('penalties')}l2_level_{level}": l2
        for name in arguments
        if name.endswith("penalties")
        for level, l2 in enumerate(arguments[name], 1)
    }
    stages.say(", ".join(f"{name}={l2:g}" for name, l2 in chosen.items()))
    decoder = recipe.decoder
    if decoder["name"] == "auto":
        many = isinstance(model.head, LabelTree) and model.head.tree.num_labels > MANY_LABELS
        decoder = ({"k": 5} if many else {}) | decoder | {"name": "top_k" if many else "joint_mode"}
    decoders.named(**decoder).check(model(to_features(x[:1])))
    return preprocessor, model, decoder, chosen


def _labelled(targets: Table, decisions: Decisions) -> tuple[csr_array, np.ndarray]:
    """The labels of the rows that have any, with the parents that rules imply, and those rows."""
    y = sparse_binary(targets)
    rows = np.flatnonzero(is_labelled(y))
    if not len(rows):
        raise InputError(f"{targets.source} has no observed target to learn from.")
    y = y[rows]
    if decisions.rules:
        y = y @ csr_array(decisions.rules.needs.numpy())
        y.data = np.minimum(y.data, 1)
    return y, rows
