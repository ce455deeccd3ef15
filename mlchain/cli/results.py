"""A model's test figures, on the screen and on disk."""

import json
import math
from pathlib import Path

from mlchain.atomic import staged
from mlchain.evaluation import Scores, best_of, split_shared


def print_scores(scores: Scores, rows: int, unseen: list[str]) -> None:
    """One row a decoder and one column a metric, with a star on each column's best."""
    scores, shared = split_shared(scores)
    columns = [["decoder", *scores]]
    for metric in dict.fromkeys(key for row in scores.values() for key in row):
        values = {name: row.get(metric, math.nan) for name, row in scores.items()}
        best = best_of(scores, metric)
        cells = [
            "- " if math.isnan(value) else f"{value:.4f}{'*' if name in best else ' '}"
            for name, value in values.items()
        ]
        columns.append([metric, *cells])
    widths = [max(map(len, column)) for column in columns]
    print(f"\nScores on {rows:,} test rows (* best in column)")
    for name, *cells in zip(*columns, strict=True) if scores else ():
        print(name.ljust(widths[0]), *map(str.rjust, cells, widths[1:]), sep="  ")
    for name in dict.fromkeys(key.partition("_at_")[0] for key in shared if "_at_" in key):
        keys = [key for key in shared if key.startswith(f"{name}_at_")]
        print(f"{name:12}", *(f" at {k.partition('_at_')[2]}: {shared.pop(k):.4f}" for k in keys))
    if shared:
        print("For every decoder:", ", ".join(f"{k} {value:.4f}" for k, value in shared.items()))
    if shared.get("log_loss") == math.inf and not unseen:
        print("The model rules out some test row's true targets: a new class, or a broken rule.")
    if unseen:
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
