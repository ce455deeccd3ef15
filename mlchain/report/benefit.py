"""Whether modelling dependence helped: the model against the product of its own marginals."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn import functional

from mlchain.analysis.paired import Difference, paired_difference, paired_share_difference
from mlchain.evaluation import Evaluation
from mlchain.report.markup import heading, number, paragraph, table

MIN_ROWS = 20
NEGLIGIBLE_NATS = 1e-3
_OUTCOMES = {"better": "better", "worse": "worse", "unclear": "no clear difference"}


class Contrast(NamedTuple):
    """A loss of the joint model and of independent targets. `subject` is what it judges."""

    measure: str
    subject: str
    rows: int
    joint: float
    independent: float
    difference: Difference

    def verdict(self) -> str:
        # Rounding alone makes tiny differences, and makes them in every row alike.
        tiny = self.measure == "Log loss" and abs(self.difference.mean) < NEGLIGIBLE_NATS
        return "unclear" if tiny else self.difference.verdict()


def contrasts(result: Evaluation) -> list[Contrast]:
    """Paired losses on the test rows, or none for a model that has no joint distribution."""
    kept = result.kept
    y = result.encoded
    observed = ~y.isnan().all(1)
    if "energy" in kept:
        observed &= kept["variogram"][:, 0].isfinite()  # drawn for, and with a pair of targets
        return [
            _contrast(
                "Variogram score", "the gaps between targets", *kept["variogram"][observed].T
            ),
            _contrast("Energy score", "whole rows", *kept["energy"][observed].T),
        ]
    if not {"log_prob", "marginals", "joint_mode"} <= kept.keys():
        return []
    alone = -_of_truth(kept["marginals"], y).log().where(~y.isnan(), 0).sum(1)
    # A marginal of 0 can come from sampling or rounding, which is no merit of the joint model.
    fair = observed & alone.isfinite()
    joint, marginal = (
        ((kept[mode] - y).abs() > 0).any(1)[observed].double()
        for mode in ("joint_mode", "marginal_mode")
    )
    means = float(joint.mean()), float(marginal.mean())
    difference = paired_share_difference(joint, marginal)
    return [
        _contrast("Log loss", "probabilities", -kept["log_prob"][fair], alone[fair]),
        Contrast("Subset 0/1 loss", "exact matches", len(joint), *means, difference),
    ]


def _of_truth(marginals: Tensor, y: Tensor) -> Tensor:
    if marginals.ndim == 2:
        return marginals.where(y == 1, 1 - marginals)
    codes = y.nan_to_num(0).long().clamp(max=marginals.shape[2])  # a new class has probability 0
    return functional.pad(marginals, (0, 1)).gather(2, codes[..., None])[..., 0]


def _contrast(measure: str, subject: str, joint: Tensor, alone: Tensor) -> Contrast:
    means = (float(values.mean(dtype=torch.float64)) for values in (joint, alone))
    return Contrast(
        measure, subject, len(joint), next(means), next(means), paired_difference(joint, alone)
    )


def answer(found: list[Contrast]) -> str:
    if max(contrast.rows for contrast in found) < MIN_ROWS:
        return f"There is no telling from fewer than {MIN_ROWS} test rows."
    verdicts = [contrast.verdict() for contrast in found]
    if "better" in verdicts:
        short = "Yes." if set(verdicts) == {"better"} else "In part."
    else:
        short = "No, it did harm." if "worse" in verdicts else "Not measurably."
    parts = [f"{_OUTCOMES[v]} on {c.subject}" for v, c in zip(verdicts, found, strict=True)]
    return f"{short} Against the same model with its dependence removed: {'; '.join(parts)}."


def section(result: Evaluation) -> Iterator[str]:
    if result.encoded.shape[1] < 2:
        return
    yield heading("Did modelling dependence help?")
    found = [] if result.independent else contrasts(result)
    if not found:
        reason = (
            "it treats the targets as independent given the features"
            if result.independent
            else "it gives no joint probabilities"
        )
        yield paragraph(f"This model cannot tell: {reason}.", "answer")
        yield paragraph("To find out, set a joint model against it with mlchain compare.", "note")
        return
    yield paragraph(answer(found), "answer")
    yield table(
        ["Loss", "Rows", "Joint model", "Independent", "Difference", "95% interval"],
        [
            [c.measure, c.rows, c.joint, c.independent, mean, f"{number(low)} to {number(high)}"]
            for c in found
            for mean, low, high in [c.difference]
        ],
    )
    if found[0].rows < found[1].rows:
        left_out = found[1].rows - found[0].rows
        yield paragraph(f"Log loss leaves out {left_out:,} rows that a marginal rules out.", "note")
    yield paragraph(
        "Lower is better. Independent means the product of this model's own marginals, on the same "
        "rows. The intervals cover the luck of the test rows, not that of training. A model "
        "trained on each target alone has other marginals, and may do better or worse: "
        "mlchain compare measures that.",
        "note",
    )
