"""Training on a Hugging Face encoder, frozen or fine-tuned."""

import json
import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from tqdm.auto import tqdm

from mlchain.data.token_ids import TokenIds
from mlchain.devices import find_device
from mlchain.encoders.transformer import Transformer, text_library
from mlchain.errors import InputError, check_count
from mlchain.model import Model, Part
from mlchain.training.datamodule import Rows
from mlchain.training.recipe import Recipe

_ROWS_AT_ONCE = 2048


@dataclass
class Pretrained:
    """The settings of `encoder=transformer`, and the network that they name."""

    name: str
    max_length: int
    fine_tune: bool
    learning_rate: float
    patience: int

    def __post_init__(self) -> None:
        check_count("encoder.patience", self.patience)
        if not isinstance(self.fine_tune, bool):
            raise InputError(f"encoder.fine_tune must be true or false, not {self.fine_tune!r}.")
        if not 0 < self.learning_rate < math.inf:
            raise InputError(f"encoder.learning_rate must be above 0, not {self.learning_rate}.")
        tokenizer, self.network = _load(str(self.name))
        positions = getattr(self.network.config, "max_position_embeddings", None) or 2**16
        least = tokenizer.num_special_tokens_to_add() + 1
        most = min(tokenizer.model_max_length, positions)
        check_count("encoder.max_length", self.max_length, least, most)
        self.tokens = TokenIds(tokenizer.backend_tokenizer.to_str(), self.max_length)

    def fit_text(self, cells: np.ndarray) -> TokenIds:
        return self.tokens

    def prepare(
        self, recipe: Recipe, rows: Rows, starts: list[int], progress: bool
    ) -> tuple[Recipe, Rows]:
        """What to train: the whole network, or a head on the frozen network's output."""
        if not starts:
            raise InputError(
                "encoder=transformer needs a text column, and there is none. Name one in "
                "data.text, or choose another encoder."
            )
        config = json.loads(self.network.config.to_json_string(use_diff=False))
        config.pop("_name_or_path", None)
        settings: dict[str, Any] = {"config": config, "starts": starts, "length": self.max_length}
        self.part, weights = Part("Transformer", settings), self.network.state_dict()
        if self.fine_tune:
            start = settings | {"weights": weights, "learning_rate": self.learning_rate}
            optimizer = replace(recipe.optimizer, patience=self.patience)
            l2 = 1.0 if recipe.l2 is None else recipe.l2  # each other value would cost a whole fit
            encoder = Part("Transformer", start)
            return replace(recipe, encoder=encoder, optimizer=optimizer, l2=l2), rows
        self.frozen = Transformer(rows.x.shape[1], **settings, weights=weights)
        device = find_device(recipe.trainer["accelerator"])
        self.frozen.to(device).eval()
        batches = rows.chunks(_ROWS_AT_ONCE, device)
        bar = tqdm(batches, "Reading the text", leave=False, disable=None if progress else True)
        x = np.concatenate([self.frozen(batch.x).cpu().numpy() for batch in bar])
        return replace(recipe, encoder=Part("Identity")), replace(rows, x=x)

    def attach(self, model: Model) -> None:
        """Make a trained model whole, and independent of where the network came from."""
        model.parts["encoder"] = self.part
        if not self.fine_tune:
            model.encoder = self.frozen


def _load(name: str) -> tuple[Any, Any]:
    library = text_library("transformers")
    source = str(Path(name).expanduser()) if name.startswith("~") else name
    try:
        with _quiet(library.logging):
            network = library.AutoModel.from_pretrained(
                source, trust_remote_code=False, use_safetensors=True, dtype=torch.float32
            )
            tokenizer = library.AutoTokenizer.from_pretrained(source, trust_remote_code=False)
    except (OSError, ValueError) as error:
        raise InputError(
            f"Cannot load encoder.name={name}. It must be a Hugging Face name or a folder, with "
            f"safetensors weights and no code of its own ({str(error).splitlines()[0]})"
        ) from error
    if not hasattr(tokenizer, "backend_tokenizer"):
        raise InputError(f"encoder.name={name} has no tokenizer that can be saved as JSON.")
    return tokenizer, network


@contextmanager
def _quiet(logging: Any) -> Iterator[None]:
    level, bars = logging.get_verbosity(), logging.is_progress_bar_enabled()
    logging.set_verbosity_error()
    logging.disable_progress_bar()
    try:
        yield
    finally:
        logging.set_verbosity(level)
        if bars:
            logging.enable_progress_bar()
