"""Fit a model, save it and score it."""

from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import joblib
from hydra.core.hydra_config import HydraConfig
from hydra.errors import InstantiationException
from hydra.types import RunMode
from hydra.utils import instantiate
from omegaconf import OmegaConf

from mlchain.atomic import staged
from mlchain.cli.datasets import load_training
from mlchain.cli.history import History
from mlchain.cli.launch import launch
from mlchain.cli.results import print_scores, write_scores
from mlchain.cli.run_folder import RunFolder
from mlchain.data.readers.labels import is_mulan_file, mulan_hierarchy
from mlchain.data.sparse_labels import is_labelled
from mlchain.devices import find_device
from mlchain.errors import InputError
from mlchain.evaluation import evaluate_rows
from mlchain.report import write_report
from mlchain.saving import save
from mlchain.training.fit import fit
from mlchain.training.plan import check_distributable, fit_task
from mlchain.training.recipe import Recipe
from mlchain.training.stages import Stages

_RUN_KEYS = ("data", "logger", "output_dir", "report", "overwrite", "resume", "checkpoint_seconds")


def run(settings: dict[str, Any]) -> None:
    with ExitStack() as stack:
        _run(settings, stack)


def _run(settings: dict[str, Any], stack: ExitStack) -> None:
    if settings["rules"]["hierarchy"] is None and is_mulan_file(settings["data"]["labels"]):
        settings["rules"]["hierarchy"] = mulan_hierarchy(settings["data"]["labels"]) or None
    recipe = Recipe.of({key: value for key, value in settings.items() if key not in _RUN_KEYS})
    team = stack.enter_context(launch(recipe.trainer, partial(check_distributable, recipe)))
    folder = team.from_first(Path(settings["output_dir"]).expanduser())  # its default is the time
    if (hydra := HydraConfig.get()).mode == RunMode.MULTIRUN:
        folder /= str(hydra.job.num)
    place = RunFolder(folder, settings["resume"], settings["overwrite"], team)
    stack.enter_context(place.claimed())
    report = folder / "report.html"
    if not isinstance(settings["report"], bool):
        raise InputError(f"report must be true or false, not {settings['report']!r}.")
    if settings["report"] and report.exists() and not place.may_replace:
        raise InputError(f"{report} exists. Choose another folder, or set overwrite=true.")
    earlier_model = any(folder.glob("model/*"))
    task_of = partial(fit_task, recipe)
    training, test, rest = load_training(settings["data"], recipe)
    # A bad test label should stop the run now, not after the training.
    scored = test is not None and is_labelled(task_of(training.targets).compact(test.targets)).any()
    count = len(training) + (rest.shards.count - len(rest.taken) if rest else 0)
    print(f"Training on {count:,} rows with {len(training.targets.columns):,} targets")

    tables = (training.features.values, training.features.texts, training.targets.values)
    fingerprint = joblib.hash(
        (vars(recipe) | {"trainer": None}, tables, rest and rest.fingerprint())
    )
    if not place.begin(fingerprint):
        return
    stages = Stages(place.checkpoints, settings["checkpoint_seconds"], team=team)
    if team.is_first:
        loggers, history = _loggers(settings, folder), History(place.checkpoints / "history.jsonl")
        stages.loggers, stages.progress = [*loggers, history], True
    predictor = fit(training, recipe, stages, rest)
    team.disband()
    if not team.is_first:
        return
    save(predictor, folder / "model", place.may_replace)
    (folder / "metrics.json").unlink(missing_ok=True)  # it would describe an overwritten model
    if earlier_model:
        report.unlink(missing_ok=True)
    with staged(folder / "config.yaml") as path:
        OmegaConf.save(settings, path)
    print(f"Saved the model in {folder / 'model'}")

    scores, evaluation = {}, None
    if test is not None and scored:
        predictor.to(find_device(recipe.trainer["accelerator"]))
        evaluation = evaluate_rows(predictor, test, keep=settings["report"])
        scores = evaluation.scores
        write_scores(scores, folder / "metrics.json")
        print_scores(scores, len(test), test.targets.names[len(predictor.label_names) :])
    else:
        print("There are no labelled test rows to score it on.")
    for logger in loggers:
        logger.log_metrics(
            {f"test/{d}/{k}": v for d, row in scores.items() for k, v in row.items()}
        )
        logger.finalize("success")
    if settings["report"]:
        write_report(report, predictor, evaluation, history.records())
        print(f"Wrote the report {report}")


def _loggers(settings: dict[str, Any], folder: Path) -> list[Any]:
    if not settings.get("logger"):
        return []
    place = {"save_dir": str(folder)} if settings["logger"].get("save_dir", "") is None else {}
    try:
        logger = instantiate(settings["logger"] | place)
    except InstantiationException as error:
        cause = " ".join(str(error.__cause__ or error).splitlines()[0].split())
        raise InputError(f"Cannot start the logger: {cause}") from error
    logger.log_hyperparams({key: value for key, value in settings.items() if key != "logger"})
    return [logger]
