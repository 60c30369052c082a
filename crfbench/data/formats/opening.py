"""Opening a user's file."""

import codecs
import gzip
import math
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from crfbench.errors import UserError
from crfbench.support.limits import require_room

_MEMORY_PER_BYTE = 4
_CHUNK_BYTES = 2**24


@contextmanager
def reading(path: Path | str, expected: str) -> Iterator[None]:
    """Turn any error of a library's reader into a `UserError`. Few libraries list what a broken file raises."""
    try:
        yield
    except UserError:
        raise
    except Exception as error:
        if isinstance(error, OSError) and error.strerror:
            raise UserError(f"Cannot read {path}: {error.strerror}.") from error
        raise UserError(
            f"{path} is damaged, or is not {expected}: {str(error)[:200].rstrip('.')}."
        ) from error


def read_utf8(path: Path, encoding: str | None = None) -> bytes:
    """The file's text as UTF-8 with no byte order mark. `encoding` is for a file that is not UTF-8 already."""
    with reading(path, "text packed by gzip"):
        require_room(path.stat().st_size, path, _MEMORY_PER_BYTE)
        content = _gunzip(path) if path.suffix.lower() == ".gz" else path.read_bytes()
    if not _is_utf8(content):
        from charset_normalizer import from_bytes

        # With no threshold, text is never turned down for looking odd, as a column of single letters does.
        text = from_bytes(content, cp_isolation=["utf_16", encoding or "cp1252"], threshold=math.inf).best()
        if text is None:
            tried = encoding or "Windows-1252"
            raise UserError(f"{path} is not text in UTF-8, UTF-16 or {tried}. Name its --encoding.")
        content = str(text).encode()
    return content.removeprefix(codecs.BOM_UTF8)


def _is_utf8(content: bytes) -> bool:
    """Zero bytes are valid UTF-8, but in a table they are a sign of UTF-16."""
    is_valid = content.isascii() or content.decode(errors="ignore").encode() == content
    return is_valid and b"\0" not in content[:100]


def _gunzip(path: Path) -> bytes:
    """Unpacks in chunks, so that a file which is too large is refused before it fills the memory."""
    chunks: list[bytes] = []
    with gzip.open(path) as file:
        while chunk := file.read(_CHUNK_BYTES):
            require_room(len(chunks) * _CHUNK_BYTES, path, _MEMORY_PER_BYTE)
            chunks.append(chunk)
    return b"".join(chunks)
