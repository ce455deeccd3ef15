"""Free text as the token ids that a transformer reads."""

from dataclasses import dataclass
from functools import cached_property
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from mlchain.encoders.transformer import text_library


@dataclass
class TokenIds:
    """Each of a text's first `width` ids plus 1, then zeros. `tokenizer` is tokenizer.json."""

    tokenizer: str
    width: int

    @cached_property
    def _tokenizer(self) -> Any:
        tokenizer = text_library("tokenizers").Tokenizer.from_str(self.tokenizer)
        tokenizer.no_padding()
        tokenizer.enable_truncation(self.width)
        return tokenizer

    def transform(self, cells: np.ndarray) -> csr_array:
        rows = [encoding.ids for encoding in self._tokenizer.encode_batch_fast(list(cells))]
        lengths = np.array(list(map(len, rows)), int)
        starts = np.concatenate([[0], lengths.cumsum()])
        places = np.arange(starts[-1]) - np.repeat(starts[:-1], lengths)
        ids = np.fromiter(chain.from_iterable(rows), np.float32)
        return csr_array((ids + 1, places, starts), shape=(len(rows), self.width))
