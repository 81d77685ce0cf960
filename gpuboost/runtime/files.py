"""Writes a file so that it is either whole or untouched."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


def check_writable(path: PathLike) -> None:
    """Raise now any error that `replacing` would raise only after long work."""
    _scratch_for(path).unlink()


def _scratch_for(path: PathLike) -> Path:
    if Path(path).exists() and not Path(path).is_file():
        raise OSError(f"Cannot write {path}: it is not a regular file.")
    target = Path(path).resolve()
    if not target.parent.is_dir():
        raise FileNotFoundError(f"Cannot write {path}: the folder {target.parent} does not exist.")
    scratch = target.with_name(f".{secrets.token_hex(6)}.{target.name}")
    try:
        scratch.touch()
    except OSError as error:
        raise type(error)(f"Cannot write {path}: {error.strerror}.") from None
    return scratch


@contextmanager
def replacing(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path beside `path`, which takes its place if the block succeeds."""
    target = Path(path).resolve()
    scratch = _scratch_for(path)
    try:
        if target.exists():
            shutil.copymode(target, scratch)
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)
