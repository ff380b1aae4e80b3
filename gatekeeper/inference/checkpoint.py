"""Reads model parameters from a safetensors file.

The safetensors package cannot convert bfloat16 to NumPy, and it maps the whole file into memory.
"""

import re
from math import prod
from pathlib import Path

import numpy as np
import orjson
from numpy.typing import NDArray

from gatekeeper.errors import ModelError

WORD_EMBEDDINGS_PARAMETER = "embeddings.word_embeddings.weight"

_HEADER_LENGTH_BYTES = 8
_STORAGE_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2"}


def normalize_parameter_name(name: str) -> str:
    """Remove the base model's prefix, which `name` has only in a model with a task head."""
    return re.sub(r"^(bert|roberta)\.", "", name)


class Checkpoint:
    """The floating-point tensors in the safetensors file at `path`.

    Attributes:
        shapes: The shape of each tensor, by normalized parameter name.

    Raises:
        ModelError: The file is truncated or has an invalid header.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        file_size = path.stat().st_size
        with path.open("rb") as file:
            header_size = int.from_bytes(file.read(_HEADER_LENGTH_BYTES), "little")
            self._data_offset = _HEADER_LENGTH_BYTES + header_size
            try:
                header = orjson.loads(file.read(header_size if header_size < file_size else 0))
            except orjson.JSONDecodeError:
                raise ModelError(f"{path} is not a safetensors file. Replace it.") from None
        self._entries = {
            normalize_parameter_name(name): entry
            for name, entry in header.items()
            if entry and entry.get("dtype") in _STORAGE_TYPES
        }
        data_size = max((entry["data_offsets"][1] for entry in self._entries.values()), default=0)
        if self._data_offset + data_size > file_size:
            raise ModelError(f"{path} is truncated. Replace it.")
        self.shapes = {name: entry["shape"] for name, entry in self._entries.items()}

    def read_tensor(self, name: str, rows: slice = slice(None)) -> NDArray[np.float32]:
        """Return the contiguous `rows` of the parameter `name`, converted to float32."""
        entry = self._entries[name]
        row_count, *row_shape = entry["shape"]
        start, stop, _ = rows.indices(row_count)
        dtype, row_size = np.dtype(_STORAGE_TYPES[entry["dtype"]]), prod(row_shape)
        offset = self._data_offset + entry["data_offsets"][0] + start * row_size * dtype.itemsize
        values = np.fromfile(self._path, dtype, (stop - start) * row_size, offset=offset)
        if entry["dtype"] == "BF16":  # The upper 16 bits of a float32.
            values = (values.astype(np.uint32) << 16).view(np.float32)
        return values.astype(np.float32, copy=False).reshape(-1, *row_shape)
