"""Gradient steps on new rows, for a model that is fitted already."""

import numpy as np
import torch
from torch import Tensor

from mlchain.data.scaling import stored
from mlchain.errors import InputError
from mlchain.predictor import Predictor
from mlchain.training.datamodule import Batch, Rows
from mlchain.training.module import Penalty
from mlchain.training.recipe import Recipe

RATE, NETWORK_RATE, STEP_ROWS = 0.3, 0.03, 32


class Online:
    """AdaGrad (Duchi, Hazan and Singer, JMLR 2011) on the objective of the fit.

    A weight moves less the more evidence it has had. `rows` stand for the `seen` rows behind the
    model, so that the first steps do not undo the fit.
    """

    def __init__(self, predictor: Predictor, recipe: Recipe, rows: Rows, seen: int) -> None:
        self.predictor, self.loss, self.seed = predictor, recipe.make_loss(), recipe.seed
        penalty = Penalty(*(predictor.chosen.get(name, 1.0) for name in ("l2", "label_l2")))
        fitted = {
            name: parameter
            for name, parameter in predictor.model.named_parameters()
            if parameter.requires_grad and not name.startswith("encoder.pretrained.")
        }
        self.parameters, self.decays = list(fitted.values()), list(map(penalty.on, fitted))
        self.squares = [torch.ones_like(parameter) for parameter in self.parameters]
        self.seen, self.lengths = seen, np.zeros(2)  # a sum of squared lengths, and its rows
        self._pass(rows, rate=0.0, repeats=seen / len(rows))

    def learn(self, rows: Rows) -> None:
        """One pass over `rows`. If it fails, the model is as it was."""
        cells = stored(rows.x).astype(np.float64).ravel()
        lengths = self.lengths + np.array([cells @ cells, len(rows)])
        state = [*self.parameters, *self.squares]
        before = [tensor.detach().clone() for tensor in state]
        try:
            self._pass(rows, self._rate(lengths))
            if not all(tensor.isfinite().all() for tensor in state):
                raise InputError("The loss on these rows is not finite. Check for huge values.")
        except BaseException:
            for tensor, old in zip(state, before, strict=True):
                tensor.detach().copy_(old)
            raise
        self.seen, self.lengths = self.seen + len(rows), lengths

    def _rate(self, lengths: np.ndarray) -> float:
        """Over the rows' typical length, so that a step moves a score alike at any width."""
        rate = RATE / float(np.sqrt(1 + lengths[0] / lengths[1]))
        is_linear = self.predictor.model.parts["encoder"].type == "Identity"
        return rate if is_linear else min(rate, NETWORK_RATE)

    def _pass(self, rows: Rows, rate: float, repeats: float = 1.0) -> None:
        model, device = self.predictor.model, self.predictor.device
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            seed = (
                torch.default_generator.manual_seed if device.type == "cpu" else torch.manual_seed
            )
            seed(self.seed + self.seen)
            try:
                model.train()
                for batch in rows.chunks(STEP_ROWS, device):
                    self._step(self._gradients(batch), len(batch.y), rate, repeats)
            finally:
                model.eval()

    @torch.enable_grad()
    def _gradients(self, batch: Batch) -> tuple[Tensor, ...]:
        loss = self.loss.per_row(self.predictor.model(batch.x), batch.y) @ batch.weight
        return torch.autograd.grad(loss, self.parameters, materialize_grads=True)

    @torch.no_grad()
    def _step(self, gradients: tuple[Tensor, ...], count: int, rate: float, repeats: float) -> None:
        state = zip(self.parameters, gradients, self.squares, self.decays, strict=True)
        for parameter, gradient, squares, decay in state:
            gradient = gradient.add(parameter, alpha=decay * count / (self.seen + count))
            squares.addcmul_(gradient, gradient, value=repeats)
            parameter.addcdiv_(gradient, squares.sqrt(), value=-rate)
