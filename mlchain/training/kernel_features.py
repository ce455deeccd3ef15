"""A kernel encoder has nothing to learn, so its output is computed once for all fits."""

from dataclasses import replace
from functools import partial

import torch

from mlchain import heads
from mlchain.data.tensors import to_features
from mlchain.devices import find_device
from mlchain.encoders import Kernel
from mlchain.errors import InputError
from mlchain.model import Model, Part
from mlchain.registry import construct, find
from mlchain.training.datamodule import Rows
from mlchain.training.recipe import Recipe

MAX_CELLS = 2**30


class KernelFeatures:
    """The `recipe` and `rows` on which to fit the head. Other encoders leave both as they are."""

    @torch.no_grad()
    def __init__(self, recipe: Recipe, rows: Rows) -> None:
        self.recipe, self.rows, self.encoder = recipe, rows, None
        if recipe.encoder.type != "Kernel" or find(heads, recipe.model.type).fitted_by_prepare:
            return
        if recipe.focus:
            raise InputError("focus is for encoder=linear. Leave it unset.")
        torch.default_generator.manual_seed(recipe.seed)
        prepare = partial(Kernel.prepare, to_features(rows.x))
        self.part = Part("Kernel", construct(prepare, recipe.encoder.arguments, "encoder."))
        if len(rows) * (len(self.part.arguments["offsets"]) - 1) > MAX_CELLS:
            raise InputError(
                f"Rows times landmarks may be {MAX_CELLS:,} at most. Set "
                f"encoder.landmarks={MAX_CELLS // len(rows)} or fewer, or use encoder=mlp."
            )
        device = find_device(recipe.trainer["accelerator"])
        self.encoder = Kernel(rows.x.shape[1], **self.part.arguments).to(device)
        x = torch.empty(len(rows), self.encoder.out_features)
        for start in range(0, len(rows), 1024):
            some = slice(start, start + 1024)
            x[some] = self.encoder(to_features(rows.x[some], device))
        self.recipe = replace(recipe, encoder=Part("Identity"), focus=0.0)
        self.rows = replace(rows, x=x.numpy())

    def attach(self, model: Model) -> Model:
        """Make a model that was fitted on `rows` take the original features."""
        if self.encoder is not None:
            model.parts["encoder"], model.encoder = self.part, self.encoder.cpu()
            model.in_features = self.encoder.in_features
        return model
