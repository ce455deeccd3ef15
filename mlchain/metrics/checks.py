"""What metrics refuse, so that none of them has to guess."""

from torch import Tensor

from mlchain.errors import InputError


def check_shapes(preds: Tensor, target: Tensor) -> None:
    if preds.shape != target.shape or target.ndim != 2 or not target.shape[1]:
        raise InputError(
            "Predictions and targets must both have the shape [rows, labels], "
            f"not {list(preds.shape)} and {list(target.shape)}."
        )


def check_labels(target: Tensor) -> None:
    wrong = (target != 0) & (target != 1) & ~target.isnan()
    if wrong.any():
        raise InputError(f"Targets must be 0, 1 or NaN (not observed), not {target[wrong][0]:g}.")


def check_sets(preds: Tensor, target: Tensor) -> None:
    check_shapes(preds, target)
    check_labels(target)
    wrong = (preds != 0) & (preds != 1)
    if wrong.any():
        raise InputError(
            f"This metric takes 0/1 predictions, not scores such as {preds[wrong][0]:g}. "
            "Apply a decoder or a threshold first."
        )


def check_scores(preds: Tensor, target: Tensor) -> None:
    check_shapes(preds, target)
    check_labels(target)
    if preds.isnan().any():
        raise InputError("The scores hold NaN, which has no rank.")
