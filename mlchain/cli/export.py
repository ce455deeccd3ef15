"""Write a saved model and a decoder as an ONNX or torch.export file."""

from typing import Any

from mlchain import decoders
from mlchain.exporting import export
from mlchain.registry import construct
from mlchain.saving import load


def _export(
    model_dir: str, output: str, prepared: bool, decoder: dict[str, Any] | None = None
) -> None:
    used = export(load(model_dir), output, decoder and decoders.named(**decoder), prepared)  # type: ignore[arg-type]
    print(f"Wrote the model with decoder={used.name} to {output}")


def run(settings: dict[str, Any]) -> None:
    construct(_export, settings, "")
