"""Fit a model, save it and score it."""

from functools import partial
from pathlib import Path
from typing import Any

import joblib
from hydra.core.hydra_config import HydraConfig
from hydra.types import RunMode
from hydra.utils import instantiate
from omegaconf import OmegaConf

from mlchain.atomic import staged
from mlchain.cli.datasets import load_data
from mlchain.cli.results import print_scores, write_scores
from mlchain.cli.run_folder import checkpoints_in
from mlchain.devices import find_device
from mlchain.evaluation import evaluate
from mlchain.saving import check_destination, save
from mlchain.training.fit import fit
from mlchain.training.plan import fit_task
from mlchain.training.recipe import Recipe
from mlchain.training.stages import Stages

_RUN_KEYS = ("data", "logger", "output_dir", "overwrite", "resume", "checkpoint_seconds")


def run(settings: dict[str, Any]) -> None:
    folder, hydra = Path(settings["output_dir"]).expanduser(), HydraConfig.get()
    if hydra.mode == RunMode.MULTIRUN:
        folder /= str(hydra.job.num)
    check_destination(folder / "model", settings["overwrite"])
    recipe = Recipe.of({key: value for key, value in settings.items() if key not in _RUN_KEYS})
    task_of = partial(fit_task, recipe)
    training, test = load_data(settings["data"], task_of, recipe.seed, recipe.time_ordered)
    # A bad test label should stop the run now, not after the training.
    scored = test is not None and not task_of(training.targets).encode(test.targets).isnan().all()
    print(f"Training on {len(training):,} rows with {len(training.targets.columns):,} targets")

    tables = (training.features.values, training.features.texts, training.targets.values)
    fingerprint = joblib.hash((vars(recipe) | {"trainer": None}, tables))
    with checkpoints_in(
        folder, fingerprint, settings["resume"], settings["overwrite"]
    ) as checkpoints:
        loggers = _loggers(settings, folder)
        predictor = fit(
            training, recipe, Stages(checkpoints, settings["checkpoint_seconds"], loggers, True)
        )
        save(predictor, folder / "model", settings["overwrite"])
    (folder / "metrics.json").unlink(missing_ok=True)  # it would describe an overwritten model
    with staged(folder / "config.yaml") as path:
        OmegaConf.save(settings, path)
    print(f"Saved the model in {folder / 'model'}")

    scores = {}
    if test is not None and scored:
        scores = evaluate(predictor.to(find_device(recipe.trainer["accelerator"])), test)
        write_scores(scores, folder / "metrics.json")
        print_scores(scores, predictor, test)
    else:
        print("There are no labelled test rows to score it on.")
    for logger in loggers:
        logger.log_metrics(
            {f"test/{d}/{k}": v for d, row in scores.items() for k, v in row.items()}
        )
        logger.finalize("success")


def _loggers(settings: dict[str, Any], folder: Path) -> list[Any]:
    if not settings.get("logger"):
        return []
    place = {"save_dir": str(folder)} if settings["logger"].get("save_dir", "") is None else {}
    logger = instantiate(settings["logger"] | place)
    logger.log_hyperparams({key: value for key, value in settings.items() if key != "logger"})
    return [logger]
