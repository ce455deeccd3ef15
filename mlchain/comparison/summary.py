"""From the fits of a comparison to one table: as text, as CSV and as a plot."""

import math
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlchain.analysis.paired import Difference, paired_difference
from mlchain.analysis.plots import plot_differences
from mlchain.atomic import staged
from mlchain.comparison.entries import Fit
from mlchain.data.output import write_predictions
from mlchain.evaluation import higher_is_better

_MADE_FOR = {
    "marginal_mode": ("hamming_loss",),
    "joint_mode": ("subset_zero_one_loss",),
    "f_measure": ("example_f1", "micro_f1", "macro_f1", "jaccard"),
    "ranking": ("rank_loss", "average_precision"),
    "mean": ("arrmse", "rmse", "r2"),
    "median": ("mae",),
}
_UNDEFINED = Difference(math.nan, math.nan, math.nan)


class Cell(NamedTuple):
    """A mean over folds and seeds, against the reference. `verdict` is `reference` for that."""

    mean: float
    difference: Difference
    verdict: str


class Summary:
    """`fits` holds each model's fits, `[seeds][folds]`.

    A metric's reference is the first model that has it, with the decoder that is made for it. That
    is settled before any result is known, as intervals around the winner would be too hopeful.
    """

    def __init__(
        self, fits: dict[str, list[list[Fit]]], test_to_train: float, same_folds: bool
    ) -> None:
        self.seconds = {
            name: float(np.median([fit.seconds for folds in seeds for fit in folds]))
            for name, seeds in fits.items()
        }
        self.rows = [(name, decoder) for name in fits for decoder in fits[name][0][0].scores]
        values: dict[str, dict[tuple[str, str], np.ndarray]] = {}
        for name, decoder in self.rows:
            for metric in fits[name][0][0].scores[decoder]:
                grid = np.array(
                    [
                        [fit.scores.get(decoder, {}).get(metric, math.nan) for fit in folds]
                        for folds in fits[name]
                    ]
                )
                # Seeds that share their folds are no new evidence about the data.
                values.setdefault(metric, {})[name, decoder] = (
                    grid.mean(0) if same_folds else grid.ravel()
                )
        self.cells = {m: _column(m, column, test_to_train) for m, column in values.items()}

    def _shown(self, metrics: Sequence[str]) -> list[tuple[str, str]]:
        return [row for row in self.rows if any(row in self.cells[m] for m in metrics)]

    def text(self, metrics: Sequence[str]) -> str:
        lines = [["model", "decoder", *metrics, "fit (s)"]]
        for row in self._shown(metrics):
            cells = [_written(self.cells[metric].get(row)) for metric in metrics]
            lines.append([*row, *cells, f"{self.seconds[row[0]]:7.2f}"])
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)

    def write_csv(self, path: Path) -> None:
        records = [
            {"model": row[0], "decoder": row[1], "metric": metric, "mean": mean}
            | dict(zip(("difference", "low", "high"), difference, strict=True))
            | {"verdict": verdict, "fit_seconds": self.seconds[row[0]]}
            for metric, column in self.cells.items()
            for row, (mean, difference, verdict) in column.items()
        ]
        write_records(path, records)

    def write_plot(self, path: Path, metrics: Sequence[str]) -> None:
        rows = self._shown(metrics)
        differences = {
            f"{metric}\n({_direction(metric)})": [
                column[row].difference if row in column else _UNDEFINED for row in rows
            ]
            for metric in metrics
            for column in [self.cells[metric]]
        }
        names, seconds = [", ".join(row) for row in rows], [self.seconds[row[0]] for row in rows]
        with staged(path) as temporary, warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Glyph")
            plot_differences(names, differences, seconds).savefig(temporary, dpi=130)


def write_records(path: Path, records: list[dict[str, Any]]) -> None:
    write_predictions(path, {key: np.array([r[key] for r in records]) for key in records[0]})


def _column(
    metric: str, values: dict[tuple[str, str], np.ndarray], test_to_train: float
) -> dict[tuple[str, str], Cell]:
    first = [row for row in values if row[0] == next(iter(values))[0]]
    reference = next((row for row in first if metric in _MADE_FOR.get(row[1], ())), first[0])
    column = {}
    for row, own in values.items():
        difference = paired_difference(own, values[reference], test_to_train)
        verdict = difference.verdict(higher_is_better(metric))
        if row == reference or metric.startswith("coverage"):  # whose best is neither end
            verdict = (
                "reference"
                if row == reference
                else "unclear"
                if verdict == "unclear"
                else "differs"
            )
        known = own[~np.isnan(own)]
        column[row] = Cell(float(known.mean()) if len(known) else math.nan, difference, verdict)
    return column


def _direction(metric: str) -> str:
    if metric.startswith("coverage"):
        return "share of values inside"
    return f"{'higher' if higher_is_better(metric) else 'lower'} is better"


def _written(cell: Cell | None) -> str:
    if cell is None or math.isnan(cell.mean):
        return "-"
    form = ".4f" if 1e-3 <= abs(cell.mean) < 1000 or cell.mean == 0 else ".3e"
    if cell.verdict == "reference":
        return f"{cell.mean:{form}} (reference)"
    mean, _, high = cell.difference
    margin = f"±{high - mean:{form}}" if math.isfinite(mean) else ""
    mark = {"better": " B", "worse": " W"}.get(cell.verdict, "")
    return f"{cell.mean:{form}} {mean:+{form}}{margin}{mark}"
