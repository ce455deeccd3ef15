"""Write a saved model's predictions for a file."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from mlchain import ranked
from mlchain.cli.launch import launch
from mlchain.cli.saved_model import SavedModelJob, for_each
from mlchain.data.output import check_output, prediction_table, write_tables
from mlchain.data.table import Column, Dataset, Table, to_dense
from mlchain.decisions import any_rules
from mlchain.errors import InputError, check_count
from mlchain.predictor import Predictor
from mlchain.registry import construct
from mlchain.team import Team

_CONFORMAL_SETS = 8
_TAKEN_BY = {"quantiles": ["reals"], "top_sets": ["labels"], "probabilities": ["labels", "classes"]}


@dataclass(frozen=True, kw_only=True)
class _Job(SavedModelJob):
    output: str
    probabilities: bool
    tags: bool
    quantiles: list[float] | float | None
    given: bool | str
    expected_loss: str | None
    top_sets: int | None
    conformal: bool
    rules: dict[str, Any]


def run(settings: dict[str, Any]) -> None:
    job: _Job = construct(_Job, settings, "")
    with launch(job.trainer) as team:
        _run(job, team)


def _run(job: _Job, team: Team) -> None:
    output = check_output(job.output)
    check_count("top_sets", job.top_sets, most=2**20, optional=True)
    predictor, pieces, chosen = job.open(team)
    if any_rules(job.rules):
        predictor = predictor.with_rules(**job.rules)
    decoder = predictor.find_decoder(chosen)
    if job.tags and (decoder.gives != "targets" or predictor.task.name != "labels"):
        raise InputError("tags=true needs a decoder that gives 0/1 labels.")
    if job.expected_loss and decoder.gives != "targets":
        raise InputError("expected_loss needs a decoder that gives 0/1 labels.")

    for option, kinds in _TAKEN_BY.items():
        if getattr(job, option) not in (None, False) and predictor.task.name not in kinds:
            raise InputError(
                f"{option} is for models of {' or '.join(kinds)}, and this one predicts "
                f"{predictor.task.name}. Leave it out."
            )

    is_ranked = ranked.is_ranked(predictor, decoder)

    def work(dataset: Dataset) -> tuple[pa.Table, set[bool]]:
        table = (_ranked_table if is_ranked else _table)(job, predictor, dataset, decoder)
        return table, _gaps(predictor, dataset) if job.given else set()

    def tables() -> Iterator[pa.Table]:
        gaps: set[bool] = set()
        for _, (table, found) in for_each(pieces, team, "Predicting", work):
            gaps |= found
            yield table
        if job.given and team.is_first:
            _check_given(job, predictor, gaps)

    if not team.is_first:
        list(tables())  # it gets none, but does its share
        return
    print(f"Wrote {write_tables(output, tables()):,} rows from decoder={decoder.name} to {output}")


def _table(job: _Job, predictor: Predictor, dataset: Dataset, decoder: Any) -> pa.Table:
    names, x, given = predictor.label_names, dataset.features, _given(job, predictor, dataset)
    more = _uncertainty(job, predictor, x, given)
    prediction = predictor.predict(x, decoder, given)
    if job.expected_loss:
        risk = predictor.expected_loss(x, prediction, job.expected_loss, given)
        more = {f"expected_loss({job.expected_loss})": risk} | more
    probabilities = None
    if job.probabilities:
        probabilities = predictor.task.probability_columns(names, predictor.predict_proba(x, given))
    tags = (predictor.schema.tag_column or "tags") if job.tags else None
    columns = dict(zip(names, prediction.T, strict=True))
    if job.given and job.tags:
        columns |= _unknown_tags(dataset.targets, len(names))
    return prediction_table(
        job.output, columns, dataset.ids, tags=tags, more=more, probabilities=probabilities
    )


def _ranked_table(job: _Job, predictor: Predictor, dataset: Dataset, decoder: Any) -> pa.Table:
    if job.given or job.expected_loss or job.top_sets or job.conformal or job.quantiles:
        raise InputError("A label tree's top_k takes only tags=true and probabilities=true.")
    labels, probabilities = ranked.columns(predictor, dataset.features, decoder.k)
    return prediction_table(
        job.output,
        labels,
        dataset.ids,
        tags=(predictor.schema.tag_column or "tags") if job.tags else None,
        probabilities=probabilities if job.probabilities else None,
        ranked=predictor.label_names,
    )


def _given(job: _Job, predictor: Predictor, dataset: Dataset) -> Table | None:
    """The file's own targets, which reach the model only on request."""
    if job.given is False:
        return None
    names, has_labels = predictor.label_names, predictor.task.name == "labels"
    if job.given is not True and (job.given != "positive" or not has_labels):
        raise InputError("given must be true, false or, for 0/1 labels, positive.")
    given = dataset.targets.select(list(range(len(names))))
    if job.given == "positive":
        y = predictor.task.encode(given).numpy()
        return Table(np.where(y == 1, y, np.nan), tuple(map(Column, names)))
    return given


def _unknown_tags(targets: Table, known: int) -> dict[str, np.ndarray]:
    """The file's tags that the model never saw, which filling in must not lose."""
    own = targets.select(list(range(known, len(targets.columns))))
    return dict(zip(own.names, to_dense(own.values == 1).T, strict=True))


def _gaps(predictor: Predictor, dataset: Dataset) -> set[bool]:
    """True if some target is empty, and False if some is not."""
    empty = predictor.task.encode(dataset.targets)[:, : len(predictor.label_names)].isnan()
    return set(empty.unique().tolist())


def _check_given(job: _Job, predictor: Predictor, gaps: set[bool]) -> None:
    if False not in gaps:
        raise InputError(
            f"given={str(job.given).lower()}, but {job.input} holds no value of any target."
        )
    if job.given is True and predictor.task.name == "labels" and True not in gaps:
        raise InputError(
            f"{job.input} has no empty label cell to fill. To keep the labels that apply and "
            "predict which others do, set given=positive."
        )


def _uncertainty(
    job: _Job, predictor: Predictor, x: Table, given: Table | None
) -> dict[str, np.ndarray]:
    """Columns of quantiles, of the likeliest sets, and of what a conformal level covers."""
    names = predictor.label_names
    columns: dict[str, np.ndarray] = {}
    if job.conformal and given is not None:
        raise InputError("A conformal guarantee does not hold with targets given.")
    if job.quantiles is not None:
        levels = job.quantiles if isinstance(job.quantiles, list) else [job.quantiles]
        quantiles = predictor.predict_quantiles(x, levels, given)
        for name, values in zip(names, quantiles.T, strict=True):
            columns |= {f"q{level}({name})": v for level, v in zip(levels, values, strict=True)}
    count = job.top_sets
    if job.conformal and predictor.task.name == "reals":
        for name, low, high in zip(
            names, *(end.T for end in predictor.conformal_box(x)), strict=True
        ):
            columns |= {f"low({name})": low, f"high({name})": high}
    elif job.conformal:
        count = _CONFORMAL_SETS if count is None else count
        sets, complete = predictor.conformal_sets(x, count)
        columns["conformal_sets"] = np.where(complete, (~np.isnan(sets[..., 0])).sum(1), np.nan)
    if count is not None:
        sets, probabilities = predictor.top_sets(x, count, given)
        for place, p in enumerate(probabilities.T, 1):
            columns |= {f"set{place}": sets[:, place - 1] * (p > 0)[:, None], f"p(set{place})": p}
    return columns
