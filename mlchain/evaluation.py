"""Decoders against metrics on labelled rows."""

import torch
from torch.nn import functional

from mlchain import decoders
from mlchain.data.table import Dataset
from mlchain.decoders import Decoder
from mlchain.errors import InputError
from mlchain.predictor import Predictor

Scores = dict[str, dict[str, float]]


def suitable_decoders(predictor: Predictor, dataset: Dataset) -> list[Decoder]:
    """The model's own decoder, and every other that adds something for this kind of model."""
    dist = predictor.distribution(dataset.features.take(slice(1)))
    every = map(predictor.find_decoder, decoders.BY_NAME)
    return [d for d in every if d.is_informative(dist) or d.name == predictor.decoder["name"]]


def evaluate(predictor: Predictor, dataset: Dataset, chosen: list[Decoder] | None = None) -> Scores:
    """`{decoder: {metric: value}}`. A label that the model lacks counts as never predicted."""
    task = predictor.task
    truth, encoded = task.truth(dataset.targets), task.encode(dataset.targets)
    if truth.isnan().all():
        raise InputError(f"{dataset.targets.source} has no labels to score the predictions on.")
    chosen = chosen or suitable_decoders(predictor, dataset)
    metrics = {decoder.name: task.metrics(decoder.gives) for decoder in chosen}
    known = len(predictor.label_names)
    shared = task.likelihood_metrics(predictor.distribution(dataset.features.take(slice(1))))
    for rows, dist in predictor.batches(dataset.features):
        for decoder in chosen:
            never = 0 if decoder.gives == "targets" else -torch.inf
            output = task.measured(decoder(dist))
            output = functional.pad(output, (0, truth.shape[1] - known), value=never)
            for metric in metrics[decoder.name].values():
                metric.update(output, truth[rows])
        for metric in shared.values():
            metric.to(dist.device).update(dist, encoded[rows, :known].to(dist.device))
    return {
        name: {key: float(metric.compute()) for key, metric in (group | shared).items()}
        for name, group in metrics.items()
    }
