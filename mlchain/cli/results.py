"""A model's test figures, on the screen and on disk."""

import json
import math
from pathlib import Path

from mlchain.atomic import staged
from mlchain.data.table import Dataset
from mlchain.evaluation import Scores
from mlchain.predictor import Predictor

_HIGHER_IS_BETTER = ("f1", "jaccard", "precision", "r2", "accuracy")


def higher_is_better(metric: str) -> bool:
    return metric.endswith(_HIGHER_IS_BETTER)


def print_scores(scores: Scores, predictor: Predictor, dataset: Dataset) -> None:
    """One row a decoder and one column a metric, with a star on each column's best."""
    columns = [["decoder", *scores]]
    for metric in dict.fromkeys(key for row in scores.values() for key in row):
        values = [round(row.get(metric, math.nan), 4) for row in scores.values()]
        known = {value for value in values if not math.isnan(value)}
        choose = max if higher_is_better(metric) else min
        best = choose(known) if len(known) > 1 else None
        cells = [f"{v:.4f}{'*' if v == best else ' '}" if v in known else "- " for v in values]
        columns.append([metric, *cells])
    widths = [max(map(len, column)) for column in columns]
    print(f"\nScores on {len(dataset):,} test rows (* best in column)")
    for name, *cells in zip(*columns, strict=True):
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
    if unseen := dataset.targets.names[len(predictor.label_names) :]:
        shown = ", ".join(unseen[:5]) + (", ..." if len(unseen) > 5 else "")
        print(f"Labels never seen in training count as missed ({len(unseen)}): {shown}")


def write_scores(scores: Scores, path: Path) -> None:
    """As strict JSON, in which a metric that is undefined or infinite is null."""
    finite = {
        decoder: {key: value if math.isfinite(value) else None for key, value in row.items()}
        for decoder, row in scores.items()
    }
    with staged(path) as temporary:
        temporary.write_text(json.dumps(finite, indent=2) + "\n")
