"""Short, stable names for values."""

import hashlib
import json
from collections.abc import Iterable
from typing import Any

_LENGTH = 16


def hash_bytes(parts: Iterable[bytes | memoryview]) -> str:
    return hash_in_pieces([part] for part in parts)


def hash_in_pieces(parts: Iterable[Iterable[bytes | memoryview]]) -> str:
    """As `hash_bytes`, with each part in pieces. Where a part is cut makes no difference."""
    whole = hashlib.sha256()
    for pieces in parts:
        part = hashlib.sha256()
        for piece in pieces:
            part.update(piece)
        whole.update(part.digest())
    return whole.hexdigest()[:_LENGTH]


def hash_json(value: Any) -> str:
    return hash_bytes([json.dumps(value, sort_keys=True).encode()])
