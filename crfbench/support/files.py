"""Writing files so that a reader sees all of one or none of it, and where to keep what can be made again."""

import os
import stat
import tempfile
import uuid
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path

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


def user_cache() -> Path | None:
    """The platform's cache folder. A user with no home has none."""
    with suppress(RuntimeError):
        return user_cache_path("crfbench").expanduser()
    return None


@cache
def writable_cache() -> Path | None:
    """The user's cache or else a private temporary folder, whichever takes a file."""
    for find in (user_cache, _private_folder):
        with suppress(OSError):
            if folder := find():
                folder.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=folder).close()
                return folder
    return None


def _private_folder() -> Path | None:
    """What is kept here is later run, so a folder that another user made or can write to is not used."""
    if not hasattr(os, "geteuid"):  # Windows gives each user a temporary folder of their own.
        return Path(tempfile.gettempdir(), "crfbench")
    folder = Path(tempfile.gettempdir(), f"crfbench-{os.geteuid()}")
    folder.mkdir(mode=0o700, exist_ok=True)
    status = folder.lstat()
    is_private = stat.S_ISDIR(status.st_mode) and status.st_uid == os.geteuid() and not status.st_mode & 0o077
    return folder if is_private else None
