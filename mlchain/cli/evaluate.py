"""Score a saved model on a labelled file."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mlchain.cli.launch import launch
from mlchain.cli.results import print_scores, write_scores
from mlchain.cli.saved_model import SavedModelJob, for_each
from mlchain.data.pieces import Pieces
from mlchain.data.scaling import stored
from mlchain.data.table import Column, Dataset
from mlchain.errors import InputError
from mlchain.evaluation import Metrics, compute, evaluate_rows
from mlchain.registry import construct
from mlchain.team import Team


def run(settings: dict[str, Any]) -> None:
    job: SavedModelJob = construct(SavedModelJob, settings, "")
    if job.output and Path(job.output).suffix.lower() != ".json":
        raise InputError(f"The scores are JSON, so the output {job.output} must end in .json.")
    with launch(job.trainer) as team:
        predictor, pieces, decoder = job.open(team)
        unseen, chosen = _add_unseen_labels(pieces, team), [decoder] if decoder else None

        def measure(dataset: Dataset) -> Metrics:
            dataset.check_scorable()
            y = predictor.task.compact(dataset.targets)
            if np.isnan(stored(y)).sum() == y.shape[0] * y.shape[1]:
                return {}
            metrics = evaluate_rows(predictor, dataset, chosen, keep=False).metrics
            return {name: {k: m.cpu() for k, m in row.items()} for name, row in metrics.items()}

        rows = 0
        total: Metrics = {}
        for count, metrics in for_each(pieces, team, "Scoring", measure):
            rows, total = rows + count, _merged(total, metrics)
    if not team.is_first:
        return
    if not total:
        raise InputError(f"{job.input} has no labels to score the predictions on.")
    scores = compute(total)
    if job.output:
        write_scores(scores, Path(job.output).expanduser())
    print_scores(scores, rows, unseen)


def _add_unseen_labels(pieces: Pieces, team: Team) -> list[str]:
    """Give every piece all the file's labels, since a mean over labels depends on their number."""
    known, unseen = pieces.like.targets, set()
    if pieces.may_add_labels:
        for _, names in for_each(pieces, team, "Reading labels", lambda d: d.targets.names):
            unseen |= set(names[len(known) :])
    names = team.from_first(sorted(unseen))
    pieces.like = replace(pieces.like, targets=(*known, *map(Column, names)))
    return names


def _merged(total: Metrics, more: Metrics) -> Metrics:
    if not (total and more):
        return total or more
    # Decoders share the metrics of the distribution, which must be merged once.
    pairs = {id(m): (m, more[name][key]) for name, row in total.items() for key, m in row.items()}
    for metric, other in pairs.values():
        # By position, since a state's name may hold an address in its own process.
        metric.merge_state(dict(zip(metric.metric_state, other.metric_state.values(), strict=True)))
    return total
