"""Binary relevance, corrected by a second stage that sees every label's first prediction."""

from typing import Any

import torch
from torch import Tensor

from mlchain.distributions import Factorized
from mlchain.errors import InputError, check_count
from mlchain.heads.base import Head
from mlchain.heads.cross_fit import cross_fit
from mlchain.linear import Features, Linear

MAX_WEIGHTS = 2**24


class Stacking(Head):
    """logits = s + sigmoid(s) @ V + c, where s holds the logits of a first, linear stage.

    `prepare` fits both stages, each with a penalty chosen over `folds` folds. The second learns
    from out-of-fold predictions, which are as good as those that it will get for new rows.
    `first [D + 1, L]` and `second [L + 1, L]` hold each stage's weights above its bias.

    >>> x, y = torch.randn(20, 5), torch.rand(20, 3).round()
    >>> Stacking(5, **Stacking.prepare(x, y))(x)
    Factorized(rows=20, labels=3)
    """

    fitted_by_prepare = True

    def __init__(self, in_features: int, first: Tensor, second: Tensor) -> None:
        super().__init__()
        self.first, self.second = _fixed_layer(first), _fixed_layer(second)

    @classmethod
    def prepare(  # type: ignore[override]
        cls, x: Features, y: Tensor, weight: Tensor | None = None, folds: int = 5
    ) -> dict[str, Any]:
        check_count("folds", folds, least=2, most=100)
        if (folds + 1) * max(x.shape[1], y.shape[1]) * y.shape[1] > MAX_WEIGHTS:
            raise InputError(
                f"Stacking with {folds} folds passes the limit of {MAX_WEIGHTS:,} weights. Lower "
                "model.folds, or use model=label_embedding."
            )
        first = cross_fit(x, y, folds, weight)
        second = cross_fit(first.held_out.sigmoid(), y, folds, weight, offset=first.held_out)
        stages = {"first": first, "second": second}
        return {k: torch.cat([fit.weight, fit.bias[None]]) for k, fit in stages.items()}

    def forward(self, x: Features) -> Factorized:
        logits = self.first(x)
        return Factorized(logits + self.second(logits.sigmoid()))


def _fixed_layer(table: Tensor) -> Linear:
    layer = Linear(len(table) - 1, table.shape[1]).requires_grad_(False)
    layer.load_state_dict({"weight": table[:-1], "bias": table[-1]})
    return layer
