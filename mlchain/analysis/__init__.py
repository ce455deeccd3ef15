"""Decision theory as tools: risk, Bayes prediction and regret."""

from mlchain.analysis.risk import bayes_prediction, bayes_risk, conditional_risk, regret

__all__ = ["bayes_prediction", "bayes_risk", "conditional_risk", "regret"]
