"""From a distribution to the best prediction for a loss."""

from typing import Any

from mlchain.decoders.abstain import Abstain
from mlchain.decoders.base import Decoder
from mlchain.decoders.conformal import ConformalBox, ConformalSets, RecallControl
from mlchain.decoders.estimates import Band, Mean, Median, Quantile, Quantiles, Trajectories
from mlchain.decoders.f_measure import FMeasure
from mlchain.decoders.label_wise import Costs, TopK
from mlchain.decoders.local_search import LocalSearch
from mlchain.decoders.minimum_risk import MinimumRisk
from mlchain.decoders.modes import Argmax, JointMode, MarginalMode
from mlchain.decoders.prefix_search import Beam, EpsilonSearch, Greedy
from mlchain.decoders.ranking import Ranking
from mlchain.decoders.thresholds import Thresholds
from mlchain.registry import construct, unknown

__all__ = [
    "Abstain",
    "Argmax",
    "Band",
    "Beam",
    "ConformalBox",
    "ConformalSets",
    "Costs",
    "Decoder",
    "EpsilonSearch",
    "FMeasure",
    "Greedy",
    "JointMode",
    "LocalSearch",
    "MarginalMode",
    "Mean",
    "Median",
    "MinimumRisk",
    "Quantile",
    "Quantiles",
    "Ranking",
    "RecallControl",
    "Thresholds",
    "TopK",
    "Trajectories",
]

# In the order of a report.
BY_NAME: dict[str, type[Decoder]] = {
    decoder.name: decoder
    for decoder in (
        Mean,
        Median,
        Quantile,
        MarginalMode,
        JointMode,
        FMeasure,
        Ranking,
        MinimumRisk,
        LocalSearch,
        Argmax,
        Greedy,
        Beam,
        EpsilonSearch,
        Costs,
        TopK,
        Thresholds,
        RecallControl,
        Abstain,
    )
}


def named(name: str, **settings: Any) -> Decoder:
    """The decoder that configs and saved models call `name`."""
    if name not in BY_NAME:
        raise unknown("decoder", name, BY_NAME)
    return construct(BY_NAME[name], settings, "decoder.")
