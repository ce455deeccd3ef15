"""Rules before training, and after it whatever is fitted on rows that the model never saw."""

from dataclasses import asdict, replace

import numpy as np
import torch
from torch import Tensor

from mlchain import decoders
from mlchain.data.given import no_features
from mlchain.data.splits import hold_out
from mlchain.data.table import Dataset
from mlchain.decisions import CONFORMAL, Decisions, any_rules, check_constrainable, make_rules
from mlchain.decoders.conformal import check_enough
from mlchain.decoders.label_wise import LabelWise
from mlchain.distributions import Calibration, Distribution, Factorized
from mlchain.errors import InputError
from mlchain.predictor import Predictor
from mlchain.tasks import Task
from mlchain.training.recipe import Recipe


def previewed(dist: Distribution, recipe: Recipe) -> Distribution:
    """An untrained model's `dist` as its decoder will get it. Refuses what could not be fitted."""
    if recipe.calibrate:
        dist = Calibration(torch.ones(dist.num_labels), torch.zeros(dist.num_labels))(dist)
    if any_rules(recipe.rules):
        check_constrainable(dist)
    if recipe.conformal is not None:
        CONFORMAL[dist.task]().check(dist)
    return dist


class HeldOut:
    """Splits `dataset` into `training` rows and the rest, and later `finish`es the predictor.

    A guarantee needs rows that nothing else was fitted on, drawn at random and not by strata.
    """

    def __init__(self, dataset: Dataset, recipe: Recipe, task: Task) -> None:
        self.recipe, names = recipe, dataset.targets.names
        if task.name != "labels" and (any_rules(recipe.rules) or recipe.calibrate):
            raise InputError(f"rules and calibrate are for 0/1 labels, not for {task.name}.")
        if task.name not in CONFORMAL and recipe.conformal is not None:
            raise InputError(f"conformal is for 0/1 labels and real targets, not for {task.name}.")
        self.decisions = Decisions(make_rules(names, recipe.rules))
        decoder = self._checked_decoder(names)
        levels = [] if recipe.conformal is None else [recipe.conformal]
        levels += [decoder.recall] if isinstance(decoder, decoders.RecallControl) else []
        tunes = recipe.calibrate or (decoder.needs_fit and not decoder.guarantees)
        self.training = dataset
        if tunes or levels:
            self._split(dataset, task, tunes, levels)
        if dataset.features.named and not dataset.features.columns:
            self.training = replace(self.training, features=no_features(len(self.training)))

    def _checked_decoder(self, names: list[str]) -> decoders.Decoder:
        if self.recipe.decoder["name"] == "auto":
            return decoders.Argmax()
        decoder = decoders.named(**self.recipe.decoder)
        if isinstance(decoder, LabelWise):  # a mistyped cost should not wait for the training
            decoder = decoder.for_labels(names)
            dist = self.decisions.apply(Factorized(torch.zeros(1, len(names))))
            (decoder.check if decoder.needs_fit else decoder)(dist)
        return decoder

    def _split(self, dataset: Dataset, task: Task, tunes: bool, levels: list[float]) -> None:
        recipe = self.recipe
        if dataset.weights is not None and len(np.unique(dataset.weights)) > 1:
            raise InputError("Thresholds, calibration and guarantees cannot take row weights.")
        y = task.encode(dataset.targets).numpy()
        labelled = np.flatnonzero(~np.isnan(y).all(1))
        count = round(len(labelled) * recipe.held_out_fraction)
        if not 1 + (tunes and bool(levels)) <= count < len(labelled):
            raise InputError(
                f"held_out_fraction={recipe.held_out_fraction:g} of {len(labelled)} labelled rows "
                "leaves too few to hold out, or none to train on."
            )
        if levels and not recipe.time_ordered:
            held = np.random.default_rng(recipe.seed).permutation(labelled)[:count]
        else:
            fraction = recipe.held_out_fraction
            held = labelled[hold_out(y[labelled], fraction, recipe.seed, recipe.time_ordered)[1]]
        cut = len(held) if not levels else len(held) // 2 if tunes else 0
        for level in levels:
            check_enough(level, int((~np.isnan(y[held[cut:]]).any(1)).sum()))
        if dataset.weights is not None:
            dataset = replace(dataset, weights=np.asarray(dataset.weights))
        self.training = dataset.take(np.setdiff1d(np.arange(len(y)), held))
        self.tuning, self.proving = dataset.take(held[:cut]), dataset.take(held[cut:])

    def finish(self, predictor: Predictor) -> Predictor:
        def seen(rows: Dataset) -> tuple[Distribution, Tensor]:
            y = self.decisions.with_parents(predictor.task.encode(rows.targets))
            return predictor.distribution(rows.features), y

        if self.recipe.calibrate:
            self.decisions = replace(
                self.decisions, calibration=Calibration.fit(*seen(self.tuning))
            )
        predictor.decisions = self.decisions
        if (decoder := predictor.find_decoder()).needs_fit:
            fitted = decoder.fit(*seen(self.proving if decoder.guarantees else self.tuning))
            predictor.decoder = {"name": decoder.name, **asdict(fitted)}
        if self.recipe.conformal is not None:
            region = CONFORMAL[predictor.task.name](self.recipe.conformal).fit(*seen(self.proving))
            predictor.decisions = replace(self.decisions, conformal=region)
        return predictor
