"""What metrics refuse, so that none of them has to guess."""

import math

import torch
from torch import Tensor

from mlchain.errors import InputError


def check_shapes(preds: Tensor, target: Tensor) -> None:
    for given in (preds, target):
        if not isinstance(given, Tensor):
            raise InputError(
                f"This metric takes tensors, not a {type(given).__name__}. Use `torch.as_tensor` "
                "on an array, and a decoder on a distribution."
            )
    if preds.shape != target.shape or target.ndim != 2 or not target.shape[1]:
        raise InputError(
            "Predictions and targets must both have the shape [rows, labels], "
            f"not {list(preds.shape)} and {list(target.shape)}."
        )


def check_labels(target: Tensor) -> None:
    if not _is_binary(target, nan=0):
        wrong = (target != 0) & (target != 1) & ~target.isnan()
        raise InputError(f"Targets must be 0, 1 or NaN (not observed), not {target[wrong][0]:g}.")


def check_sets(preds: Tensor, target: Tensor) -> None:
    check_shapes(preds, target)
    check_labels(target)
    if not _is_binary(preds, nan=2):
        wrong = (preds != 0) & (preds != 1)
        raise InputError(
            f"This metric takes 0/1 predictions, not scores such as {preds[wrong][0]:g}. "
            "Apply a decoder or a threshold first."
        )


def check_scores(preds: Tensor, target: Tensor) -> None:
    check_shapes(preds, target)
    check_labels(target)
    if preds.numel() and math.isnan(preds.max().item()):
        raise InputError("The scores hold NaN, which has no rank.")


def _is_binary(values: Tensor, nan: float) -> bool:
    if values.dtype == torch.bool or not values.numel():
        return True
    if not values.is_floating_point():
        low, high = values.aminmax()
        return low.item() >= 0 and high.item() <= 1
    values = values.detach().nan_to_num(nan)
    return not values.mul_(1 - values).abs_().max()
