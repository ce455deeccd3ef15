"""Our figures beside published ones. The exit status is 1 if any is missed."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from mlchain.atomic import staged
from mlchain.benchmarks.setup import Setup
from mlchain.devices import find_device
from mlchain.errors import InputError
from mlchain.evaluation import evaluate, higher_is_better
from mlchain.registry import unknown

_LINE = "{:18} {:21} {:9} {:>7} {:>9}  {}"


def run(settings: dict[str, Any]) -> None:
    rows = settings["rows"]
    names = _narrowed("row", rows, settings["only"])
    every_set = dict.fromkeys(data for row in rows.values() for data in row["published"])
    sets = _narrowed("data set", every_set, settings["data"]["only"])
    cells = [(name, data) for name in names for data in rows[name]["published"] if data in sets]
    if not cells:
        raise InputError("Those rows have no published figure on those data sets.")
    setup = Setup(settings["data"]["folder"], find_device(settings["device"]))
    for _, data in cells:  # a missing file should stop the run before any training
        setup.data(data)

    print(_LINE.format("row", "metric", "data", "ours", "published", "verdict"))
    results = []
    for name, data in cells:
        row = rows[name]
        metric, published = row["metric"], row["published"][data]
        predictor = setup.predictor(data, **{"seed": settings["seed"], **row["train"]})
        scores = evaluate(predictor, setup.data(data)[1], [predictor.find_decoder(row["decoder"])])
        ours = scores[row["decoder"]][metric]
        lead = ours - published if higher_is_better(metric) else published - ours
        result = {"row": name, "metric": metric, "data": data, "ours": ours, "published": published}
        results.append(result | {"verdict": verdict(lead, settings["tolerance"][metric])})
        figures = (f"{ours:.4f}", f"{published:.4f}", results[-1]["verdict"])
        print(_LINE.format(name, metric, data, *figures), flush=True)

    missed = sum(result["verdict"] == "MISSED" for result in results)
    print(f"{len(results) - missed} of {len(results)} figures reached")
    if settings["output"]:
        with staged(Path(settings["output"]).expanduser()) as path:
            path.write_text(json.dumps(results, indent=2) + "\n")
    if missed:
        sys.exit(1)


def verdict(lead: float, tolerance: float) -> str:
    return "better" if lead > 0 else "within tolerance" if lead >= -tolerance else "MISSED"


def _narrowed(kind: str, known: Iterable[str], only: str | list[str] | None) -> list[str]:
    wanted = list(known) if only is None else only if isinstance(only, list) else [only]
    for name in wanted:
        if name not in known:
            raise unknown(kind, name, known)
    return wanted
