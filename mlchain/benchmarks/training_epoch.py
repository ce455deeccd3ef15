"""Epochs of an MLP chain in batches of 128, against the same network in stock Lightning."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import lightning
import torch
from torch import Tensor, nn
from torch.nn import functional
from torch.utils.data import DataLoader, TensorDataset

from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.setup import Setup
from mlchain.data.table import Dataset
from mlchain.data.targets import binary
from mlchain.data.tensors import to_features
from mlchain.linear import dense
from mlchain.predictor import Predictor
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit
from mlchain.training.trainers import quiet

EPOCHS = 10


class _Stock(lightning.LightningModule):
    def __init__(self, features: int, labels: int) -> None:
        super().__init__()
        layers = (nn.Linear(features, 256), nn.ReLU(), nn.Dropout(0.3), nn.Linear(256, labels))
        self.network, self.links = nn.Sequential(*layers), nn.Parameter(torch.zeros(labels, labels))

    def loss(self, x: Tensor, y: Tensor) -> Tensor:
        logits = self.network(x) + y @ self.links.triu(1)
        return functional.binary_cross_entropy_with_logits(logits, y, reduction="sum") / len(y)

    def training_step(self, batch: list[Tensor], batch_idx: int) -> Tensor:
        self.log("train_loss", loss := self.loss(*batch))
        return loss

    def configure_optimizers(self) -> torch.optim.Optimizer:
        return torch.optim.Adam(self.parameters(), 0.003)


def _fit_stock(x: Tensor, y: Tensor, device: torch.device) -> _Stock:
    module = _Stock(x.shape[1], y.shape[1])
    silent: dict[str, Any] = {
        f"enable_{part}": False for part in ("progress_bar", "checkpointing", "model_summary")
    }
    with quiet():
        trainer = lightning.Trainer(
            accelerator=device.type, devices=1, max_epochs=EPOCHS, logger=False, **silent
        )
        trainer.fit(module, DataLoader(TensorDataset(x, y), 128, shuffle=True))
    return module.eval()


@torch.no_grad()
def _as_good(data: Dataset, x: Tensor, y: Tensor, ours: Predictor, theirs: _Stock) -> bool:
    return bool(-ours.distribution(data.features).log_prob(y).mean() < 1.1 * theirs.loss(x, y))  # type: ignore[attr-defined]


def jobs(setup: Setup) -> Iterator[Job]:
    trainer = {"accelerator": setup.device.type, "max_epochs": EPOCHS}
    recipe = make_recipe(
        encoder="mlp", l2=0, validation_fraction=0, standardize=False, trainer_options=trainer
    )
    for name in setup.among("yeast", "bibtex", "tmc2007-500"):
        data = setup.data(name)[0]
        x, y = (
            dense(to_features(data.features.values)).float(),
            torch.from_numpy(binary(data.targets)),
        )
        yield Job(
            f"{EPOCHS} epochs of an MLP chain, {name}",
            partial(fit, data, recipe),
            partial(_as_good, data, x, y),
            "stock Lightning",
            partial(_fit_stock, x, y, setup.device),
            2 if setup.device.type == "cuda" else None,
        )
