"""Marginal beside conditional dependence."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from mlchain.analysis.dependence import label_dependence
from mlchain.analysis.plots import plot_dependence
from mlchain.evaluation import Evaluation
from mlchain.predictor import Predictor
from mlchain.report.benefit import MIN_ROWS
from mlchain.report.markup import heading, image, paragraph

MAX_SHOWN, MAX_ROWS = 20, 4000


def section(predictor: Predictor, result: Evaluation) -> Iterator[str]:
    y, names = result.encoded, predictor.label_names
    rows = np.unique(np.linspace(0, len(y) - 1, min(len(y), MAX_ROWS)).astype(int))
    # A scorer's decisions stand in for E[y | x].
    key = next((k for k in ("marginals", "mean", "prediction") if k in result.kept), None)
    if key is None or len(names) < 2 or len(rows) < MIN_ROWS:
        return
    y, expected = y[rows], result.kept[key][rows]
    if expected.ndim == 3:
        y, expected, codes = _likeliest_classes(y, expected)
        classes = predictor.task.names  # type: ignore[attr-defined]
        names = [f"{n}={c[code]}" for n, c, code in zip(names, classes, codes, strict=True)]
    shown, which = list(range(min(len(names), MAX_SHOWN))), "first"
    if predictor.task.name == "labels":
        commonest = y.nansum(0).argsort(descending=True, stable=True)[:MAX_SHOWN]
        shown, which = sorted(commonest.tolist()), "commonest"
    x = predictor.prepared(result.dataset.features.take(rows))
    found = label_dependence(y[:, shown], expected[:, shown], x)

    pairs = len(shown) * (len(shown) - 1) // 2
    marginal, conditional = found.marginally_dependent, found.conditionally_dependent
    yield heading("Marginal and conditional dependence")
    among = f" among the {which} {len(shown)} targets" if len(shown) < len(names) else ""
    yield paragraph(
        f"Of the pairs{among}, {marginal.sum() // 2} of {pairs} show marginal dependence, and "
        f"{conditional.sum() // 2} of {pairs} show dependence given the features."
    )
    yield image(plot_dependence(found, [names[i] for i in shown]), "Correlations of the targets")
    yield paragraph(
        f"On {len(rows):,} test rows. Left: the correlation of the targets. Middle: that of the "
        "model's errors, which is what a joint model can use. It includes anything in the features "
        "that this model misses. Right: how much that changes with the features, where the change "
        "is clear. A dot marks a pair beyond chance.",
        "note",
    )


def _likeliest_classes(y: Tensor, marginals: Tensor) -> tuple[Tensor, Tensor, list[int]]:
    """Each target as one label: whether it takes the class that is likeliest overall."""
    codes = marginals.mean(0).argmax(1)
    labels = (y == codes).float().where(~y.isnan(), torch.nan)
    return labels, marginals[:, torch.arange(len(codes)), codes], codes.tolist()
