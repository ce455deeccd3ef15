"""The LightningModule that fits every model."""

import math
from dataclasses import dataclass, replace
from typing import Any

import torch
from lightning import LightningModule
from numpy.random import SeedSequence
from torch import Tensor

from mlchain.errors import InputError
from mlchain.lbfgs import ColumnLBFGS
from mlchain.losses import Loss
from mlchain.model import Model
from mlchain.training.datamodule import Batch, DataModule
from mlchain.training.recipe import Recipe

ITERATIONS_PER_EPOCH, ITERATIONS_PER_ROUND = 10, 30
TRIAL_TOLERANCE = 3e-5


@dataclass(frozen=True)
class Penalty:
    l2: float
    label_l2: float
    focus: float = 0.0

    def on(self, parameter_name: str) -> float:
        name = parameter_name.rpartition(".")[2]
        if name.endswith("bias"):
            return 0.0
        return self.label_l2 if name.startswith("label_") else self.l2


class TrainingModule(LightningModule):
    """Minimises summed loss + l2 / 2 * squared weights, by Adam or by full-batch L-BFGS.

    L-BFGS stops when it has converged, and Adam when the validation loss has stopped falling.
    `record` holds the latest losses and the best epoch.
    """

    def __init__(
        self, model: Model, loss: Loss, data: DataModule, penalty: Penalty, recipe: Recipe
    ) -> None:
        super().__init__()
        self.model, self.loss, self.data, self.penalty, self.recipe = (
            model,
            loss,
            data,
            penalty,
            recipe,
        )
        self.automatic_optimization = data.batch_size is not None
        self.record: dict[str, float] = {"epochs": 0, "best_epoch": 0, "best_loss": math.inf}
        self.totals: dict[str, Tensor | float] = {"train_loss": 0.0, "validation_loss": 0.0}
        self.total_weight = data.total_weight

    def configure_optimizers(self) -> torch.optim.Optimizer:
        scale = 1 / self.total_weight if self.automatic_optimization else 1
        by_penalty: dict[float, list[Tensor]] = {}
        pretrained = []
        for name, parameter in self.model.named_parameters():
            if parameter.requires_grad and name.startswith("encoder.pretrained."):
                pretrained.append(parameter)  # a penalty would erase what these have learned
            elif parameter.requires_grad:
                by_penalty.setdefault(self.penalty.on(name) * scale, []).append(parameter)
        groups = [{"params": some, "weight_decay": decay} for decay, some in by_penalty.items()]
        if pretrained:
            groups.append({"params": pretrained, "lr": self.model.encoder.learning_rate})
        if self.automatic_optimization:
            return torch.optim.Adam(groups, self.recipe.optimizer.learning_rate, fused=True)
        # Small problems are cheap to polish. In large ones the last digits cost the most and lie
        # far below the statistical error.
        final = min(max(3e-11 * self.data.count * self.data.training.y.shape[1], 1e-7), 3e-4)
        tolerance = final if self.data.validation is None else TRIAL_TOLERANCE
        self.columns = self._separate_problems()
        return ColumnLBFGS(groups, self.columns, max(tolerance, self.model.head.tolerance))

    @torch.no_grad()
    def _separate_problems(self) -> int:
        if not self.model.head.separable or any(True for _ in self.model.encoder.parameters()):
            return 1
        rows = self.data.training
        most_gaps = int(rows.y.isnan().sum(1).argmax())
        batch = rows.take(slice(most_gaps, most_gaps + 1)).to(self.device)
        terms = self.loss.per_label(self.model(batch.x), batch.y)
        return 1 if terms is None else terms.shape[1]

    def _summed_loss(self, batch: Batch) -> Tensor:
        return (self.loss.per_row(self.model(batch.x), batch.y) * batch.weight).sum()

    def _backpropagate(self, chunks: list[Batch]) -> Tensor:
        total = torch.zeros(self.columns, device=self.device)
        for batch in chunks:
            if self.columns == 1:
                losses = self._summed_loss(batch)
            else:
                terms = self.loss.per_label(self.model(batch.x), batch.y)
                losses = batch.weight @ terms  # type: ignore[operator]
            losses.sum().backward()
            total += losses.detach()
        if self.data.team.size > 1:
            fitted = [p for p in self.model.parameters() if p.requires_grad]
            for parameter in fitted:
                if parameter.grad is None:
                    parameter.grad = torch.zeros_like(parameter)
            self.data.team.add_up([total, *(p.grad for p in fitted if p.grad is not None)])
        return total

    def on_train_epoch_start(self) -> None:
        # Dropout then repeats itself in a resumed run.
        seeds = SeedSequence([self.recipe.seed, int(self.record["epochs"])])
        seed = (
            torch.default_generator.manual_seed if self.device.type == "cpu" else torch.manual_seed
        )
        seed(int(seeds.generate_state(self.data.team.size)[self.data.team.rank]))

    def training_step(self, batch: Any, batch_idx: int) -> Tensor | None:
        if self.automatic_optimization:
            loss = self._summed_loss(batch)
            self.totals["train_loss"] += loss.detach()
            if self.data.team.size > 1:  # DDP waits for a gradient of every parameter
                loss = loss + 0 * sum(p.flatten()[:1].sum() for p in self.model.parameters())
            # DDP takes the mean of the processes' gradients, where their sum is wanted.
            return loss * (self.data.team.size * self.data.count / self.total_weight / batch.whole)
        optimizer: Any = self.optimizers(use_pl_optimizer=False)
        with torch.autocast(self.device.type, enabled=False):
            if self.loss.rounds:
                self._fit_round(optimizer, batch)
            else:
                self._iterate(optimizer, batch, ITERATIONS_PER_EPOCH)
                self.trainer.should_stop |= optimizer.converged
        self.totals["train_loss"] = optimizer.objective
        return None

    def _iterate(self, optimizer: ColumnLBFGS, chunks: list[Batch], most: int) -> int:
        steps = 0
        while steps < most and not (steps and optimizer.converged):
            optimizer.step(lambda: self._backpropagate(chunks))
            steps += 1
        return steps

    def _fit_round(self, optimizer: ColumnLBFGS, chunks: list[Batch]) -> None:
        for _ in range(self.loss.passes):
            with torch.no_grad():
                chunks = [replace(b, y=self.loss.freeze(self.model(b.x), b.y)) for b in chunks]
            optimizer.state.clear()  # its history describes the earlier targets
            if nothing_moved := self._iterate(optimizer, chunks, ITERATIONS_PER_ROUND) <= 2:
                break
        self.trainer.should_stop |= nothing_moved or self.record["epochs"] + 1 >= self.loss.rounds

    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        self.totals["validation_loss"] += self._summed_loss(batch)

    @torch.no_grad()
    def validation_loss(self) -> float:
        """The mean loss on the validation rows of a model that has nothing to descend on."""
        rows: Any = self.data.validation
        self.eval()
        total = sum(float(self._summed_loss(batch)) for batch in rows.chunks(1024, self.device))
        return total / float(rows.weight.sum())

    def on_train_epoch_end(self) -> None:
        record, validation = self.record, self.data.validation
        record["epochs"] += 1
        # L-BFGS has added up its objective already.
        for key in ["validation_loss"] + ["train_loss"] * self.automatic_optimization:
            self.totals[key] = total = torch.tensor(float(self.totals[key]), dtype=torch.float64)
            self.data.team.add_up([total])
        record["train_loss"] = float(self.totals["train_loss"]) / self.total_weight
        if not math.isfinite(record["train_loss"]):
            raise InputError(
                f"The loss became {record['train_loss']} in epoch {record['epochs']}. Lower "
                "optimizer.learning_rate, raise l2, or check the features for huge values."
            )
        if validation is not None:
            loss = float(self.totals["validation_loss"]) / float(validation.weight.sum())
            record["validation_loss"] = loss
            if loss < record["best_loss"] or not self.automatic_optimization:
                record["best_loss"], record["best_epoch"] = loss, record["epochs"]
            if record["epochs"] - record["best_epoch"] >= self.recipe.optimizer.patience:
                self.trainer.should_stop = True
        self.totals = dict.fromkeys(self.totals, 0.0)

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint["record"] = self.record

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        self.record = checkpoint["record"]
