"""A label tree on generated text: its top 5 against a flat head's, and how its costs grow.

`python -m mlchain.benchmarks.many_labels LABELS [ROWS]` fits one size and prints time and memory.
"""

import resource
import sys
import time
from collections.abc import Iterator
from functools import partial

import numpy as np
import torch
from scipy.sparse import csr_array

from mlchain import heads
from mlchain.benchmarks.harness import Job
from mlchain.benchmarks.setup import Setup
from mlchain.data.arrays import as_table
from mlchain.data.table import Dataset
from mlchain.data.tensors import to_features
from mlchain.evaluation import evaluate
from mlchain.predictor import Predictor
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit

WORDS, FLAT_WORDS, TOPIC_LABELS, TEST_ROWS = 20_000, 2000, 50, 2048


def generate(labels: int, rows: int, seed: int = 0) -> Dataset:
    """Bags of up to 48 words with up to 4 labels of one topic, whose frequencies have a long tail.

    A row draws 4 of the 8 words of each label, 8 of its topic's 32, 8 of the 128 that a field of
    40 topics shares, and 16 of any kind.
    """
    random, topics = np.random.default_rng(seed), -(-labels // TOPIC_LABELS)

    def skewed(count: int, *shape: int) -> np.ndarray:
        return (count * random.random(shape) ** 2).astype(int)

    def words_of(owners: np.ndarray, count: int, own: int, drawn: int) -> np.ndarray:
        vocabulary = random.integers(WORDS, size=(count, own))
        picks = random.integers(own, size=(*owners.shape, drawn))
        return vocabulary[owners[..., None], picks].reshape(rows, -1)

    def bags(items: np.ndarray, width: int) -> csr_array:
        cells = (np.arange(rows).repeat(items.shape[1]), items.ravel())
        counts = csr_array((np.ones(items.size, np.float32), cells), (rows, width))
        return counts.minimum(1)

    topic = random.permutation(topics)[skewed(topics, rows)]
    tags = (topic[:, None] * TOPIC_LABELS + skewed(TOPIC_LABELS, rows, 4)) % labels
    own = [words_of(tags, labels, 8, 4), words_of(topic, topics, 32, 8)]
    shared = [words_of(topic // 40, topics // 40 + 1, 128, 8), skewed(WORDS, rows, 16)]
    x, y = bags(np.hstack(own + shared), WORDS), bags(random.permutation(labels)[tags], labels)
    return Dataset(as_table(x), as_table(y))


def fitted(labels: int, rows: int) -> tuple[Predictor, Dataset]:
    """A tree with the default settings, and test rows. It prints what the fit cost."""
    whole = generate(labels, rows + TEST_ROWS)
    training, test = whole.take(slice(rows)), whole.take(slice(rows, None))
    wall, cpu = time.perf_counter(), time.process_time()
    predictor = fit(training, make_recipe(model="label_tree"))
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    unit = 1 if sys.platform == "darwin" else 1024
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e9
    scores = evaluate(predictor, test)["top_k"]
    print(
        f"{labels:,} labels, {rows:,} rows: fitted in {wall:.0f} s ({cpu:.0f} s of CPU), peak "
        f"{peak:.1f} GB, precision {scores['precision_at_1']:.3f} at 1 and "
        f"{scores['precision_at_5']:.3f} at 5"
    )
    return predictor, test


def finds_the_top(predictor: Predictor, x: csr_array, found: tuple, _: object) -> bool:
    """The beam's labels hold 99% of the probability of the exact top 5."""
    exact = torch.from_numpy(predictor.predict_proba(x[:256])).topk(5).values
    return bool(found[1][:256].sum() >= 0.99 * exact.sum())


@torch.no_grad()
def flat_top_labels(head: heads.Head, x: csr_array, device: torch.device) -> list[torch.Tensor]:
    step = 32 if device.type == "cpu" else 2048
    parts = (to_features(x[start : start + step], device) for start in range(0, x.shape[0], step))
    return [head(part).top_labels(5).indices.cpu() for part in parts]


def jobs(setup: Setup) -> Iterator[Job]:
    for rows in setup.sizes(200_000) if setup.among("generated") else ():
        labels = rows // 2
        predictor, test = fitted(labels, rows)
        x = csr_array(test.features.values)
        # Untrained, as its speed does not depend on that. With every word it would take 8 GB.
        flat = heads.BinaryRelevance(FLAT_WORDS, labels).to(setup.device)
        hashed = csr_array((x.data, x.indices % FLAT_WORDS, x.indptr), (TEST_ROWS, FLAT_WORDS))
        yield Job(
            f"top 5 of {labels:,} labels, {TEST_ROWS:,} rows",
            partial(predictor.to(setup.device).top_labels, x, 5),
            partial(finds_the_top, predictor, x),
            "the flat head",
            partial(flat_top_labels, flat, hashed, setup.device),
            10 if rows == 200_000 else None,
        )


def main(labels: str, rows: str = "200000") -> None:
    predictor, test = fitted(int(labels), int(rows))
    start = time.process_time()
    predictor.top_labels(test.features, 5)
    print(f"Top 5: {(time.process_time() - start) / TEST_ROWS * 1e6:.0f} microseconds of CPU a row")


if __name__ == "__main__":
    main(*sys.argv[1:]) if sys.argv[1:] else sys.exit(__doc__)
