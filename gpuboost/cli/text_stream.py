"""Unpacks and decodes a text file, within the limits on its size."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

import pyarrow as pa

from gpuboost import limits

_USUAL_ENCODINGS = ("utf-8", "cp1252", "utf-16")
_BLOCK = 1 << 19  # characters; Arrow reads up to 32 blocks ahead


class TextStream:
    """A text file that may be compressed, read as lines or as blocks of lines."""

    def __init__(self, path: Path, encoding: str) -> None:
        try:
            codec = codecs.lookup(encoding).name
            "".encode(codec)
        except LookupError:
            raise ValueError(
                f"--encoding {encoding} is not an encoding that Python knows."
            ) from None
        self.path, self.encoding = path, encoding
        self._size = 0
        self._most = max(limits.TEXT_GRACE_BYTES, limits.TEXT_EXPANSION * path.stat().st_size)
        with self._explaining():
            unpacked = _UNPACKERS.get(path.suffix.lower(), io.FileIO)(path)
        if codec == "utf-8":
            codec = "utf-8-sig"  # which drops a byte order mark
        self._text = io.TextIOWrapper(unpacked, codec, newline="")

    def close(self) -> None:
        self._text.close()

    def line(self) -> str:
        """Return the next line, or an empty string at the end."""
        with self._explaining():
            line = self._text.readline(limits.ROW_BYTES)
        if len(line) == limits.ROW_BYTES:
            raise ValueError(
                f"{self.path} has a line past the limit of {limits.ROW_BYTES:,} bytes."
            )
        return line

    def blocks(self, start: str) -> Iterator[str]:
        """Yield `start` and then the rest of the file, in blocks.

        A block ends with a line, and outside quotes if it can.
        """
        while block := start + self._read() + self.line():
            lines = [block]
            size = len(block)
            n_quotes = block.count('"') if '"' in block else 0  # finding is quicker than counting
            while n_quotes % 2 and size < _BLOCK + limits.ROW_BYTES and (line := self.line()):
                lines.append(line)
                size += len(line)
                n_quotes += line.count('"')
            start = ""
            self._size += size
            if self._size > self._most and self.path.is_file():
                raise ValueError(
                    f"{self.path} unpacks to over {limits.TEXT_EXPANSION:,} times its size, which "
                    "is the limit. If that is meant, unpack it first."
                )
            yield "".join(lines)

    def _read(self) -> str:
        with self._explaining():
            return self._text.read(_BLOCK)

    def wrong_encoding(self) -> ValueError:
        """Return the error that asks the user for the file's encoding."""
        given = codecs.lookup(self.encoding).name
        others = " or ".join(f"--encoding {name}" for name in _USUAL_ENCODINGS if name != given)
        return ValueError(
            f"{self.path} is not {self.encoding} text. Give its encoding, such as {others}, or "
            "that of its language, such as cp1250, cp932 or gb18030; save a workbook as CSV first."
        )

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except UnicodeError:
            raise self.wrong_encoding() from None
        except PermissionError:
            raise
        except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
            raise ValueError(f"{self.path} is damaged: {error}.") from None


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        files = [name for name in archive.namelist() if not re.search("/$|^__MACOSX/", name)]
        if len(files) != 1:
            raise ValueError(f"{path} holds {len(files)} files. Unpack the one with the data.")
        return archive.open(files[0])


_UNPACKERS: dict[str, Callable[[Path], Any]] = {
    ".gz": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zip": _only_member,
    ".zst": pa.input_stream,
}
