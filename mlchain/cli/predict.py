"""Write a saved model's predictions for a file."""

from dataclasses import dataclass
from typing import Any

from mlchain.cli.saved_model import SavedModelJob
from mlchain.data.output import check_output, write_predictions
from mlchain.errors import InputError
from mlchain.registry import construct


@dataclass(frozen=True, kw_only=True)
class _Job(SavedModelJob):
    output: str
    probabilities: bool
    tags: bool
    quantiles: list[float] | float | None
    given: bool


def run(settings: dict[str, Any]) -> None:
    job: _Job = construct(_Job, settings, "")
    output = check_output(job.output)
    predictor, dataset, chosen = job.open()
    decoder, schema = predictor.find_decoder(chosen), predictor.schema
    if job.tags and (decoder.gives != "targets" or predictor.task.name != "labels"):
        raise InputError("tags=true needs a decoder that gives 0/1 labels.")

    names, given = predictor.label_names, None
    if job.given:
        given = dataset.targets.select(list(range(len(names))))
        if predictor.task.encode(given).isnan().all():
            raise InputError(f"given=true, but {job.input} holds no value of any target.")
    columns = dict(zip(names, predictor.predict(dataset.features, decoder, given).T, strict=True))
    if job.quantiles is not None:
        levels = job.quantiles if isinstance(job.quantiles, list) else [job.quantiles]
        quantiles = predictor.predict_quantiles(dataset.features, levels, given)
        for name, values in zip(names, quantiles.T, strict=True):
            columns |= {f"q{level}({name})": v for level, v in zip(levels, values, strict=True)}
    probabilities = None
    if job.probabilities:
        marginals = predictor.predict_proba(dataset.features, given)
        probabilities = predictor.task.probability_columns(names, marginals)
    tags = (schema.tag_column or "tags") if job.tags else None
    write_predictions(output, columns, dataset.ids, tags=tags, probabilities=probabilities)
    print(f"Wrote {len(dataset):,} rows from decoder={decoder.name} to {output}")
