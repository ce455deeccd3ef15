"""Write a saved model and a decoder as an ONNX or torch.export file."""

import logging
import warnings
from typing import Any

from mlchain.cli.saved_model import typed_decoder
from mlchain.exporting import export
from mlchain.registry import construct
from mlchain.saving import load


def _export(
    model_dir: str, output: str, prepared: bool, decoder: dict[str, Any] | None = None
) -> None:
    predictor = load(model_dir)
    used = export(predictor, output, typed_decoder(predictor, decoder), prepared)
    print(f"Wrote the model with decoder={used.name} to {output}")


def run(settings: dict[str, Any]) -> None:
    # The exporter's remarks on torch's own internals are nothing that a user can act on.
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore", category=FutureWarning):
        construct(_export, settings, "")
