"""Decision theory as tools: risk, regret, label dependence and paired differences."""

from mlchain.analysis import plots
from mlchain.analysis.dependence import label_dependence
from mlchain.analysis.paired import paired_difference
from mlchain.analysis.risk import bayes_prediction, bayes_risk, conditional_risk, regret

__all__ = [
    "bayes_prediction",
    "bayes_risk",
    "conditional_risk",
    "label_dependence",
    "paired_difference",
    "plots",
    "regret",
]
