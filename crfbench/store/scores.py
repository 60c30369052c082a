"""Base predictors' scores on disk, so that a later command need not fit them again.

Nothing depends on these files: one that is missing, damaged or cannot be written costs only time.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import numpy as safetensors

from crfbench.errors import UserError
from crfbench.files import write_atomically
from crfbench.hashing import hash_bytes
from crfbench.problem import KeptScores

MAX_BYTES = 1_000_000_000

_SUFFIX = ".scores"
_SECONDS = " seconds"


@dataclass(frozen=True)
class ScoreCache:
    """A file for each key: a checksum, a line break, and safetensors. With `force` none is read."""

    folder: Path
    force: bool = False

    def load(self, key: str) -> KeptScores:
        if self.force:
            return {}
        try:
            checksum, _, content = self._file(key).read_bytes().partition(b"\n")
        except OSError:
            return {}
        if checksum != _checksum(key, content):
            return {}
        with suppress(OSError):
            self._file(key).touch()
        arrays = safetensors.load(content)
        names = [name for name in arrays if not name.endswith(_SECONDS)]
        return {name: (arrays[name], arrays[name + _SECONDS].item()) for name in names}

    def save(self, key: str, scores: KeptScores) -> None:
        """A worker on another machine, which lacks the folder of records, writes nothing."""
        arrays = {name: np.ascontiguousarray(values) for name, (values, _) in scores.items()}
        arrays |= {name + _SECONDS: np.array([seconds]) for name, (_, seconds) in scores.items()}
        with suppress(OSError, UserError):
            if self.folder.parent.is_dir() and sum(array.nbytes for array in arrays.values()) < MAX_BYTES:
                content = safetensors.save(arrays)
                write_atomically(self._file(key), _checksum(key, content) + b"\n" + content)
                self._trim()

    def _trim(self) -> None:
        """Keep the files that were used last, up to `MAX_BYTES`."""
        files = {file: file.stat() for file in self.folder.glob(f"*{_SUFFIX}")}
        total = 0
        for file in sorted(files, key=lambda file: -files[file].st_mtime_ns):
            if (total := total + files[file].st_size) > MAX_BYTES:
                file.unlink(missing_ok=True)

    def _file(self, key: str) -> Path:
        return self.folder / f"{key}{_SUFFIX}"


def _checksum(key: str, content: bytes) -> bytes:
    return hash_bytes([key.encode(), content]).encode()
