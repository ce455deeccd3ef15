"""Fit one model of P(y | x), then make the best prediction for any loss."""

from importlib import import_module
from typing import Any

# Loaded on first use, so that the core needs torch alone and `--help` does not even need that.
_MODULES = (
    "analysis",
    "data",
    "decoders",
    "distributions",
    "encoders",
    "heads",
    "losses",
    "metrics",
)
_HOMES = {
    "InputError": "errors",
    "MultiLabelClassifier": "estimators",
    "MultiTargetRegressor": "estimators",
    "Predictor": "predictor",
    "fit_classifiers": "training.classifiers",
    "export": "exporting",
    "load": "saving",
    "prequential": "streams",
    "save": "saving",
}

__all__ = [*_MODULES, *_HOMES]


def __getattr__(name: str) -> Any:
    if name in _MODULES:
        return import_module(f"mlchain.{name}")
    if name in _HOMES:
        return getattr(import_module(f"mlchain.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'mlchain' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
