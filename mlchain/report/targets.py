"""Results for each label or target, and calibration."""

from collections.abc import Iterator

import torch
from torch import Tensor

from mlchain import metrics
from mlchain.analysis.plots import MAX_BARS, plot_calibration, plot_coverage, plot_per_label
from mlchain.evaluation import Evaluation
from mlchain.predictor import Predictor
from mlchain.report.markup import heading, image, paragraph, table

MAX_LISTED = 1000


def per_target(predictor: Predictor, result: Evaluation) -> Iterator[str]:
    if "prediction" not in result.kept:
        return
    y, names = result.truth[:, : len(predictor.label_names)], predictor.label_names
    kind = predictor.task.name
    columns = _COLUMNS[kind](y, predictor.task.measured(result.kept["prediction"]))
    counts, measure = next(iter(columns.values())), list(columns)[-1]
    order = counts.argsort(descending=True, stable=True)
    if kind != "labels":
        order = torch.arange(len(names))
    names = [names[position] for position in order.tolist()]
    yield heading("Each label" if kind == "labels" else "Each target")
    note = f"Predicted by the decoder {result.decoder}."
    if len(names) > MAX_BARS:
        listed = f"all {len(names):,}" if len(names) <= MAX_LISTED else f"the first {MAX_LISTED:,}"
        note += f" Scroll the table to see {listed}."
    yield paragraph(note)
    counted = "Test rows that have the label" if kind == "labels" else "Test rows with a value"
    values = columns[measure][order].numpy()
    figure = plot_per_label(names, values, counts[order].numpy(), measure, counted)
    if "f_measure" in result.kept and result.decoder != "f_measure":
        columns["F1 by f_measure"] = _labels(y, result.kept["f_measure"])["F1"]
    yield image(figure, f"{measure} of each target")
    cells = (values[order[:MAX_LISTED]].tolist() for values in columns.values())
    yield table(["Name", *columns], zip(names, *cells, strict=False))


def _labels(y: Tensor, prediction: Tensor) -> dict[str, Tensor]:
    true, predicted = y == 1, (prediction == 1) & ~y.isnan()
    hits, true, predicted = (true & predicted).sum(0), true.sum(0), predicted.sum(0)
    return {
        "True": true,
        "Predicted": predicted,
        "Precision": hits / predicted,
        "Recall": hits / true,
        "F1": 2 * hits / (true + predicted),
    }


def _classes(y: Tensor, prediction: Tensor) -> dict[str, Tensor]:
    rows = (~y.isnan()).sum(0)
    commonest = [own[~own.isnan()].long().bincount(minlength=1).max() for own in y.T]
    return {
        "Rows": rows,
        "Share of the commonest class": torch.stack(commonest) / rows,
        "Accuracy": (y == prediction).sum(0) / rows,
    }


def _reals(y: Tensor, prediction: Tensor) -> dict[str, Tensor]:
    errors = {"MAE": metrics.MAE(), "RMSE": metrics.RMSE(), "R²": metrics.R2()}
    for metric in errors.values():
        metric.update(prediction, y)
    return {"Rows": (~y.isnan()).sum(0)} | {name: m.per_target() for name, m in errors.items()}


_COLUMNS = {"labels": _labels, "classes": _classes, "reals": _reals}


def calibration(result: Evaluation) -> Iterator[str]:
    if "levels" in result.kept:
        figure = plot_coverage(result.kept["levels"])
        reading = (
            "All targets together. Points below the diagonal mean intervals that are too narrow."
        )
    elif "marginals" in result.kept:
        p, y = result.kept["marginals"], result.encoded
        reading = "The probabilities of all labels together."
        if p.ndim == 3:
            p, likeliest = p.max(2)
            y = (y == likeliest).float().where(~y.isnan(), torch.nan)
            reading = "The probability of each target's likeliest class."
        figure = plot_calibration(p, y)
        reading += (
            " Points on the diagonal can be taken at their word; sparse bins stray by chance."
        )
    else:
        return
    yield heading("Calibration")
    yield image(figure, "Observed against predicted frequency")
    yield paragraph(reading, "note")
