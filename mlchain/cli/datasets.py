"""The `data` section of a config, as training and test rows."""

from collections.abc import Callable
from typing import Any

from mlchain.data import named
from mlchain.data.files import read_dataset
from mlchain.data.splits import hold_out
from mlchain.data.table import Dataset, Table
from mlchain.errors import InputError
from mlchain.tasks import Task


def load_data(
    settings: dict[str, Any],
    fit_task: Callable[[Table], Task],
    seed: int,
    time_ordered: bool = False,
) -> tuple[Dataset, Dataset | None]:
    """Without a test file, `test_fraction` of the rows is held out."""
    options = dict(settings)
    keys = ("name", "folder", "train", "test", "labels", "test_fraction")
    name, folder, train, test, labels, fraction = (options.pop(key) for key in keys)
    if not isinstance(fraction, int | float) or not 0 <= fraction < 1:
        raise InputError(f"data.test_fraction must be at least 0 and below 1, not {fraction!r}.")
    if train is not None and name not in (None, "digits"):
        raise InputError(f"Give either data={name} or data.train, not both.")
    if train is None and name is None:
        raise InputError("Set data.train to your training file.")
    if train is None and name != "digits":
        files = named.locate(name, folder)
        train, test = files.train, test or files.test
        labels = files.labels if labels is None else labels
    dataset = named.digits() if train is None else read_dataset(train, labels, **options)
    if test is not None:
        return dataset, read_dataset(test, like=dataset.schema, **options)
    if fraction == 0:
        return dataset, None
    y = fit_task(dataset.targets).compact(dataset.targets)
    kept, held_out = hold_out(y, fraction, seed, time_ordered)
    return dataset.take(kept), dataset.take(held_out)
