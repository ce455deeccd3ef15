"""`model=auto`: cross-validate the plan's members, weigh them, and refit those that count."""

import math
import time
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from scipy.sparse import issparse
from torch import Tensor

from mlchain import heads
from mlchain.data.splits import hold_out, stratified_folds
from mlchain.errors import InputError
from mlchain.heads.binary_relevance import no_row_is_empty
from mlchain.model import Model, Part
from mlchain.registry import find
from mlchain.training.copies import without_copies
from mlchain.training.datamodule import Rows
from mlchain.training.kernel_features import KernelFeatures
from mlchain.training.member import MOST_ROWS, Deadline, Folds, Member, OutOfTimeError
from mlchain.training.mixing import EnergyScore, Likelihood, Rule, with_trend
from mlchain.training.plan import ENOUGH_ROWS, suitable_members
from mlchain.training.procedure import MIN_VALIDATION_ROWS, Procedure, listed
from mlchain.training.recipe import Recipe, check_number
from mlchain.training.stages import Stages

_MOST_BOUNDED_FEATURES = 4096  # checking a row against the bounds makes it dense
_SEARCH_SHARE = 0.8  # of a time limit; the rest is for refitting


class Auto:
    def __init__(self, recipe: Recipe, task: str, stages: Stages) -> None:
        if recipe.encoder.type != "Identity" or recipe.self_training or recipe.focus is not None:
            raise InputError(
                "model=auto chooses the encoder and focus itself, and does no self-training. "
                "Leave those unset, or add a member: see docs/auto.md."
            )
        if recipe.loss.type != "Logistic" or recipe.loss.arguments["positive_weight"] is not None:
            raise InputError("model=auto mixes probabilities. Leave loss=logistic as it is.")
        limit = recipe.model.arguments["time_limit"]
        if limit is not None:
            check_number("model.time_limit", limit)
        self.limit = math.inf if limit is None else limit
        self.recipe, self.task, self.stages, self.start = recipe, task, stages, time.monotonic()

    def run(self, rows: Rows) -> tuple[Model, dict[str, Any], dict[str, Any]]:
        plan = suitable_members(self.recipe, self.task, rows)
        name, first = next(iter(plan.items()))
        kinds = [find(heads, member.model.type) for member in plan.values()]
        local = torch.tensor([kind.local for kind in kinds])
        if local.any() and all(kind.local or not kind.fitted_by_prepare for kind in kinds):
            rows = without_copies(rows)  # the closed-form regressions would refuse its weights
        if len(rows) * self.recipe.validation_fraction < MIN_VALIDATION_ROWS:
            self.stages.say(f"With too few rows to compare models on, this is {name}")
            encoded = KernelFeatures(first, rows)
            model, decoder, chosen = Procedure(encoded.recipe, self.stages).run(encoded.rows)
            whole = _ensemble(rows, members=[encoded.attach(model)], weights=[1.0])
            return whole, decoder, {"members": {name: {"weight": 1.0, **chosen}}}
        # Refuse an unsuitable decoder before any training.
        decoder = Procedure(replace(first, encoder=Part("Identity")), self.stages).decoder(rows)
        rule: Rule = EnergyScore()
        if self.task == "labels":
            rule = Likelihood(max(1 / len(rows), 1e-3) if no_row_is_empty(rows.y) else 1.0)
        members = [Member(n, place, plan[n], self.stages) for place, n in enumerate(plan)]
        weights, sharpness, far = self._search(members, local, rows, rule)
        order = weights.argsort(descending=True, stable=True)
        kept = order[(weights + far)[order] > 0].tolist()
        hedged = not torch.equal(weights, far)
        try:
            for place in kept:
                members[place].refit(rows, Deadline(self.start + self.limit))
        except OutOfTimeError:
            self.stages.say("The time limit leaves some members fitted on one fold's rows only")

        chosen = {}
        for place in order.tolist():
            own = {"weight": round(float(weights[place]), 3)}
            own |= {"far_weight": round(float(far[place]), 3)} if hedged else {}
            own |= {"sharpness": sharpness[place]} if sharpness[place] != 1 else {}
            name = members[place].name
            chosen[name] = own | members[place].trial.settings
            self.stages.say(f"  {name}: {listed(chosen[name]) if place in kept else 'left out'}")
        model = _ensemble(
            rows,
            members=[members[place].model for place in kept],
            weights=weights[kept].tolist(),
            sharpness=[sharpness[place] for place in kept],
            empty=rule.empty,
            **({"far_weights": far[kept].tolist(), "bounds": _bounds(rows)} if hedged else {}),
        )
        return model, decoder, {"members": chosen}

    def _search(
        self, members: list[Member], local: Tensor, rows: Rows, rule: Rule
    ) -> tuple[Tensor, list[float], Tensor]:
        """Weights, sharpness and far weights of the `members` that there is time for, or of one."""
        folds, say = self._folds(rows), self.stages.say
        share = torch.cat([rows.weight[held[:MOST_ROWS]] for _, held in folds]).double()
        share /= share.sum()
        say(f"Comparing models of {self.task} on {len(share):,} held-out rows, by {rule.name}")
        records: list[Tensor] = []
        for member in members:
            started = time.monotonic()
            deadline = Deadline(self.start + _SEARCH_SHARE * self.limit, needed=not records)
            try:
                member.cross_validate(rows, folds, rule, deadline)
            except OutOfTimeError:
                say(f"The time limit ended the search at {member.name}")
                break
            records.append(member.record)
            loss = rule.weigh(records[-1:], share)[2]
            say(f"  {member.name}: {loss:.4f} in {time.monotonic() - started:.1f} s")
        if not records:
            return torch.ones(1), [1.0], torch.ones(1)
        weights, sharpness, loss = rule.weigh(records, share)
        say(f"Their best mixture scores {loss:.4f}")
        if isinstance(rule, EnergyScore) and rows.x.shape[1] <= _MOST_BOUNDED_FEATURES:
            far = with_trend(rule.far_weights(records, share), weights, local[: len(weights)])
            return weights, sharpness, far
        return weights, sharpness, weights

    def _folds(self, rows: Rows) -> Folds:
        """As many folds as hold out about enough rows."""
        y, fraction, seed = rows.y.numpy(), self.recipe.validation_fraction, self.recipe.seed
        if self.recipe.time_ordered or len(y) * fraction >= ENOUGH_ROWS:
            return [hold_out(y, fraction, seed, self.recipe.time_ordered)]
        count = max(2, round(1 / fraction))
        fold = stratified_folds(y, count, seed)
        used = range(min(count, math.ceil(count * ENOUGH_ROWS / len(y) - 0.1)))
        return [(np.flatnonzero(fold != k), np.flatnonzero(fold == k)) for k in used]


def _bounds(rows: Rows) -> Tensor:
    ends = (rows.x.min(axis=0), rows.x.max(axis=0))
    return torch.tensor(np.vstack([end.toarray() if issparse(end) else end for end in ends]))


def _ensemble(rows: Rows, **arguments: Any) -> Model:
    return Model(rows.x.shape[1], Part("Identity"), Part("Ensemble", arguments), calibrated=True)
