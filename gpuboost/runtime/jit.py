"""The decorators that compile all CPU code with Numba, and their cache on disk."""

import hashlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

import numba
from numba import types
from numba.core.base import BaseContext
from numba.core.caching import FunctionCache
from numba.core.runtime import rtsys
from numba.extending import register_jitable

_Function = TypeVar("_Function", bound=Callable)

# All that compiled code is made from, or can take a constant from.
COMPILED_FOLDERS = ("runtime", "tables", "model", "explain", "metrics", "backends")
# No fastmath, so nothing is fused or reordered. Division by zero follows IEEE, as on the GPU.
_OPTIONS = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}


@cache
def _sources_digest() -> str:
    package, digest = Path(__file__).parent.parent, hashlib.sha256()
    for folder in COMPILED_FOLDERS:
        for path in sorted((package / folder).rglob("*.py")):
            digest.update(path.read_bytes())
    return digest.hexdigest()


class _Cache(FunctionCache):
    """A cache that any change to the compiled folders invalidates.

    Numba's own looks only at a function's file, and misses a change to what it inlines.
    """

    def __init__(self, function: Callable) -> None:
        super().__init__(function)
        self._cache_file._source_stamp = _sources_digest()

    def load_overload(self, signature: object, context: BaseContext) -> object:
        """Load a function without first readying the compiler, as Numba's own would. That imports
        all of Numba and much of SciPy, and compiled code needs only Numba's runtime."""
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            try:
                return self._load_overload(signature, context)
            except (AttributeError, ImportError):  # an old entry names a type that is gone
                self.flush()
        return None


def jit(function: _Function) -> _Function:
    """Compile a function that Python calls, and keep it on disk for later processes."""
    compiled = numba.njit(**_OPTIONS)(function)
    with suppress(RuntimeError):  # neither the install nor the user's cache folder is writable
        compiled._cache = _Cache(function)
    return compiled


def inline(function: _Function) -> _Function:
    """Compile a function that only compiled code calls, into its callers."""
    return numba.njit(forceinline=True, no_cpython_wrapper=True, **_OPTIONS)(function)


def pasted(function: _Function) -> _Function:
    """Paste a short function into its compiled callers. Unlike with `inline`, the long functions
    that it calls are then not optimised once more for its sake."""
    return numba.njit(inline="always", no_cpython_wrapper=True, **_OPTIONS)(function)


def subroutine(function: _Function) -> _Function:
    """Compile a long function that only compiled code calls, once for all its callers.

    Its integers are all int64. Numba would compile it again for each width and each constant.
    """
    compiled = numba.njit(no_cpython_wrapper=True, **_OPTIONS)(function)
    find_template = compiled.get_call_template
    compiled.get_call_template = lambda args, named: find_template(
        tuple(map(_widened, args)), named
    )
    return compiled


def _widened(kind: types.Type) -> types.Type:
    if isinstance(kind, types.BaseAnonymousTuple):
        return types.Tuple([_widened(member) for member in kind])
    return types.int64 if isinstance(kind, types.Integer) else kind


def portable(function: _Function) -> _Function:
    """Do as `inline`, but let Python call the function too, which then compiles nothing."""
    return register_jitable(forceinline=True, error_model="numpy")(function)
