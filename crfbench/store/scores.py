"""Base predictors' scores on disk, so that a later command need not fit them again.

Nothing depends on these files: one that is missing, damaged or cannot be written costs only time.
"""

from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from safetensors import numpy as safetensors

from crfbench.errors import UserError
from crfbench.problem import KeptScores
from crfbench.support.files import write_atomically
from crfbench.support.hashing import hash_bytes

MAX_BYTES = 1_000_000_000

_SUFFIX = ".scores"
_SECONDS = " seconds"


@dataclass(frozen=True)
class ScoreCache:
    """A folder with a file for each key, which holds a checksum, a line break, and safetensors.

    Attributes:
        force: whether to read nothing, so that every score is made again.
    """

    folder: Path
    force: bool = False

    def load(self, key: str) -> KeptScores:
        if self.force:
            return {}
        file = self._file(key)
        try:
            checksum, _, content = file.read_bytes().partition(b"\n")
        except OSError:
            return {}
        if checksum != _checksum(key, content):
            return {}
        with suppress(OSError):
            file.touch()  # `_trim` keeps the files that were used last.
        arrays = safetensors.load(content)
        names = [name for name in arrays if not name.endswith(_SECONDS)]
        return {name: (arrays[name], arrays[name + _SECONDS].item()) for name in names}

    def save(self, key: str, scores: KeptScores) -> None:
        arrays = {}
        for name, (values, seconds) in scores.items():
            arrays[name] = np.ascontiguousarray(values)
            arrays[name + _SECONDS] = np.array([seconds])
        if sum(array.nbytes for array in arrays.values()) >= MAX_BYTES:
            return
        with suppress(OSError, UserError):
            # A worker on another machine lacks the folder of records, and writes nothing.
            if self.folder.parent.is_dir():
                content = safetensors.save(arrays)
                write_atomically(self._file(key), _checksum(key, content) + b"\n" + content)
                self._trim()

    def _trim(self) -> None:
        """Keep the files that were used last, up to `MAX_BYTES`."""
        stats = {file: file.stat() for file in self.folder.glob(f"*{_SUFFIX}")}
        newest_first = sorted(stats, key=lambda file: stats[file].st_mtime_ns, reverse=True)
        total = 0
        for file in newest_first:
            total += stats[file].st_size
            if total > MAX_BYTES:
                file.unlink(missing_ok=True)

    def _file(self, key: str) -> Path:
        return self.folder / f"{key}{_SUFFIX}"


def _checksum(key: str, content: bytes) -> bytes:
    return hash_bytes([key.encode(), content]).encode()
