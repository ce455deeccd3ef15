"""`model=auto`: cross-validate the plan's members, weigh them, and refit those that count."""

import copy
import math
import time
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from torch import Tensor

from mlchain.data.splits import hold_out, stratified_folds
from mlchain.errors import InputError
from mlchain.model import Model, Part
from mlchain.training.datamodule import Rows
from mlchain.training.kernel_features import KernelFeatures
from mlchain.training.mixing import EnergyScore, Likelihood
from mlchain.training.plan import members
from mlchain.training.procedure import MIN_VALIDATION_ROWS, Procedure, listed
from mlchain.training.recipe import Recipe, check_number
from mlchain.training.selection import Trial
from mlchain.training.stages import Stages

ENOUGH_ROWS, MOST_ROWS = 1000, 4096  # of held-out rows, to weigh the members on
_SEARCH_SHARE = 0.8  # of a time limit; the rest is for refitting


class _OutOfTimeError(Exception):
    pass


@dataclass
class _Deadline(Callback):
    """Past its `end`, it abandons a fit or, if that is `needed`, ends it where it is."""

    end: float
    needed: bool = False

    def check(self) -> None:
        if time.monotonic() > self.end:
            raise _OutOfTimeError

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:  # type: ignore[override]
        if self.needed:
            trainer.should_stop |= time.monotonic() > self.end
        else:
            self.check()


@dataclass
class _Member:
    """`model` is the first fold's until it is refitted."""

    name: str
    recipe: Recipe
    trial: Trial
    model: Model
    record: Tensor | None = None


class Auto:
    def __init__(self, recipe: Recipe, task: str, stages: Stages) -> None:
        if recipe.encoder.type != "Identity" or recipe.self_training or recipe.focus is not None:
            raise InputError(
                "model=auto chooses encoders and focus itself, and does no self-training. Leave "
                "those unset, or add a member: see docs/auto.md."
            )
        if recipe.loss.type != "Logistic" or any(recipe.loss.arguments.values()):
            raise InputError("model=auto mixes probabilities. Leave loss=logistic as it is.")
        limit = recipe.model.arguments["time_limit"]
        if limit is not None:
            check_number("model.time_limit", limit)
        self.limit = math.inf if limit is None else limit
        self.recipe, self.task, self.stages, self.start = recipe, task, stages, time.monotonic()

    def run(self, rows: Rows) -> tuple[Model, dict[str, Any], dict[str, Any]]:
        plan, say = members(self.recipe, self.task, rows), self.stages.say
        name, first = next(iter(plan.items()))
        if len(rows) * self.recipe.validation_fraction < MIN_VALIDATION_ROWS:
            say(f"There are too few rows to compare models on, so this is {name}")
            encoded = KernelFeatures(first, rows)
            model, decoder, chosen = Procedure(encoded.recipe, self.stages).run(encoded.rows)
            whole = self._ensemble(rows, members=[encoded.attach(model)], weights=[1.0])
            return whole, decoder, {"members": {name: {"weight": 1.0, **chosen}}}
        # Refuse an unsuitable decoder now. The mixture answers what its first member does.
        decoder = Procedure(replace(first, encoder=Part("Identity")), self.stages).decoder(rows)
        never_empty = bool((rows.y != 0).any(1).all())
        self.rule: Likelihood | EnergyScore = EnergyScore()
        if self.task == "labels":
            self.rule = Likelihood(max(1 / len(rows), 1e-3) if never_empty else 1.0)
        self.folds = self._folds(rows)
        share = torch.cat([rows.weight[held[:MOST_ROWS]] for _, held in self.folds]).double()
        say(f"Comparing {len(plan)} models of {self.task} on {len(share):,} held-out rows")
        fitted: list[_Member] = []
        try:
            for name, recipe in plan.items():
                self._cross_validate(name, recipe, rows, fitted)
        except _OutOfTimeError:
            say(f"The time limit ended the search at {name}")

        records = [member.record for member in fitted if member.record is not None]
        chosen, weights, sharpness = {}, torch.ones(1), [1.0]
        if records:
            weights, sharpness, chosen["loss"] = self.rule.weigh(records, share / share.sum())
        chosen["members"] = {
            member.name: {"weight": float(weight), "sharpness": sharp, **member.trial.settings}
            for member, weight, sharp in zip(fitted, weights, sharpness, strict=True)
        }
        kept = [place for place in weights.argsort(descending=True).tolist() if weights[place] > 0]
        try:
            for place in kept:
                self._refit(fitted[place], place, rows)
        except _OutOfTimeError:
            say("The time limit leaves some members fitted on their first fold's rows only")
        for name, settings in chosen["members"].items():
            say(f"  {name}: {listed(settings) if settings['weight'] else 'left out'}")
        if records:
            say(f"Held-out {self.rule.name} of the mixture: {chosen['loss']:.4f}")
        model = self._ensemble(
            rows,
            members=[fitted[place].model for place in kept],
            weights=weights[kept].tolist(),
            sharpness=[sharpness[place] for place in kept],
            empty=self.rule.empty,
        )
        return model, decoder, chosen

    def _ensemble(self, rows: Rows, **arguments: Any) -> Model:
        return Model(rows.x.shape[1], Part("Identity"), Part("Ensemble", arguments), True)

    def _folds(self, rows: Rows) -> list[tuple[np.ndarray, np.ndarray]]:
        """As many folds as hold out enough rows."""
        y, fraction, seed = rows.y.numpy(), self.recipe.validation_fraction, self.recipe.seed
        if self.recipe.time_ordered or len(y) * fraction >= ENOUGH_ROWS:
            return [hold_out(y, fraction, seed, self.recipe.time_ordered)]
        count = max(2, round(1 / fraction))
        fold = stratified_folds(y, count, seed)
        used = range(min(count, math.ceil(count * ENOUGH_ROWS / len(y) - 0.1)))
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in used]

    def _procedure(
        self, recipe: Recipe, rows: Rows, deadline: _Deadline, folder: str
    ) -> tuple[Procedure, KernelFeatures]:
        # With a folder each, stages keep their numbers wherever a time limit cuts a resumed run.
        checkpoints = self.stages.checkpoints and self.stages.checkpoints / folder
        if checkpoints:
            checkpoints.mkdir(exist_ok=True)
        stages = replace(self.stages, checkpoints=checkpoints, loggers=(), progress=False)
        callbacks = [*recipe.trainer.get("callbacks", []), deadline]
        encoded = KernelFeatures(
            replace(recipe, trainer=recipe.trainer | {"callbacks": callbacks}), rows
        )
        return Procedure(encoded.recipe, stages), encoded

    def _cross_validate(self, name: str, recipe: Recipe, rows: Rows, fitted: list[_Member]) -> None:
        """Tune on the first fold, answer on every fold, and add the member to `fitted`."""
        place, started = len(fitted), time.monotonic()
        deadline = _Deadline(self.start + _SEARCH_SHARE * self.limit, needed=not fitted)
        if fitted:
            deadline.check()
        procedure, encoded = self._procedure(recipe, rows, deadline, f"member-{place}")
        records, shares = [], []
        for fold, parts in enumerate(self.folds):
            training, validation = map(encoded.rows.take, parts)
            if fold == 0:
                trial = best = procedure.select(training, validation)
            else:
                deadline.check()
                trial = procedure.attempt(training, validation, best.penalty, best.options)
            with torch.no_grad():
                for batch in validation.take(slice(MOST_ROWS)).chunks(512, torch.device("cpu")):
                    records.append(self.rule.record(trial.model.eval()(batch.x), batch.y, place))
                    shares.append(batch.weight.double())
            if fold == 0:
                member = _Member(name, recipe, best, encoded.attach(copy.deepcopy(best.model)))
                fitted += [member] * (place == 0)  # there must be some model
                deadline.needed = False
        member.record, share = torch.cat(records), torch.cat(shares)
        fitted[place:] = [member]
        loss, seconds = self.rule.weigh([member.record], share / share.sum())[2], time.monotonic()
        self.stages.say(f"  {name}: {self.rule.name} {loss:.4f} in {seconds - started:.1f} s")

    def _refit(self, member: _Member, place: int, rows: Rows) -> None:
        deadline = _Deadline(self.start + self.limit)
        deadline.check()
        procedure, encoded = self._procedure(member.recipe, rows, deadline, f"refit-{place}")
        member.model = encoded.attach(procedure.refit(encoded.rows, member.trial))
