"""The `data` section of a config, as training and test rows."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from mlchain import heads
from mlchain.cli.sharded import Rest, divide, sample_size
from mlchain.data import named
from mlchain.data.files import read_dataset
from mlchain.data.shards import Shards
from mlchain.data.splits import hold_out
from mlchain.data.table import Dataset, Table
from mlchain.errors import InputError
from mlchain.registry import find
from mlchain.tasks import Task
from mlchain.training.plan import can_stream, fit_task
from mlchain.training.recipe import Recipe

_NOT_OPTIONS = ("name", "folder", "train", "test", "labels", "test_fraction")


def for_model(settings: dict[str, Any], recipe: Recipe) -> dict[str, Any]:
    """One column of names is tags to a model of labels, and one target to a model of classes."""
    return settings | {"classes": find(heads, recipe.model.type).task == "classes"}


def load_training(
    settings: dict[str, Any], recipe: Recipe
) -> tuple[Dataset, Dataset | None, Rest | None]:
    """As `load_data`. Of a large folder of Parquet files, it leaves the `Rest` on disk."""
    how = (partial(fit_task, recipe), recipe.seed, recipe.time_ordered)
    _check(settings)
    settings = for_model(settings, recipe)
    train, test = settings["train"], settings["test"]
    if train and (folder := Path(train).expanduser()).is_dir() and can_stream(recipe):
        shards = Shards(folder)
        if shards.count > sample_size(shards):
            options = {key: value for key, value in settings.items() if key not in _NOT_OPTIONS}
            test = settings["test_fraction"] if test is None else str(test)
            return divide(shards, settings["labels"], test, options, *how)
    return *load_data(settings, *how), None


def load_data(
    settings: dict[str, Any],
    fit_task: Callable[[Table], Task],
    seed: int,
    time_ordered: bool = False,
) -> tuple[Dataset, Dataset | None]:
    """Without a test file, `test_fraction` of the rows is held out."""
    options = dict(settings)
    name, folder, train, test, labels, fraction = (options.pop(key) for key in _NOT_OPTIONS)
    _check(settings)
    if train is None and name != "digits":
        files = named.locate(name, folder)
        train, test = files.train, test or files.test
        labels = files.labels if labels is None else labels
    dataset = named.digits() if train is None else read_dataset(train, labels, **options)
    if test is not None:
        held = read_dataset(test, like=dataset.schema, **options)
        held.check_scorable()
        return dataset, held
    if fraction == 0:
        return dataset, None
    y = fit_task(dataset.targets).compact(dataset.targets)
    kept, held_out = hold_out(y, fraction, seed, time_ordered)
    return dataset.take(kept), dataset.take(held_out)


def _check(settings: dict[str, Any]) -> None:
    name, train, fraction = settings["name"], settings["train"], settings["test_fraction"]
    if not isinstance(fraction, int | float) or not 0 <= fraction < 1:
        raise InputError(f"data.test_fraction must be at least 0 and below 1, not {fraction!r}.")
    if train is not None and name not in (None, "digits"):
        raise InputError(f"Give either data={name} or data.train, not both.")
    if train is None and name is None:
        raise InputError("Set data.train to your training file.")
