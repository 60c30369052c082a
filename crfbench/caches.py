"""Where crfbench keeps what it can fetch or make again."""

import os
import stat
import tempfile
from contextlib import suppress
from functools import cache
from pathlib import Path

from platformdirs import user_cache_path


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
