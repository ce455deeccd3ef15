"""Metrics of each row's first k labels. None of them needs a dense matrix of labels."""

import math
from typing import Any

import torch
from torch import Tensor

from mlchain.errors import InputError, check_count
from mlchain.metrics.checks import check_labels
from mlchain.metrics.row_mean import RowMean


def propensities(counts: Tensor, rows: float, a: float = 0.55, b: float = 1.5) -> Tensor:
    """The chance that a true label was tagged, from its `counts [L]` in the training `rows`.

    1 / (1 + (log rows - 1) * ((b + 1) / (count + b))^a), by Jain, Prabhu and Varma, KDD 2016.
    """
    return 1 / (1 + max(math.log(rows) - 1, 0) * ((b + 1) / (counts.double() + b)) ** a)


class _AtK(RowMean):
    """Takes label columns `[B, K]`, best first, and dense or sparse 0/1 targets `[B, L]`.

    With `propensities [L]`, a hit is worth 1 / propensity, and the sum over rows is divided by the
    best that any ranking could reach. A row with a label that is NaN is left out.
    """

    higher_is_better = True

    def __init__(self, k: int, propensities: Tensor | None = None, **kwargs: Any) -> None:
        check_count("k", k)
        if propensities is not None and not ((propensities > 0) & (propensities <= 1)).all():
            raise InputError("Propensities must be above 0 and at most 1.")
        super().__init__((k, propensities is not None and float(propensities.sum())), **kwargs)
        self.k, self.propensities = k, propensities

    def discounts(self, places: Tensor) -> Tensor:
        return torch.ones_like(places)

    def divisor(self, positives: Tensor, discounts: Tensor) -> Tensor:
        raise NotImplementedError

    def update(self, preds: Tensor, target: Tensor) -> None:
        target = target.to_sparse_coo().coalesce()
        preds = self._checked(preds, target)
        (row, label), values = target.indices(), target.values()
        count, width = target.shape
        complete = row[values.isnan()].bincount(minlength=count) == 0
        row, label = row[values == 1], label[values == 1]
        starts = torch.arange(count, device=row.device)[:, None] * width
        hits = torch.isin(starts + preds, row * width + label, assume_unique=True).double()
        discounts = self.discounts(torch.arange(preds.shape[1], device=row.device).double())
        divisor = self.divisor(row.bincount(minlength=count), discounts)
        counted = complete & (divisor > 0)
        if self.propensities is None:
            self.add(hits @ discounts / divisor, counted)
            return
        worth = 1 / self.propensities.to(hits)
        order = worth[label].argsort(descending=True)
        order = order[row[order].argsort(stable=True)]
        place = torch.arange(len(row), device=row.device) - torch.searchsorted(row, row)
        first, best = place < preds.shape[1], torch.zeros_like(hits)
        best[row[first], place[first]] = worth[label[order][first]]
        both = torch.stack([hits * worth[preds], best]) @ discounts / divisor
        sums = getattr(self, self._sums)
        setattr(self, self._sums, sums + both.where(counted, 0).sum(1).to(sums.device))

    def _checked(self, preds: Tensor, target: Tensor) -> Tensor:
        check_labels(target.values())
        if target.ndim != 2 or preds.ndim != 2 or len(preds) != len(target):
            raise InputError(
                f"Expected ranked labels [rows, k] and targets [rows, labels], not "
                f"{list(preds.shape)} and {list(target.shape)}."
            )
        width = target.shape[1]
        if self.propensities is not None and self.propensities.shape != (width,):
            raise InputError(f"Expected {width:,} propensities, one for each label.")
        needed = min(self.k, width)
        if (
            preds.is_floating_point()
            or preds.shape[1] < needed
            or ((preds < 0) | (preds >= width)).any()
            or (preds.long().sort().values.diff() == 0).any()
        ):
            raise InputError(
                f"This metric takes at least {needed} distinct label columns a row, best first, "
                "such as `dist.top_labels(k).indices` or `scores.topk(k).indices`."
            )
        return preds[:, :needed].long()


class PrecisionAtK(_AtK):
    """The number of true labels among the first k, over k.

    >>> PrecisionAtK(2)(torch.tensor([[2, 0]]), torch.tensor([[0, 1, 1]])).item()
    0.5
    """

    def divisor(self, positives: Tensor, discounts: Tensor) -> Tensor:
        return torch.full_like(positives, self.k)


class RecallAtK(_AtK):
    """The share of the true labels that are among the first k. Rows with none are skipped.

    >>> RecallAtK(1)(torch.tensor([[2, 0]]), torch.tensor([[0, 1, 1]]).to_sparse()).item()
    0.5
    """

    def divisor(self, positives: Tensor, discounts: Tensor) -> Tensor:
        return positives


class NDCGAtK(_AtK):
    """Hits over log2(1 + place), as a share of a perfect ranking's. Rows with none are skipped.

    >>> round(NDCGAtK(2)(torch.tensor([[0, 2]]), torch.tensor([[0, 0, 1]])).item(), 3)
    0.631
    """

    def discounts(self, places: Tensor) -> Tensor:
        return 1 / (places + 2).log2()

    def divisor(self, positives: Tensor, discounts: Tensor) -> Tensor:
        perfect = torch.cat([discounts.new_zeros(1), discounts.cumsum(0)])
        return perfect[positives.clamp(max=len(discounts))]


def at_k_metrics(ks: list[int], propensities: Tensor | None = None) -> dict[str, RowMean]:
    """Fresh metrics such as `precision_at_5` and, with `propensities`, `ps_precision_at_5`."""
    kinds = {"precision": PrecisionAtK, "recall": RecallAtK, "ndcg": NDCGAtK}
    forms = {"": None} | ({} if propensities is None else {"ps_": propensities})
    return {
        f"{prefix}{name}_at_{k}": kind(k, weights)
        for prefix, weights in forms.items()
        for name, kind in kinds.items()
        for k in ks
    }
