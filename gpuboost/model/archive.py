"""Reads and writes model files and checkpoints: a zip of one JSON document and `.npy` arrays."""

import hashlib
import io
import json
import math
import zipfile
from collections.abc import Callable
from typing import Any, BinaryIO, TypeVar

import numpy as np

from gpuboost import limits
from gpuboost.runtime.files import PathLike, replacing

T = TypeVar("T")
_DOCUMENT, _DIGEST = "document.json", "sha256"


class ModelFileError(ValueError):
    """A file is not one that this version of gpuboost can read."""


def require(condition: object, fault: str) -> None:
    """Raise a ValueError unless the condition holds. `unpack` reports it as a damaged file."""
    if not condition:
        raise ValueError(fault)


def pack(kind: str, version: int, document: dict[str, Any], compress: bool = True) -> bytes:
    """Return the bytes of a file that holds a document.

    The document may have NumPy arrays anywhere in it, and always gives the same members.
    """
    by_member: dict[str, list[np.ndarray]] = {}

    def store(array: np.ndarray) -> dict[str, object]:
        name = f"{array.dtype.name}.npy"  # a member for each array would take far longer to load
        by_member.setdefault(name, []).append(array.ravel())
        return {"$array": name, "shape": array.shape or [1]}

    text = json.dumps({"format": kind, "version": version, **document}, default=store)
    members = {name: _npy(np.concatenate(arrays)) for name, arrays in by_member.items()}
    members[_DOCUMENT] = text.encode()
    members[_DIGEST] = _digest(members)
    if not compress:
        return _zipped(members, zipfile.ZIP_STORED)
    size = sum(map(len, members.values()))
    limits.check("bytes to save", size, limits.FILE_BYTES)
    content = _zipped(members, zipfile.ZIP_DEFLATED)
    # A model of mostly empty leaves can shrink further than the loader will believe.
    return content if size <= _allowance(len(content)) else _zipped(members, zipfile.ZIP_STORED)


def write(path: PathLike, content: bytes) -> None:
    """Write a file whole, or else leave what was there untouched."""
    with replacing(path) as scratch:
        scratch.write_bytes(content)


def unpack(file: BinaryIO, name: str, kind: str, version: int, build: Callable[[dict], T]) -> T:
    """Read a file, and return `build(document)`. Any fault is raised as a `ModelFileError`."""
    try:
        document = _read(file)
        require(document["format"] == kind, f"it is a {document['format']}")
        if document["version"] > version:
            raise ModelFileError(
                f"{name} has format version {document['version']}, and this gpuboost reads up to "
                f"{version}. Upgrade gpuboost."
            )
        return build(document)
    except ModelFileError:
        raise
    except Exception as error:  # zipfile, zlib, json and NumPy each have their own kinds
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise ModelFileError(f"{name} is damaged or is not a {kind}: {cause}.") from error


def _npy(array: np.ndarray) -> bytes:
    buffer = io.BytesIO()
    np.save(buffer, array, allow_pickle=False)
    return buffer.getvalue()


def _allowance(packed_size: int) -> int:
    """Return the most bytes that a file of this size may unpack to."""
    expanded = max(limits.FILE_GRACE_BYTES, limits.FILE_EXPANSION * packed_size)
    return max(packed_size, min(limits.FILE_BYTES, expanded))


def _digest(members: dict[str, bytes]) -> bytes:
    digest = hashlib.sha256()
    for name, content in sorted(members.items()):
        digest.update(f"{name} {len(content)}\n".encode())
        digest.update(content)
    return digest.hexdigest().encode()


def _zipped(members: dict[str, bytes], method: int) -> bytes:
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as zipped:
        for name, content in members.items():
            zipped.writestr(zipfile.ZipInfo(name), content, method)
    return buffer.getvalue()


def _read(file: BinaryIO) -> dict:
    allowance = _allowance(file.seek(0, io.SEEK_END))
    members = {}
    with zipfile.ZipFile(file) as zipped:
        size = sum(entry.file_size for entry in zipped.infolist())
        require(size <= allowance, f"it unpacks to {size:,} bytes, past the limit of {allowance:,}")
        for entry in zipped.infolist():
            plain = entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)
            require(plain, "it uses an unknown compression")
            with zipped.open(entry) as member:
                members[entry.filename] = member.read(entry.file_size)
    require(members.pop(_DIGEST) == _digest(members), "its checksum is wrong")

    unread: dict[str, np.ndarray] = {}  # the rest of each member

    def load(node: dict) -> dict | np.ndarray:
        if "$array" not in node:
            return node
        name = node["$array"]
        if name not in unread:
            content = io.BytesIO(members.pop(name))
            unread[name] = np.lib.format.read_array(content, allow_pickle=False)
        if "shape" not in node:  # before format 3, each array was a member
            return unread.pop(name)
        require(all(type(n) is int and n >= 0 for n in node["shape"]), "an array's shape is wrong")
        rest, size = unread[name], math.prod(node["shape"])
        unread[name] = rest[size:]
        return rest[:size].reshape(node["shape"])

    return json.loads(members[_DOCUMENT], object_hook=load)
