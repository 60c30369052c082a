"""The files of the named data sets: found on disk or downloaded, and always checked."""

import hashlib
import os
import tempfile
import tomllib
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from pathlib import Path

from crfbench.errors import UserError
from crfbench.support.files import require_writable_folder, user_cache, writable_cache, write_atomically

_TIMEOUT_SECONDS = 30


@dataclass(frozen=True)
class PinnedFiles:
    """The address of a folder, and the SHA-256 of each file in it."""

    address: str
    files: Mapping[str, str]


@cache
def pinned() -> dict[str, PinnedFiles]:
    table = tomllib.loads(files("crfbench.data.named").joinpath("pinned.toml").read_text("utf-8"))
    return {name: PinnedFiles(**entry) for name, entry in table.items()}


def data_home() -> Path:
    """The folder of all downloads. The user's cache serves even if it is read-only, as it may be filled already."""
    if chosen := os.environ.get("CRFBENCH_DATA"):
        return Path(chosen).expanduser()
    usual = user_cache()
    if usual and _exists(usual):
        return usual
    home = writable_cache()
    if home is None:
        raise UserError("Data sets have nowhere to go. Set CRFBENCH_DATA to a folder that you can write to.")
    return home


def missing_files(name: str) -> list[str]:
    return [file for file in pinned()[name].files if not _exists(data_home() / name / file)]


def _exists(path: Path) -> bool:
    return os.access(path, os.F_OK)  # `Path.exists` raises below a folder that is closed to the user.


def fetch(name: str) -> Path:
    """The folder that holds all of a data set's files. A file that is there is never downloaded again."""
    folder = data_home() / name
    missing = missing_files(name)
    for file, expected in pinned()[name].files.items():
        if file not in missing and hashlib.sha256((folder / file).read_bytes()).hexdigest() != expected:
            raise UserError(
                f"{folder / file} is damaged: its SHA-256 is not the pinned one. "
                "Delete it, and it will be downloaded again."
            )
    if missing:
        require_writable_folder(
            data_home(),
            f"{name} lacks {', '.join(missing)}: set CRFBENCH_DATA to a folder that can take them.",
        )
        _download(name, missing)
    return folder


def _download(name: str, missing: list[str]) -> None:
    """Only a whole file with the right hash reaches the data folder."""
    import pooch

    mirror = os.environ.get("CRFBENCH_MIRROR")
    address = f"{mirror.rstrip('/')}/{name}" if mirror else pinned()[name].address
    folder = data_home() / name
    pooch.get_logger().setLevel("WARNING")
    downloader = pooch.HTTPDownloader(timeout=_TIMEOUT_SECONDS, chunk_size=2**16)
    with tempfile.TemporaryDirectory() as scratch:
        for done, file in enumerate(missing):
            url = f"{address}/{file}"
            sha256 = pinned()[name].files[file]
            try:
                downloaded = pooch.retrieve(url, sha256, file, scratch, downloader=downloader)
            except OSError as error:  # Every error of `requests` is one.
                response = getattr(error, "response", None)
                cause = type(error).__name__ if response is None else f"HTTP {response.status_code}"
                raise UserError(
                    f"Cannot download {name} ({cause}). Check the network, or get {', '.join(missing[done:])} "
                    f"from {address}/ and put them in {folder}. CRFBENCH_DATA names another folder."
                ) from error
            except ValueError as error:
                raise UserError(
                    f"The download of {url} is not the pinned file: its SHA-256 differs. It was not kept."
                ) from error
            write_atomically(folder / file, Path(downloaded).read_bytes())
