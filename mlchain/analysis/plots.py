"""Figures of a model's results. Each returns a matplotlib `Figure`, and opens no window."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from mlchain.analysis.dependence import Dependence
from mlchain.analysis.paired import Difference

if TYPE_CHECKING:
    from matplotlib.figure import Figure

MAX_BARS = 30
_BLUE, _ORANGE, _GREY = "#2166ac", "#c8551b", "#777777"
_AS_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def plot_learning_curves(history: Sequence[Mapping[str, float]]) -> "Figure":
    """Losses by epoch, from the records that a logger receives during training."""
    fits: dict[float, list[Mapping[str, float]]] = {}
    for record in history:
        fits.setdefault(record["stage"], []).append(record)
    keys = [key for key in ("train_loss", "validation_loss") if any(key in r for r in history)]
    figure, panels = _figure(10 if len(keys) > 1 else 6.5, 3.3, max(len(keys), 1))
    for axes, key in zip(panels, keys, strict=False):
        for number, records in enumerate(fits.values()):
            if key not in records[0]:
                continue
            trial = "validation_loss" in records[0]
            style = {"color": f"C{number}", "linestyle": "--" if number > 9 else "-"}
            penalties = f"l2={records[0]['l2']:g}, label_l2={records[0]['label_l2']:g}"
            axes.plot(
                [record["epoch"] for record in records],
                [record[key] for record in records],
                marker="." if len(records) < 30 else "",
                label=penalties if trial else f"all rows: {penalties}",
                **(style if trial else {"color": "black", "linewidth": 2}),
            )
        axes.set(xlabel="Epoch", ylabel=key.replace("_", " ").capitalize())
        axes.ticklabel_format(axis="y", useOffset=False)
        axes.locator_params(axis="x", integer=True, min_n_ticks=1)
    if fits:
        lines = panels[0].get_lines()[-14:]
        figure.legend(handles=lines, loc="outside right upper", frameon=False, fontsize=8)
    return figure


def plot_per_label(
    names: Sequence[str], values: Any, counts: Any, measure: str, counted: str = "True rows"
) -> "Figure":
    """A bar for each label or, past 30 labels, a point against its number of rows in `counts`."""
    if len(names) > MAX_BARS:
        figure, (axes,) = _figure(7, 3.4)
        axes.scatter(counts, values, s=14, alpha=0.5, color=_BLUE, linewidths=0)
        axes.set_xscale("symlog", linthresh=1, linscale=0.3)
        axes.xaxis.set_major_formatter("{x:,.0f}")
        axes.set(xlabel=counted, ylabel=measure)
        return figure
    figure, (axes,) = _figure(7, 0.8 + 0.24 * len(names))
    axes.barh(range(len(names)), values, color=_BLUE)
    axes.set_yticks(range(len(names)), _short(names, 36), **_AS_TEXT)
    axes.set(xlabel=measure, ylim=(len(names) - 0.4, -0.6))
    axes.set_xlim(right=1)
    return figure


def plot_calibration(probabilities: Any, outcomes: Any, bins: int = 10) -> "Figure":
    """How often events happened against their predicted probability. NaN outcomes are left out."""
    p, happened = np.ravel(np.asarray(probabilities)), np.ravel(np.asarray(outcomes))
    p, happened = p[~np.isnan(happened)], happened[~np.isnan(happened)]
    places = np.minimum((p * bins).astype(np.int16), bins - 1)
    counts, predicted, observed = (np.bincount(places, w, bins) for w in (None, p, happened))
    used = counts > 0
    figure, (curve, sizes) = _figure(8, 3.4, 2)
    _against_diagonal(curve, predicted[used] / counts[used], observed[used] / counts[used])
    curve.set(xlabel="Predicted probability", ylabel="Share that came true")
    sizes.bar((np.arange(bins) + 0.5) / bins, counts, 0.9 / bins, color=_GREY)
    sizes.set_yscale("symlog", linthresh=1, linscale=0.3)
    sizes.yaxis.set_major_formatter("{x:,.0f}")
    sizes.set(xlabel="Predicted probability", ylabel="Predictions")
    return figure


def plot_coverage(levels: Any) -> "Figure":
    """The coverage of central intervals, from the predicted P(Y < y) of each real value y."""
    levels = np.ravel(np.asarray(levels))
    widths = np.sort(abs(2 * levels[~np.isnan(levels)] - 1))
    promised = np.append(np.arange(1, 10) / 10, 0.95)
    figure, (axes,) = _figure(4.2, 3.4)
    _against_diagonal(axes, promised, widths.searchsorted(promised) / max(len(widths), 1))
    axes.set(xlabel="Probability of the central interval", ylabel="Share of values inside")
    return figure


def plot_dependence(dependence: Dependence, names: Sequence[str]) -> "Figure":
    """Marginal beside conditional dependence, with a dot on each significant pair."""
    titles = ("Marginal", "Conditional, on average", "Conditional, change with features")
    figure, panels = _figure(*((11, 4.6) if len(names) > 5 else (9, 3.2)), 3)
    places, labels = range(len(names)), _short(names, 20)
    change, beyond_chance = dependence.varying  # whose noise is large, and never negative
    kinds = (*dependence[:2], (change * beyond_chance, beyond_chance))
    for axes, title, (values, significant) in zip(panels, titles, kinds, strict=True):
        shown = np.where(np.eye(len(names)), np.nan, values)
        image = axes.imshow(shown, cmap="RdBu_r", vmin=-1, vmax=1, interpolation="none")
        axes.scatter(*significant.nonzero(), s=6, color="black", linewidths=0)
        axes.set_title(title, fontsize=10)
        axes.set_xticks(places, labels, rotation=90, fontsize=8, **_AS_TEXT)
        axes.set(yticks=[], facecolor="#dddddd")
        axes.spines[:].set_visible(False)
    panels[0].set_yticks(places, labels, fontsize=8, **_AS_TEXT)
    figure.colorbar(image, ax=panels, shrink=0.7, pad=0.02, label="Correlation")
    figure.set_layout_engine("compressed")
    return figure


def plot_differences(
    names: Sequence[str],
    differences: Mapping[str, Sequence[Difference]],
    seconds: Sequence[float],
) -> "Figure":
    """A panel of intervals for each metric, with a row for each name, and one of fit times."""
    count = len(differences) + 1
    figure, panels = _figure(2.5 + 2.4 * count, 1.1 + 0.27 * len(names), count)
    for axes, (metric, column) in zip(panels, differences.items(), strict=False):
        mean, low, high = np.ma.masked_invalid(column).T
        axes.axvline(0, color=_GREY, linewidth=0.8)
        axes.hlines(range(len(names)), low, high, color=_BLUE)
        axes.plot(mean, range(len(names)), "o", color=_BLUE, markersize=4)
        axes.set_title(metric, fontsize=10, **_AS_TEXT)
        axes.set(xlabel="Difference, 95% interval")
        axes.locator_params(axis="x", nbins=4)
    panels[-1].barh(range(len(names)), seconds, color=_ORANGE)
    panels[-1].set(xlabel="Seconds for one fit")
    for axes in panels:
        axes.set(yticks=[], ylim=(len(names) - 0.4, -0.6))
    panels[0].set_yticks(range(len(names)), _short(names, 50), **_AS_TEXT)
    return figure


def _figure(width: float, height: float, columns: int = 1) -> tuple["Figure", Any]:
    from matplotlib.figure import Figure

    figure = Figure((width, height), layout="constrained")
    panels = figure.subplots(1, columns, squeeze=False)[0]
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def _against_diagonal(axes: Any, promised: np.ndarray, observed: np.ndarray) -> None:
    axes.plot([0, 1], [0, 1], "--", color=_GREY, linewidth=0.8)
    axes.plot(promised, observed, "o-", color=_BLUE, markersize=4)


def _short(names: Sequence[str], length: int) -> list[str]:
    """Cut in the middle, as long names often share a start. SVG forbids control characters."""
    plain = ["".join(c if c.isprintable() else " " for c in str(name)) for name in names]
    half = length // 2
    return [n if len(n) <= length else f"{n[: half - 1]}…{n[-half:]}" for n in plain]
