"""An encoder and a head, with the plain description from which they can be built again."""

from dataclasses import dataclass, field
from typing import Any

from torch import Tensor, nn

from mlchain import encoders, heads
from mlchain.distributions import Distribution
from mlchain.errors import InputError
from mlchain.linear import Features
from mlchain.registry import construct, find


@dataclass(frozen=True)
class Part:
    """A public class by name, and its arguments: JSON values and tensors."""

    type: str
    arguments: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, settings: dict[str, Any]) -> "Part":
        return cls(settings["type"], {k: v for k, v in settings.items() if k != "type"})


class Model(nn.Module):
    """From prepared features `[B, D]`, dense or sparse, to a distribution.

    A model that is not `calibrated` answers as a scorer.
    """

    def __init__(self, in_features: int, encoder: Part, head: Part, calibrated: bool) -> None:
        super().__init__()
        self.in_features, self.calibrated = in_features, calibrated
        self.parts = {"encoder": encoder, "head": head}
        settings = {"in_features": in_features, **encoder.arguments}
        self.encoder = construct(find(encoders, encoder.type), settings, "encoder.")
        settings = {"in_features": self.encoder.out_features, **head.arguments}
        self.head: heads.Head = construct(find(heads, head.type), settings, "model.")

    @classmethod
    def prepare(
        cls,
        x: Features,
        y: Tensor,
        encoder: Part,
        head: Part,
        calibrated: bool,
        weight: Tensor | None = None,
    ) -> "Model":
        """A model for these training rows, with everything done but gradient descent."""
        kind = find(heads, head.type)
        if kind.fitted_by_prepare and encoder.type != "Identity":
            raise InputError(
                "This model is not fitted by gradient descent, so it cannot train an encoder. "
                "Use encoder=linear."
            )
        weighted = {"weight": weight} if kind.fitted_by_prepare else {}
        arguments = construct(
            lambda **options: kind.prepare(x, y, **weighted, **options),
            head.arguments,
            "model.",
        )
        model = cls(x.shape[1], encoder, Part(head.type, arguments), calibrated)
        model.head.initialise(y)
        return model

    def forward(self, x: Features) -> Distribution:
        dist = self.head(self.encoder(x))
        return dist if self.calibrated else dist.scorer()

    @property
    def width(self) -> int:
        """The most numbers that a layer makes for one row."""
        layers = [tensor.shape[-1] for tensor in self.state_dict().values() if tensor.ndim > 1]
        encoded = 1 if isinstance(self.encoder, encoders.Identity) else self.encoder.out_features
        return max([self.head.width, encoded, *layers])
