"""The test rows that the model got most wrong."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from mlchain.evaluation import Evaluation
from mlchain.predictor import Predictor
from mlchain.report.markup import heading, paragraph, table

ROWS, NAMES = 10, 6


def section(predictor: Predictor, result: Evaluation) -> Iterator[str]:
    if "prediction" not in result.kept:
        return
    errors = (result.kept["prediction"] - result.encoded).abs().nan_to_num(0)
    if predictor.task.name == "reals":
        measure, losses = "Squared error, in variances", errors.square().sum(1)
    elif "log_prob" in result.kept:
        measure, losses = "Log loss", -result.kept["log_prob"]
    else:
        measure, losses = "Wrong labels", (errors > 0).sum(1)
    worst = losses.argsort(descending=True, stable=True)
    rows = worst[errors.any(1)[worst]][:ROWS].tolist()
    if not rows:
        return
    lines, ids = result.dataset.features.lines, result.dataset.ids
    mistakes = [_mistakes(predictor, result, row, errors[row]) for row in rows]
    yield heading("Worst rows")
    yield table(
        ["Test row" if lines is None else "Line of the file", *ids, measure, *mistakes[0]],
        [
            [
                str(row + 1 if lines is None else lines[row]),
                *(str(values[row]) for values in ids.values()),
                losses[row].item(),
                *found.values(),
            ]
            for row, found in zip(rows, mistakes, strict=True)
        ],
    )
    yield paragraph("Check these rows for mistakes in the data.", "note")


def _mistakes(predictor: Predictor, result: Evaluation, row: int, errors: Tensor) -> dict[str, Any]:
    names, task, y = predictor.label_names, predictor.task, result.truth[row].tolist()
    wrong = errors.argsort(descending=True, stable=True)[
        : int(torch.count_nonzero(errors))
    ].tolist()
    if task.name == "labels":
        return {
            "Missed": _listed([names[i] for i in wrong if y[i]]),
            "Wrongly predicted": _listed([names[i] for i in wrong if not y[i]]),
        }
    predicted = task.present(result.kept["prediction"][row : row + 1])[0]
    if task.name == "reals":
        i = wrong[0]
        return {"Furthest target": names[i], "True": y[i], "Predicted": float(predicted[i])}
    classes = [dict(enumerate(own)) for own in task.names]  # type: ignore[attr-defined]
    true = {i: classes[i].get(int(y[i]), "a new class") for i in wrong}
    return {"Errors": _listed([f"{names[i]} is {true[i]}, not {predicted[i]}" for i in wrong])}


def _listed(items: list[str]) -> str:
    return "; ".join(items[:NAMES]) + (f" and {len(items) - NAMES} more" if items[NAMES:] else "")
