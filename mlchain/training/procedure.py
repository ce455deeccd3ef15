"""From prepared rows to a model: select on a validation part, then fit on all rows."""

import copy
import math
from dataclasses import replace
from functools import partial
from typing import Any

import torch

from mlchain import decoders, heads
from mlchain.data.splits import hold_out
from mlchain.data.tensors import to_features
from mlchain.errors import InputError
from mlchain.losses import Squared
from mlchain.model import Model, Part
from mlchain.registry import find
from mlchain.training.datamodule import DataModule, Rows
from mlchain.training.focus import can_focus, focused
from mlchain.training.held_out import previewed
from mlchain.training.module import Penalty, TrainingModule
from mlchain.training.recipe import Recipe
from mlchain.training.selection import Trial, search_option, search_penalty
from mlchain.training.stages import Stages

AUTO_DECODERS = ("mean", "joint_mode", "f_measure", "argmax")
MIN_VALIDATION_ROWS = 4
SELECTION_LABELS, SELECTION_WEIGHTS = 128, 2**22
MAX_LBFGS_WEIGHTS = 2**24  # it keeps 25 copies of them


class Procedure:
    def __init__(self, recipe: Recipe, stages: Stages) -> None:
        self.recipe, self.stages, self.loss = recipe, stages, recipe.make_loss()
        candidates = find(heads, recipe.model.type).candidates
        arguments = recipe.model.arguments
        self.candidates = {k: v for k, v in candidates.items() if arguments.get(k) == "auto"}
        self.options = {name: values[0] for name, values in self.candidates.items()}
        l2 = 1.0 if recipe.l2 is None else recipe.l2
        label_l2 = l2 if recipe.label_l2 is None else recipe.label_l2
        self.penalty = Penalty(l2, label_l2, recipe.focus or 0.0)

    def run(self, rows: Rows) -> tuple[Model, dict[str, Any], dict[str, Any]]:
        recipe, model = self.recipe, self._prepare(rows, self.options)
        decoder = self._check_combination(model, rows)
        settled = not _trainable(model) or (recipe.l2 is not None and self._full_batch(model))
        too_few = len(rows) * recipe.validation_fraction < MIN_VALIDATION_ROWS
        best = Trial(self.penalty, self.options, model, math.nan, 0)
        if not too_few and (self.candidates or not settled):
            some = self._label_sample(model, rows)
            parts = hold_out(
                some.y.numpy(), recipe.validation_fraction, recipe.seed, recipe.time_ordered
            )
            best = self.select(*map(some.take, parts))
        model = self.refit(rows, best, model if best.options == self.options else None)
        return model, decoder, best.settings

    def decoder(self, rows: Rows) -> dict[str, Any]:
        """The default decoder of the model that `run` would give."""
        return self._check_combination(self._prepare(rows, self.options), rows)

    def refit(self, rows: Rows, best: Trial, prepared: Model | None = None) -> Model:
        """Fit all `rows` with the settings of `best`, and from its weights where that is sound."""
        model = prepared or self._prepare(rows, best.options)
        if _trainable(model):
            if self._full_batch(model) and _same_arguments(model, best.model):
                model.load_state_dict(best.model.state_dict())
            self.stages.say(f"Fitting all {len(rows):,} rows with {listed(best.settings)}")
            epochs = None if self._full_batch(model) else best.epochs or None
            self._descend(model, rows, None, best.penalty, epochs)
            if caveat := self.loss.caveat(model.cpu().eval()(to_features(rows.x[:1]))):
                self.stages.say(caveat)
        return model

    def _label_sample(self, model: Model, rows: Rows) -> Rows:
        """In a huge model whose labels are fitted apart, some of each frequency choose for all."""
        settings = (*self.recipe.model.arguments.values(), *self.recipe.loss.arguments.values())
        by_label = self.candidates or any(isinstance(value, list | tuple) for value in settings)
        apart = model.head.separable and self._full_batch(model)
        huge = rows.y.shape[1] > 2 * SELECTION_LABELS and _size(model) > SELECTION_WEIGHTS
        if by_label or not (apart and huge):
            return rows
        ranks = (torch.arange(SELECTION_LABELS) + 0.5) * rows.y.shape[1] / SELECTION_LABELS
        columns = rows.y.nansum(0).argsort(stable=True)[ranks.long()].sort().values
        return replace(rows, y=rows.y[:, columns])

    def attempt(
        self,
        training: Rows,
        validation: Rows,
        penalty: Penalty,
        options: dict[str, Any],
        earlier: Trial | None = None,
    ) -> Trial:
        if earlier is not None and self._full_batch(earlier.model):
            model = copy.deepcopy(earlier.model)
        else:
            model = self._prepare(training, options)
        record = self._descend(model, training, validation, penalty)
        trial = Trial(penalty, options, model, record["best_loss"], int(record["best_epoch"]))
        self.stages.say(f"  {listed(trial.settings)}: validation loss {trial.loss:.4f}")
        return trial

    def select(self, training: Rows, validation: Rows) -> Trial:
        """The best of the settings that the recipe leaves open."""
        recipe, options = self.recipe, self.options
        attempt, count = partial(self.attempt, training, validation), len(validation)
        self.stages.say(
            f"Choosing settings on {count:,} of {count + len(training):,} training rows"
        )
        l2 = self.loss.first_l2 if recipe.l2 is None else recipe.l2
        best = attempt(replace(self.penalty, l2=l2), options, None)
        full_batch = self._full_batch(best.model)
        if recipe.l2 is None and _trainable(best.model):
            best = search_penalty(attempt, best, "l2", 10**0.5 if full_batch else 10)
            if (
                recipe.focus is None
                and full_batch
                and self.loss.calibrated
                and can_focus(best.model)
            ):
                # An l2 below 1 only frees a few strong features, which focus does by itself.
                penalty = replace(best.penalty, l2=max(best.penalty.l2, 1.0), focus=1.0)
                trial = attempt(penalty, options, None)
                best = search_penalty(attempt, trial, "l2", 10**0.5) if trial.beats(best) else best
            links_labels = any(".label_" in name for name, _ in best.model.named_parameters())
            if recipe.label_l2 is None and links_labels and full_batch:
                best = search_penalty(attempt, best, "label_l2", 10**0.5)
        for name, values in self.candidates.items():
            best = search_option(attempt, best, name, values)
        if best.options != options and recipe.l2 is None and _trainable(best.model) and full_batch:
            best = search_penalty(attempt, best, "l2", 10**0.5)  # a richer head wants another
        return best

    def _prepare(self, rows: Rows, options: dict[str, Any]) -> Model:
        torch.default_generator.manual_seed(self.recipe.seed)
        head = Part(self.recipe.model.type, self.recipe.model.arguments | options)
        return Model.prepare(
            to_features(rows.x),
            rows.y,
            self.recipe.encoder,
            head,
            self.loss.calibrated,
            rows.weight,
        )

    @torch.no_grad()
    def _check_combination(self, model: Model, rows: Rows) -> dict[str, Any]:
        """Refuse a model, loss and decoder that do not fit together, and settle the decoder."""
        x, decoder = to_features(rows.x[:2]), self.recipe.decoder
        if _trainable(model):
            with torch.enable_grad():
                loss = self.loss(model.train()(x), rows.y[:2])
            if not loss.requires_grad:
                raise InputError(
                    f"{type(self.loss).__name__} needs `{self.loss.needs}`, which this model gives "
                    f"without a gradient at {rows.y.shape[1]} targets. Change the model or loss."
                )
        elif not (self.loss.calibrated or isinstance(self.loss, Squared)):  # which asks for a mean
            raise InputError("This model is not fitted by a loss. Leave loss=logistic.")
        elif not model.head.fitted_by_prepare and (rows.weight != rows.weight[0]).any():
            raise InputError("This model is not fitted by a loss, so it cannot take row weights.")
        dist = previewed(model.eval()(x), self.recipe)
        if decoder["name"] == "auto":
            preferred = (*self.loss.decoders, *AUTO_DECODERS)
            suitable = [d for d in preferred if hasattr(dist, decoders.BY_NAME[d].needs)]
            decoder = decoder | {"name": suitable[0]}
        dist.require(decoders.named(**decoder).needs, f"decoder={decoder['name']}")
        decoders.named(**decoder).check(dist)
        return decoder

    def _full_batch(self, model: Model) -> bool:
        if self.recipe.optimizer.name != "auto":
            return self.recipe.optimizer.name == "lbfgs"
        small = _size(model) <= MAX_LBFGS_WEIGHTS
        return (
            small and model.head.full_batch and self.loss.smooth and not _trainable(model.encoder)
        )

    def _descend(
        self,
        model: Model,
        training: Rows,
        validation: Rows | None,
        penalty: Penalty,
        epochs: int | None = None,
    ) -> dict[str, float]:
        batch_size = None if self._full_batch(model) else self.recipe.optimizer.batch_size
        data = DataModule(training, validation, batch_size, model.width, self.recipe.seed)
        loss = self.loss if batch_size else self.loss.smoothed()
        module = TrainingModule(model, loss, data, penalty, self.recipe)
        if not _trainable(model):
            return {"best_loss": module.validation_loss(), "best_epoch": 0}
        with focused(model, training, penalty.focus):
            return self.stages.run(module, f"l2={penalty.l2:g}", epochs)


def _size(model: Model) -> int:
    return sum(parameter.numel() for parameter in model.parameters())


def _trainable(module: torch.nn.Module) -> bool:
    return any(parameter.requires_grad for parameter in module.parameters())


def _same_arguments(left: Model, right: Model) -> bool:
    pairs = zip(*(model.parts["head"].arguments.values() for model in (left, right)), strict=True)
    return all(a.equal(b) if isinstance(a, torch.Tensor) else a == b for a, b in pairs)


def listed(settings: dict[str, Any]) -> str:
    return ", ".join(
        f"{k}={v:g}" if isinstance(v, float) else f"{k}={v}" for k, v in settings.items()
    )
