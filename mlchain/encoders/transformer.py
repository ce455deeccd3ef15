"""A Hugging Face text encoder."""

from importlib import import_module
from typing import Any

import torch
from torch import Tensor, nn

from mlchain.distributions.base import chunk_size
from mlchain.errors import InputError
from mlchain.linear import Features, dense


def text_library(name: str) -> Any:
    """A package of the `text` extra."""
    try:
        return import_module(name)
    except ImportError as error:
        raise InputError(
            f'A transformer needs the {name} package. In the mlchain folder: pip install ".[text]"'
        ) from error


class Transformer(nn.Module):
    """Replaces each text's token ids by the mean of the network's last hidden states.

    A text fills `length` features from one of `starts`, with each id plus 1 and then zeros. The
    other features pass through. `config` is a Hugging Face configuration as a dict, and `weights`
    a state dict to start from. The network trains at `learning_rate`; at 0 it is frozen.

    >>> config = {"model_type": "bert", "vocab_size": 9, "hidden_size": 12, "num_hidden_layers": 1}
    >>> Transformer(4, config, [1], 3)(torch.tensor([[0.5, 7, 2, 0]])).shape  # doctest: +SKIP
    torch.Size([1, 13])
    """

    other: Tensor

    def __init__(
        self,
        in_features: int,
        config: dict[str, Any],
        starts: list[int],
        length: int,
        learning_rate: float = 0.0,
        weights: dict[str, Tensor] | None = None,
    ) -> None:
        super().__init__()
        self.starts, self.length, self.learning_rate = starts, length, learning_rate
        self.pretrained = _build(config)
        if weights is not None:
            self.pretrained.load_state_dict(weights)
        self.pretrained = text_part(self.pretrained).requires_grad_(learning_rate > 0)
        other = torch.ones(in_features, dtype=torch.bool)
        for start in starts:
            other[start : start + length] = False
        self.register_buffer("other", other.nonzero()[:, 0], persistent=False)
        self.hidden_size = self.pretrained.config.hidden_size
        self.out_features = len(self.other) + len(starts) * self.hidden_size

    def forward(self, x: Features) -> Tensor:
        x = dense(x)
        texts = [self._embed(x[:, start : start + self.length].long()) for start in self.starts]
        return torch.cat([x[:, self.other], *texts], 1)

    def _embed(self, tokens: Tensor) -> Tensor:
        # Texts of like length go together, so that little of the work is padding.
        lengths, order = (tokens > 0).sum(1).clamp(min=1).sort(descending=True)
        means = torch.zeros(len(tokens), self.hidden_size, device=tokens.device)
        done, longest = 0, lengths.tolist()
        while done < len(tokens):
            step = max(1, chunk_size(tokens.device) // (4 * self.hidden_size * longest[done]))
            rows = order[done : done + step]
            ids = tokens[rows, : longest[done]] - 1
            mask = ids >= 0
            states = self.pretrained(input_ids=ids.clamp(min=0), attention_mask=mask.long())[0]
            total = states.float().masked_fill(~mask[..., None], 0).sum(1)
            means[rows] = total / mask.sum(1, keepdim=True).clamp(min=1)
            done += step
        return means


def text_part(network: Any) -> Any:
    return network.get_encoder() if network.config.is_encoder_decoder else network


def _build(config: dict[str, Any]) -> Any:
    """One of the library's own architectures. Settings that could name other code are dropped."""
    library = text_library("transformers")
    unsafe = ("auto_map", "implementation", "quantization_config")
    settings = {k: v for k, v in config.items() if not k.startswith("_") and not k.endswith(unsafe)}
    return library.AutoModel.from_config(
        library.AutoConfig.for_model(**settings), trust_remote_code=False, dtype=torch.float32
    )
