"""A folder of Parquet files as one table, of which memory holds only chosen rows."""

from pathlib import Path

import numpy as np
import pyarrow as pa

from mlchain.data.readers.content import MAX_BYTES
from mlchain.data.readers.parquet_parts import batches, open_parquet, row_size, shards
from mlchain.data.readers.records import from_arrow
from mlchain.data.readers.sources import Source
from mlchain.data.table import Dataset
from mlchain.errors import InputError


class Shards:
    """Rows are numbered from 0 through all the files, in the order of their names."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.count, self.size = folder, 0, 0
        self.starts: dict[str, int] = {}
        names: list[str] = []
        for path in shards(folder):
            with open_parquet(path) as file:
                self.starts[str(path)], rows = self.count, file.metadata.num_rows
                self.count, self.size = self.count + rows, self.size + rows * row_size(file)
                names = names or file.schema_arrow.names
                if odd := set(names) ^ set(file.schema_arrow.names):
                    raise InputError(
                        f"{path} and the files before it differ in column {min(odd)!r}."
                    )

    def numbers(self, piece: Dataset) -> np.ndarray:
        """The numbers of the rows that were read from one of the files."""
        return self.starts[piece.features.source] + np.asarray(piece.features.lines)

    def whole(self) -> Source:
        if self.size > MAX_BYTES:
            raise InputError(
                f"{self.folder} holds over {MAX_BYTES >> 30} GiB, and this job needs all rows in "
                "memory. Give it fewer, or train a model that streams them, such as model=pcc."
            )
        return self.take(np.arange(self.count))

    def take(self, rows: np.ndarray) -> Source:
        """`rows` are in increasing order."""
        tables = []
        for path, start in self.starts.items():
            with open_parquet(Path(path)) as file:
                tables.append(file.schema_arrow.empty_table())
                for table in batches(file, 1 << 16):
                    first, last = np.searchsorted(rows, [start, start + len(table)])
                    if first < last:
                        tables.append(table.take(rows[first:last] - start))
                    start += len(table)
        try:
            table = pa.concat_tables(tables, promote_options="permissive")
        except pa.ArrowException as error:
            raise InputError(f"The files in {self.folder} differ in a type: {error}") from error
        return from_arrow(table, str(self.folder), rows)
