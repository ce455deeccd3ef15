"""The order of a report's sections, and those that need no more than the run's own figures."""

import math
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from mlchain.analysis.plots import plot_learning_curves
from mlchain.atomic import staged
from mlchain.evaluation import Evaluation, Scores, best_of, split_shared
from mlchain.predictor import Predictor
from mlchain.report import benefit, dependence, targets, worst_rows
from mlchain.report.markup import Best, document, heading, image, number, paragraph, table

History = Sequence[Mapping[str, float]]


def write_report(
    path: str | Path, predictor: Predictor, evaluation: Evaluation | None, history: History = ()
) -> None:
    """Write one page on `predictor`, from `evaluate_rows` and the records that a logger got."""
    import matplotlib.style

    style = {"svg.fonttype": "none", "svg.hashsalt": "mlchain", "font.size": 9}
    with matplotlib.style.context(["default", style]):
        title = f"{type(predictor.model.head).__name__}: run report"
        page = document(title, _sections(predictor, evaluation, history))
    with staged(Path(path).expanduser()) as temporary:
        temporary.write_text(page, encoding="utf-8", errors="replace")


def _sections(predictor: Predictor, result: Evaluation | None, history: History) -> Iterator[str]:
    encoder = type(predictor.model.encoder).__name__.replace("Identity", "linear")
    settings: dict[str, Any] = {"encoder": encoder} | predictor.chosen
    settings["decoder"] = predictor.decoder["name"]
    members = settings.pop("members", {})
    yield paragraph(_listed(settings), "note")
    if result is None:
        yield paragraph("There were no labelled test rows to score the model on.")
    elif not result.kept:  # too many labels to keep each row's
        yield from _scores(result.scores)
    else:
        source = Path(result.dataset.targets.source).name
        rows, count = len(result.dataset), len(predictor.label_names)
        yield paragraph(f"Scored on {rows:,} test rows of {source}, with {count:,} targets.")
        yield from benefit.section(result)
        yield from _scores(result.scores)
        yield from dependence.section(predictor, result)
        yield from targets.per_target(predictor, result)
        yield from targets.calibration(result)
        yield from worst_rows.section(predictor, result)
    if members:
        yield heading("Members")
        yield table(["Name", "Settings"], ([name, _listed(own)] for name, own in members.items()))
    if history:
        yield heading("Learning curves")
        yield image(plot_learning_curves(history), "Losses by epoch")
        yield paragraph(
            "One line for each fit. Those in colour chose the settings on held-out training rows. "
            "Under L-BFGS an epoch is 10 iterations, a fit starts from an earlier one's weights, "
            "and the training loss includes the penalty.",
            "note",
        )


def _listed(settings: Mapping[str, object]) -> str:
    return ", ".join(
        f"{k}={v:.4g}" if isinstance(v, float) else f"{k}={v}" for k, v in settings.items()
    )


def _scores(scores: Scores) -> Iterator[str]:
    scores, shared = split_shared(scores)
    metrics = list(dict.fromkeys(key for row in scores.values() for key in row))
    best = {metric: best_of(scores, metric) for metric in metrics}
    rows = [
        [name, *((Best if name in best[m] else float)(row.get(m, math.nan)) for m in metrics)]
        for name, row in scores.items()
    ]
    yield heading("Decoders by metrics")
    if rows:
        yield table(["decoder", *metrics], rows)
    same = ", ".join(f"{metric} {number(value)}" for metric, value in shared.items())
    if same:
        yield paragraph(f"For every decoder: {same}.")
    if len(scores) > 1:
        yield paragraph(
            "The best of each column is marked. Choose the decoder that is made for your loss: "
            "a small lead in this table can be chance.",
            "note",
        )
