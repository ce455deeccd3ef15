"""Score a saved model on a labelled file."""

from pathlib import Path
from typing import Any

from mlchain.cli.results import print_scores, write_scores
from mlchain.cli.saved_model import SavedModelJob
from mlchain.evaluation import evaluate
from mlchain.registry import construct


def run(settings: dict[str, Any]) -> None:
    job: SavedModelJob = construct(SavedModelJob, settings, "")
    predictor, dataset, decoder = job.open()
    scores = evaluate(predictor, dataset, [decoder] if decoder else None)
    if job.output:
        write_scores(scores, Path(job.output).expanduser())
    print_scores(scores, predictor, dataset)
