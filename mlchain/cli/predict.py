"""Write a saved model's predictions for a file."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from mlchain.cli.saved_model import SavedModelJob
from mlchain.data.output import check_output, write_predictions
from mlchain.errors import InputError
from mlchain.registry import construct


@dataclass(frozen=True, kw_only=True)
class _Job(SavedModelJob):
    output: str
    probabilities: bool
    tags: bool


def run(settings: dict[str, Any]) -> None:
    job: _Job = construct(_Job, settings, "")
    output = check_output(job.output)
    predictor, dataset, chosen = job.open()
    decoder, schema = predictor.find_decoder(chosen), predictor.schema
    if job.tags and (decoder.gives != "targets" or predictor.task.name != "labels"):
        raise InputError("tags=true needs a decoder that gives 0/1 labels.")

    def by_name(values: np.ndarray) -> dict[str, np.ndarray]:
        return dict(zip(predictor.label_names, values.T, strict=True))

    write_predictions(
        output,
        by_name(predictor.predict(dataset.features, decoder)),
        dataset.ids,
        tags=(schema.tag_column or "tags") if job.tags else None,
        probabilities=by_name(predictor.predict_proba(dataset.features))
        if job.probabilities
        else None,
    )
    print(f"Wrote {len(dataset):,} rows from decoder={decoder.name} to {output}")
