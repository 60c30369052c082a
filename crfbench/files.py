"""Writing files so that a reader sees all of one or none of it."""

import tempfile
import uuid
from pathlib import Path

from crfbench.errors import UserError


def write_atomically(path: Path, content: str | bytes) -> None:
    """Write beside `path` and rename. Text is UTF-8."""
    encoded = content.encode() if isinstance(content, str) else content
    try:
        if _is_device(path):
            path.write_bytes(encoded)
            return
        target = path.resolve()
        target.parent.mkdir(parents=True, exist_ok=True)
        partial = target.with_name(f".{uuid.uuid4().hex}.tmp")
        try:
            partial.write_bytes(encoded)
            partial.replace(target)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error


def require_writable_folder(folder: Path, mend: str) -> None:
    """Create `folder` and prove that it takes a file, before any work depends on that."""
    try:
        folder.mkdir(parents=True, exist_ok=True)
        tempfile.TemporaryFile(dir=folder).close()
    except OSError as error:
        raise UserError(f"Cannot write to the folder {folder}: {error.strerror}. {mend}") from error


def require_writable_file(path: Path, option: str) -> None:
    if path.is_dir():
        raise UserError(f"{path} is a folder. Give {option} a file name.")
    if not _is_device(path):
        require_writable_folder(path.parent, f"Choose another {option}.")


def _is_device(path: Path) -> bool:
    """A device or a pipe, such as /dev/stdout, which a rename would destroy."""
    return path.is_char_device() or path.is_fifo()
