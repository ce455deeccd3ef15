"""A model's test figures beside the best that are published or that scikit-learn reaches.

`python -m mlchain.benchmarks.accuracy [--model NAME] [--seeds N] [DATA ...]` prints the table.
"""

import argparse
import time
from collections.abc import Iterable
from statistics import fmean, geometric_mean

import torch

from mlchain.benchmarks.setup import Setup
from mlchain.evaluation import evaluate
from mlchain.training.defaults import make_recipe
from mlchain.training.fit import fit

DECODERS = {
    "hamming_loss": "marginal_mode",
    "subset_zero_one_loss": "joint_mode",
    "example_f1": "f_measure",
    "arrmse": "mean",
}
# docs/auto.md gives the sources. In the order of `DECODERS`:
LABELS = {
    "emotions": (0.1873, 0.6188, 0.7057),
    "scene": (0.0822, 0.2809, 0.7788),
    "yeast": (0.1867, 0.7361, 0.6687),
    "enron": (0.0454, 0.8238, 0.6104),
    "medical": (0.0113, 0.3736, 0.8127),
    "bibtex": (0.0125, 0.8457, 0.4689),
}
REALS = {
    "enb": 0.1468,
    "jura": 0.5408,
    "wq": 0.9006,
    "atp1d": 0.4173,
    "scpf": 0.8422,
    "scm20d": 0.3003,
}
BARS = {name: dict(zip(DECODERS, bars, strict=False)) for name, bars in LABELS.items()}
BARS |= {name: {"arrmse": bar} for name, bar in REALS.items()}
BARS |= {"delicious": {"example_f1": 0.378}}


def loss_ratio(metric: str, ours: float, bar: float) -> float:
    return (1 - ours) / (1 - bar) if metric == "example_f1" else ours / bar


def print_table(names: Iterable[str], model: str, seeds: int) -> None:
    setup, ratios = Setup(None, torch.device("cpu")), {}
    print("| Data | Metric | Ours | Range over seeds | Bar | Loss ratio | Fit, CPU s |")
    print("|---|---|---|---|---|---|---|")
    for name in names:
        (training, test), runs, seconds = setup.data(name), [], []
        for seed in range(seeds):
            recipe = make_recipe(model=model, seed=seed, trainer="cpu")
            start = time.process_time()
            predictor = fit(training, recipe)
            seconds.append(time.process_time() - start)
            chosen = [predictor.find_decoder(DECODERS[metric]) for metric in BARS[name]]
            runs.append(evaluate(predictor, test, chosen))
        for metric, bar in BARS[name].items():
            ours = [scores[DECODERS[metric]][metric] for scores in runs]
            ratios[name, metric] = ratio = loss_ratio(metric, fmean(ours), bar)
            figures = f"{fmean(ours):.4f} | {min(ours):.4f} to {max(ours):.4f} | {bar:.4f}"
            line = f"| {name} | {metric} | {figures} | {ratio:.3f} | {fmean(seconds):.0f} |"
            print(line, flush=True)
    for kind, group in (("label", LABELS), ("regression", REALS)):
        if some := [ratio for (name, _), ratio in ratios.items() if name in group]:
            mean, worst = geometric_mean(some), max(some)
            print(f"\n{len(some)} {kind} cells: geometric mean {mean:.3f}, worst {worst:.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", nargs="*", help=f"some of: {', '.join(BARS)}")
    parser.add_argument("--model", default="auto")
    parser.add_argument("--seeds", type=int, default=3, choices=range(1, 11))
    given = parser.parse_args()
    if strays := set(given.data) - BARS.keys():
        parser.error(f"there is no bar for {', '.join(sorted(strays))}")
    print_table(given.data or BARS, given.model, given.seeds)
