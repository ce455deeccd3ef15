"""Cross-validate models and baselines on the same folds."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from mlchain import decoders
from mlchain.atomic import staged
from mlchain.cli.datasets import for_model, load_data
from mlchain.comparison.baselines import KINDS, Baseline
from mlchain.comparison.entries import Entry, read_entry
from mlchain.comparison.folds import split
from mlchain.comparison.journal import OUTPUTS, Journal
from mlchain.comparison.summary import Summary, write_records
from mlchain.data.table import Dataset
from mlchain.errors import InputError, check_count
from mlchain.metrics import density_metrics
from mlchain.registry import unknown
from mlchain.tasks import Task
from mlchain.training.plan import fit_task

_USUAL_METRICS = ("hamming_loss", "subset_zero_one_loss", "example_f1", "arrmse", "mae")


def run(settings: dict[str, Any]) -> None:
    folder, in_time = Path(settings["output_dir"]).expanduser(), settings["time_ordered"]
    count, seeds = settings["folds"], _listed(settings["seeds"])
    check_count("folds", count, least=2, most=1000)
    for seed in seeds or [None]:
        check_count("each of seeds", seed, least=0, most=2**32 - 1)
    seeds = list(dict.fromkeys(seeds))
    models, baselines = _models(settings), _among("baseline", settings["baselines"], KINDS)
    if settings["data"]["test"] is not None:
        raise InputError("compare makes its own folds. Keep data.test for the final score.")
    data = for_model(settings["data"], models[0].recipe) | {"test_fraction": 0}
    dataset, _ = load_data(data, partial(fit_task, models[0].recipe), 0)
    task, y = _targets(models, dataset)
    entries: list[Entry | Baseline] = [*models]
    entries += [Baseline(kind, type(task), in_time) for kind in baselines]
    known = [
        *task.metrics("targets"),
        *(density_metrics() if task.name == "reals" else ["log_loss"]),
    ]
    metrics = _among("metric", settings["metrics"], known) or _USUAL_METRICS
    fingerprints = {entry.name: joblib.hash(repr(entry)) for entry in entries}
    if len(fingerprints) < len(entries):
        raise InputError("Two models have the same name. Leave one out, or give it a `name`.")
    problem = joblib.hash((dataset.features.columns, *_contents(dataset), y, count, in_time))
    journal = Journal(folder, problem, fingerprints, settings["resume"], settings["overwrite"])

    splits = {seed: split(y, count, seed, in_time) for seed in seeds}
    print(
        f"Comparing on {len(dataset):,} rows. If interrupted, add: output_dir={folder} resume=true"
    )
    for seed, folds in splits.items():
        for fold, (kept, held_out) in enumerate(folds):
            for entry in entries:
                if (entry.name, seed, fold) in journal.fits:
                    continue
                try:
                    fit = entry.run(dataset.take(kept), dataset.take(held_out), seed)
                except InputError as error:
                    raise InputError(f"{entry.name}: {error}") from error
                journal.add(entry.name, seed, fold, fit)
                place = f"seed {seed}, fold {fold + 1} of {count}"
                print(f"  {place}: {entry.name} ({fit.seconds:.1f} s)", flush=True)

    fits = {
        name: [[journal.fits[name, seed, fold] for fold in range(count)] for seed in seeds]
        for name in fingerprints
    }
    ratio = np.mean([len(held_out) / len(kept) for kept, held_out in splits[seeds[0]]])
    _write(folder, Summary(fits, float(ratio), in_time), metrics, count * len(seeds))
    records = [
        {"model": name, "decoder": decoder, "seed": seed, "fold": fold + 1}
        | {"metric": metric, "value": value, "fit_seconds": fit.seconds}
        for (name, seed, fold), fit in sorted(journal.fits.items())
        if name in fits and seed in seeds
        for decoder, row in fit.scores.items()
        for metric, value in row.items()
    ]
    write_records(folder / "folds.csv", records)
    print(f"Wrote {', '.join(OUTPUTS)} in {folder}")


def _models(settings: dict[str, Any]) -> list[Entry]:
    shared = {} if settings["shared"] is None else settings["shared"]
    if not isinstance(shared, dict) or not settings["models"]:
        raise InputError("Write models as a list, models=[br,pcc], and shared as shared={l2:1}.")
    chosen = tuple(_among("decoder", settings["decoders"], decoders.BY_NAME))
    return [
        read_entry(given, shared, settings["time_ordered"], chosen)
        for given in _listed(settings["models"])
    ]


def _targets(models: list[Entry], dataset: Dataset) -> tuple[Task, np.ndarray]:
    try:
        tasks = {entry.name: fit_task(entry.recipe, dataset.targets) for entry in models}
        task = tasks[models[0].name]
        y = task.encode(dataset.targets).numpy()
    except InputError as error:
        raise InputError(str(error).replace("model=", "models=")) from error
    if len({task.name for task in tasks.values()}) > 1:
        described = ", ".join(f"{name} predicts {task.name}" for name, task in tasks.items())
        raise InputError(f"Compare models of one kind of target: {described}.")
    return task, y


def _contents(dataset: Dataset) -> tuple[Any, ...]:
    texts = {name: strings.tolist() for name, strings in dataset.features.texts.items()}
    return dataset.features.values, repr(texts), dataset.targets.values, dataset.weights


def _write(folder: Path, summary: Summary, wanted: Iterable[str], fits: int) -> None:
    metrics = [metric for metric in wanted if metric in summary.cells] or list(summary.cells)[:3]
    text = (
        f"{summary.text(metrics)}\n\nEach cell: the mean of {fits} folds, then its difference from "
        "the reference with a 95% interval.\nB is better and W worse beyond that interval.\n"
    )
    print(f"\n{text}", end="")
    with staged(folder / "comparison.txt") as path:
        path.write_text(text, encoding="utf-8")
    summary.write_csv(folder / "comparison.csv")
    summary.write_plot(folder / "comparison.png", metrics)


def _listed(value: Any) -> list[Any]:
    return [] if value is None else value if isinstance(value, list) else [value]


def _among(kind: str, value: Any, known: Iterable[str]) -> list[str]:
    for name in _listed(value):
        if name not in list(known):
            raise unknown(kind, name, known)
    return list(dict.fromkeys(_listed(value)))
