"""A record as a row of the store: JSON and plain arrays under a checksum. Nothing is pickled.

Arrays are a line of JSON, [[name, dtype, shape], ...], and then their bytes in C order. In format 1
and in the cache they are a NumPy .npz archive, which takes some twenty times as long to open.
"""

import io
import json
import math
import zlib
from dataclasses import dataclass, field
from typing import Any

import numpy as np


@dataclass(frozen=True, eq=False)
class Record:
    kind: str
    body: dict[str, Any]
    arrays: dict[str, np.ndarray] = field(default_factory=dict)


def encode(record: Record, zipped: bool = False) -> tuple[str, str, bytes, int]:
    arrays, blob = record.arrays, io.BytesIO()
    assert not any(array.dtype.hasobject for array in arrays.values())
    if arrays and zipped:
        np.savez(blob, **arrays)  # type: ignore[arg-type]
    elif arrays:
        heads = [(name, array.dtype.str, array.shape) for name, array in arrays.items()]
        blob.write(json.dumps(heads).encode() + b"\n")
        blob.writelines(array.tobytes() for array in arrays.values())
    row = record.kind, json.dumps(record.body), blob.getvalue()
    return *row, _checksum(*row)


def decode(kind: str, body: str, blob: bytes, checksum: int) -> Record | None:
    """None if the row is damaged."""
    if not isinstance(blob, bytes) or _checksum(kind, body, blob) != checksum:
        return None
    return Record(kind, json.loads(body), _arrays(blob) if blob else {})


def _arrays(blob: bytes) -> dict[str, np.ndarray]:
    if not blob.startswith(b"["):
        return dict(np.load(io.BytesIO(blob), allow_pickle=False))
    arrays, start = {}, blob.index(b"\n") + 1
    for name, dtype, shape in json.loads(blob[:start]):
        arrays[name] = np.frombuffer(blob, dtype, math.prod(shape), start).reshape(shape).copy()
        start += arrays[name].nbytes
    return arrays


def _checksum(kind: str, body: str, blob: bytes) -> int:
    return zlib.crc32(blob, zlib.crc32(f"{kind}{body}".encode()))
