"""A trained model with its decoder as one graph, for runtimes without mlchain."""

import copy
import os
from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor, nn

from mlchain.atomic import staged
from mlchain.data.scaling import Scaler
from mlchain.decoders import Decoder
from mlchain.distributions import Chain, Factorized, Scores
from mlchain.errors import InputError
from mlchain.predictor import Predictor

# The first of each is the default. The other searches and estimates have no fixed shape.
_FIXED_SHAPE = {
    Chain: ("beam", "greedy"),
    Factorized: ("marginal_mode", "joint_mode", "argmax", "greedy", "beam", "ranking"),
    Scores: ("argmax", "ranking"),
}


class _Scaling(nn.Module):
    """What the preprocessor does to numbers."""

    def __init__(self, scaler: Scaler) -> None:
        super().__init__()
        self.shift, self.scale, self.fill, self.gaps = (
            nn.Buffer(torch.tensor(array))
            for array in (scaler.shift, scaler.scale, scaler.fill, scaler.gaps)
        )

    def forward(self, x: Tensor) -> Tensor:
        scaled = torch.where(x.isnan(), self.fill, (x.double() - self.shift) * self.scale).float()
        if not len(self.gaps):
            return scaled
        return torch.cat([scaled, x.index_select(1, self.gaps).isnan().float()], 1)


class _Pipeline(nn.Module):
    def __init__(self, scaling: nn.Module, model: nn.Module, decoder: Decoder) -> None:
        super().__init__()
        self.scaling, self.model, self.decoder = scaling, model, decoder

    def forward(self, features: Tensor) -> Tensor:
        dist = self.model(self.scaling(features))
        if isinstance(dist, Factorized) and self.decoder.gives == "targets":
            return dist.argmax()
        return self.decoder.decode(dist)


def export(
    predictor: Predictor,
    path: str | os.PathLike[str],
    decoder: Decoder | str | None = None,
    prepared: bool = False,
) -> Decoder:
    """Write an `.onnx` or `.pt2` file, and return the decoder in it.

    The graph maps float32 `features [rows, columns]` to `labels [rows, labels]`. It scales numbers
    and fills gaps itself unless `prepared`, when it takes `predictor.preprocessor`'s output.
    """
    path, preprocessor = Path(path).expanduser(), predictor.preprocessor
    if path.suffix not in (".onnx", ".pt2"):
        raise InputError(f"The output {path} must end in .onnx or .pt2.")
    if path.suffix == ".onnx" and not find_spec("onnxscript"):
        raise InputError('ONNX needs an extra. In the checkout, run: pip install ".[onnx]"')
    if predictor.decisions.rules or predictor.decisions.calibration:
        raise InputError("A graph cannot hold this model's rules or calibration.")
    model = copy.deepcopy(predictor.model).cpu().requires_grad_(False)
    names = _FIXED_SHAPE.get(type(model(torch.zeros(1, preprocessor.num_outputs))))
    if names is None:
        raise InputError(
            "Only chains and independent heads of 0/1 labels, such as pcc and br, can be exported."
        )
    if not prepared and preprocessor.expands:
        raise InputError(
            "A graph cannot encode this model's categories, dates or text. Set prepared=true, "
            "and feed it the output of the predictor's preprocessor."
        )
    own = predictor.decoder["name"]
    decoder = predictor.find_decoder(decoder or (own if own in names else names[0]))
    if decoder.name not in names:
        raise InputError(f"decoder={decoder.name} has no fixed shape. Use {' or '.join(names)}.")

    scaling = nn.Identity() if prepared else _Scaling(preprocessor.scaler)
    example = torch.zeros(3, preprocessor.num_outputs if prepared else len(preprocessor.columns))
    shapes = ({0: torch.export.Dim.DYNAMIC},)
    program = torch.export.export(
        _Pipeline(scaling, model, decoder).eval(), (example,), dynamic_shapes=shapes
    )
    with staged(path) as temporary:
        if path.suffix == ".pt2":
            torch.export.save(program, temporary)
        else:
            torch.onnx.export(
                program, f=temporary, output_names=["labels"], external_data=False, verbose=False
            )
    return decoder
