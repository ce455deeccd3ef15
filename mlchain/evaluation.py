"""Decoders against metrics on labelled rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from types import SimpleNamespace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from mlchain import decoders, ranked
from mlchain.data.table import Dataset
from mlchain.decoders import Decoder
from mlchain.errors import InputError
from mlchain.predictor import Predictor
from mlchain.readout import decode_all, is_independent, score_draws

Scores = dict[str, dict[str, float]]
Metrics = dict[str, dict[str, Any]]  # the same, as torchmetrics objects that can take more rows

_HIGHER_IS_BETTER = ("f1", "jaccard", "precision", "r2", "accuracy")
_OF_THE_DISTRIBUTION = ("energy_score", "coverage_90", "log_loss")
_KEPT = ("marginals", "marginal_mode", "joint_mode", "f_measure", "mean", "log_prob")


@dataclass(frozen=True)
class Evaluation:
    """The scores, and what was computed for each row on the way.

    `truth` holds the targets as the metrics take them, and `encoded` as the model does. `kept` has
    the `prediction` of `decoder` and, as far as the model gives them, the `marginals`, `log_prob`,
    the usual decoders' outputs and the scores of `readout.score_draws`.
    """

    metrics: Metrics
    dataset: Dataset
    truth: Tensor
    encoded: Tensor
    decoder: str | None
    independent: bool
    kept: dict[str, Tensor]

    @cached_property
    def scores(self) -> Scores:
        return compute(self.metrics)


def compute(metrics: Metrics) -> Scores:
    return {name: {k: float(m.compute()) for k, m in row.items()} for name, row in metrics.items()}


def suitable_decoders(predictor: Predictor, dataset: Dataset) -> list[Decoder]:
    """The model's own decoder, and every other that adds something for this kind of model."""
    dist = predictor.distribution(dataset.features.take(slice(1)))
    every = map(predictor.find_decoder, decoders.BY_NAME)
    whole = (d for d in every if d.gives != "partial")
    return [d for d in whole if d.is_informative(dist) or d.name == predictor.decoder["name"]]


def evaluate(predictor: Predictor, dataset: Dataset, chosen: list[Decoder] | None = None) -> Scores:
    """`{decoder: {metric: value}}`. A label that the model lacks counts as never predicted."""
    return evaluate_rows(predictor, dataset, chosen, keep=False).scores


@torch.no_grad()
def evaluate_rows(
    predictor: Predictor, dataset: Dataset, chosen: list[Decoder] | None = None, keep: bool = True
) -> Evaluation:
    """As `evaluate`, but it hands on what a report needs."""
    task, known = predictor.task, len(predictor.label_names)
    dataset = ranked.with_parents(predictor, dataset)
    at_k = ranked.metrics(predictor, dataset, chosen)
    if ranked.is_too_wide(predictor, dataset, chosen):
        nothing = torch.empty(len(dataset), 0)
        return Evaluation(at_k, dataset, nothing, nothing, None, True, {})
    truth, encoded = task.truth(dataset.targets), task.encode(dataset.targets)[:, :known]
    truth, encoded = map(predictor.decisions.with_parents, (truth, encoded))
    if any(decoder.gives == "partial" for decoder in chosen or ()):
        raise InputError("Metrics need a decision on every label. Choose another decoder.")
    if truth.isnan().all():
        raise InputError(f"{dataset.targets.source} has no labels to score the predictions on.")
    chosen = chosen or suitable_decoders(predictor, dataset)
    metrics = {decoder.name: task.metrics(decoder.gives) for decoder in chosen}
    first = predictor.distribution(dataset.features.take(slice(1)))
    shared = task.likelihood_metrics(first)
    deciding = [decoder.name for decoder in chosen if decoder.gives == "targets"]
    own = next((name for name in (predictor.decoder["name"], *deciding) if name in deciding), None)
    kept: dict[str, Tensor] = {}
    for rows, dist in predictor.batches(dataset.features):
        outputs, y = decode_all(dist, chosen, marginals=keep), encoded[rows].to(dist.device)
        for decoder in chosen:
            never = 0 if decoder.gives == "targets" else -torch.inf
            output = task.measured(outputs[decoder.name])
            output = functional.pad(output, (0, truth.shape[1] - known), value=never)
            for metric in metrics[decoder.name].values():
                metric.update(output, truth[rows])
        for key, metric in shared.items():
            asked: Any = dist
            if key == "log_loss":
                outputs["log_prob"] = log_prob = asked.log_prob(y)
                asked = SimpleNamespace(log_prob=lambda _, found=log_prob: found)
            metric.to(dist.device).update(asked, y)
        parts = _to_keep(dist, outputs, own) if keep else {}
        if keep and hasattr(dist, "quantiles"):
            parts |= score_draws(dist, y, len(truth), seed=rows.start or 0)
        for key, part in parts.items():
            if key not in kept:
                kept[key] = torch.empty(len(truth), *part.shape[1:], dtype=part.dtype)
            kept[key][rows] = part.cpu()
    metrics = {name: group | shared for name, group in metrics.items()}
    metrics |= {name: metrics.get(name, {}) | row for name, row in at_k.items()}
    return Evaluation(metrics, dataset, truth, encoded, own, is_independent(first), kept)


def _to_keep(dist: Any, outputs: dict[str, Tensor], own: str | None) -> dict[str, Tensor]:
    parts = {key: outputs[key] for key in _KEPT if key in outputs}
    if own is not None:
        parts["prediction"] = outputs[own]
    if dist.task == "labels":
        sets = parts.keys() - {"marginals", "log_prob"}
        parts |= {key: parts[key].to(torch.uint8) for key in sets}
    return parts


def higher_is_better(metric: str) -> bool:
    return metric.endswith(_HIGHER_IS_BETTER) or "_at_" in metric


def split_shared(scores: Scores) -> tuple[Scores, dict[str, float]]:
    """The figures that depend on the decoder, and those of the distribution itself."""
    figures = {k: v for row in scores.values() for k, v in row.items()}
    shared = {k: v for k, v in figures.items() if k in _OF_THE_DISTRIBUTION or "_at_" in k}
    own = {d: {k: v for k, v in r.items() if k not in shared} for d, r in scores.items()}
    return {decoder: row for decoder, row in own.items() if row}, shared


def best_of(scores: Scores, metric: str) -> list[str]:
    """The decoders that lead on `metric` to four decimals, or none if all are level."""
    values = {name: round(row.get(metric, math.nan), 4) for name, row in scores.items()}
    known = {value for value in values.values() if not math.isnan(value)}
    best = (max if higher_is_better(metric) else min)(known) if len(known) > 1 else None
    return [name for name, value in values.items() if value == best]
