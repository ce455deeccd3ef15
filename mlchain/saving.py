"""A predictor as a folder of JSON and safetensors. Loading one runs no code from it."""

import hashlib
import json
import os
from dataclasses import asdict
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
from torch import Tensor

from mlchain.atomic import staged
from mlchain.data.preprocessing import Preprocessor
from mlchain.data.schema import Schema
from mlchain.decisions import Decisions
from mlchain.errors import InputError
from mlchain.model import Model, Part
from mlchain.precision import plain_torch
from mlchain.predictor import Predictor
from mlchain.tasks import TASKS

FORMAT = 1
DESCRIPTION = "model.json"


def check_destination(folder: Path, overwrite: bool) -> None:
    """Refuse a place where saving would destroy something."""
    if (folder / DESCRIPTION).exists():
        if not overwrite:
            raise InputError(
                f"{folder} already holds a model. Choose another folder, or set overwrite=true."
            )
    elif folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} exists and is not a model. Choose another folder.")


def save(predictor: Predictor, folder: str | os.PathLike[str], overwrite: bool = False) -> None:
    """Write `predictor` to `folder`, whole or not at all."""
    folder = Path(folder).expanduser()
    check_destination(folder, overwrite)
    description, tensors = _describe(predictor)
    weights = safetensors.torch.save(
        {key: tensor.detach().cpu().contiguous().clone() for key, tensor in tensors.items()}
    )
    description["weights_sha256"] = hashlib.sha256(weights).hexdigest()
    text = json.dumps({**description, "sha256": _checksum(description)}, indent=1)
    # The description names its weights and goes last, so replacing it swaps the whole model.
    files = {_weights_file(description): weights, DESCRIPTION: text.encode()}
    if (folder / DESCRIPTION).exists() and overwrite:
        for name, content in files.items():
            with staged(folder / name) as path:
                path.write_bytes(content)
        for old in folder.glob("weights-*.safetensors"):
            if old.name not in files:
                old.unlink()
        return
    with staged(folder) as path:
        path.mkdir()
        for name, content in files.items():
            (path / name).write_bytes(content)


def load(folder: str | os.PathLike[str], device: torch.device | str = "cpu") -> Predictor:
    """Open the model in `folder`, to predict on `device`."""
    folder = Path(folder).expanduser()
    if not (folder / DESCRIPTION).is_file():
        inner = folder / "model"
        advice = f"Did you mean {inner}?" if inner.is_dir() else f"It has no {DESCRIPTION}."
        raise InputError(f"{folder} is not a saved model. {advice}")
    try:
        description = json.loads((folder / DESCRIPTION).read_bytes())
        if description["format"] != FORMAT:
            raise InputError(f"it has format {description['format']}; this version reads {FORMAT}")
        if description.pop("sha256") != _checksum(description):
            raise InputError(f"{DESCRIPTION} is damaged or was edited")
        weights = (folder / _weights_file(description)).read_bytes()
        if hashlib.sha256(weights).hexdigest() != description["weights_sha256"]:
            raise InputError(f"{_weights_file(description)} is damaged")
        predictor = _rebuild(description, safetensors.torch.load(weights))
    except InputError as error:
        raise InputError(f"Cannot load the model in {folder}: {error}.") from error
    except (OSError, ValueError, LookupError, TypeError, RuntimeError) as error:
        raise InputError(f"The model in {folder} is damaged ({error}).") from error
    return predictor.to(device)


def _checksum(description: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(description, sort_keys=True).encode()).hexdigest()


def _weights_file(description: dict[str, Any]) -> str:
    return f"weights-{bytes.fromhex(description['weights_sha256'])[:6].hex()}.safetensors"


def _describe(predictor: Predictor) -> tuple[dict[str, Any], dict[str, Tensor]]:
    if not isinstance(predictor, Predictor):
        raise InputError(
            f"Expected a Predictor, not a {type(predictor).__name__}. For a fitted estimator, "
            "save its `predictor_`."
        )
    preprocessing, arrays = predictor.preprocessor.state()
    tensors = {f"preprocessing/{key}": torch.tensor(array) for key, array in arrays.items()}
    tensors |= {f"model/{key}": tensor for key, tensor in predictor.model.state_dict().items()}
    description = {
        "format": FORMAT,
        "decoder": predictor.decoder,
        "chosen": predictor.chosen,
        "decisions": predictor.decisions.to_json(),
        "task": {"name": predictor.task.name, **asdict(predictor.task)},  # type: ignore[call-overload]
    }
    description |= _describe_model(predictor.model, tensors, "")
    description |= {"schema": predictor.schema.to_json(), "preprocessing": preprocessing}
    try:
        return json.loads(json.dumps(description)), tensors
    except TypeError as error:
        raise InputError(
            f"This model holds a Python object, which a model folder cannot ({error})."
        ) from error


def _describe_model(model: Model, tensors: dict[str, Tensor], prefix: str) -> dict[str, Any]:
    """The model's plain arguments. Those that are tensors go into `tensors`."""
    description: dict[str, Any] = {"calibrated": model.calibrated}
    for role, part in model.parts.items():
        plain = {k: v for k, v in part.arguments.items() if not isinstance(v, Tensor)}
        tensors |= {f"{prefix}{role}/{k}": v for k, v in part.arguments.items() if k not in plain}
        if part.type == "Ensemble":
            plain["members"] = [
                _describe_model(member, tensors, f"{prefix}member {place}/")
                | {"in_features": member.in_features}
                for place, member in enumerate(plain["members"])
            ]
        description[role] = {"type": part.type, **plain}
    return description


def _under(tensors: dict[str, Tensor], role: str) -> dict[str, Tensor]:
    prefix = f"{role}/"
    return {k.removeprefix(prefix): v for k, v in tensors.items() if k.startswith(prefix)}


def _build_model(
    in_features: int, description: dict[str, Any], tensors: dict[str, Tensor]
) -> Model:
    encoder, head = (Part.of(description[k] | _under(tensors, k)) for k in ("encoder", "head"))
    if head.type == "Ensemble":
        head.arguments["members"] = [
            _build_model(member["in_features"], member, _under(tensors, f"member {place}"))
            for place, member in enumerate(head.arguments["members"])
        ]
    return Model(in_features, encoder, head, description["calibrated"])


@plain_torch()
def _rebuild(description: dict[str, Any], tensors: dict[str, Tensor]) -> Predictor:
    arrays = {key: tensor.numpy() for key, tensor in _under(tensors, "preprocessing").items()}
    preprocessor = Preprocessor.from_state(description["preprocessing"], arrays)
    with torch.random.fork_rng(devices=[]):
        model = _build_model(preprocessor.num_outputs, description, tensors)
    model.load_state_dict(_under(tensors, "model"))
    task = TASKS[description["task"].pop("name")](**description["task"])
    schema = Schema.from_json(description["schema"])
    names = [column.name for column in schema.targets]
    decisions = Decisions.from_json(description.get("decisions", {}), names, task.name)
    return Predictor(
        schema, preprocessor, task, model, description["decoder"], description["chosen"], decisions
    )
