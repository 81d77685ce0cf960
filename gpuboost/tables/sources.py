"""One interface, `Source`, that reads any table in slices of rows, and its simplest kinds."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from gpuboost.runtime.cards import on_card
from gpuboost.runtime.threads import lazy
from gpuboost.tables.fields import Reading
from gpuboost.tables.parsing.forms import Forms
from gpuboost.tables.sparse import is_sparse

BATCH_CELLS = 1 << 23  # so that a batch of float64 takes 64 MiB
_DLPACK_CUDA = (2, 13)  # device and managed memory
_NOTHING = Reading()


def on_device(array: Any) -> bool:
    """Tell whether an array is in a GPU's memory."""
    if isinstance(array, np.ndarray) or not hasattr(array, "__dlpack_device__"):
        return False
    return hasattr(array, "shape") and array.__dlpack_device__()[0] in _DLPACK_CUDA


def as_cupy(array: Any) -> Any:
    """Return a CuPy view of a CuPy array or a PyTorch CUDA tensor."""
    import cupy

    if isinstance(array, cupy.ndarray):
        return array
    with on_card(array.__dlpack_device__()[1]):
        return cupy.from_dlpack(array.detach() if hasattr(array, "detach") else array)


class Origin(NamedTuple):
    """The file that a table's rows are from, if the command line opened it."""

    path: str
    declared: Reading  # by the user's options
    typed: bool  # whether text is text because somebody chose so
    forms: Forms  # shared by all of the file's batches
    warned: set[str]  # likewise
    first_row: int = 0


class Source:
    """A table that can be read in slices of rows. Each kind of container has a subclass."""

    names: tuple[str, ...] | None = None
    n_rows: int
    n_columns: int
    device: int | None = None  # the CUDA device that holds it
    declared_categories: frozenset[int] = frozenset()  # columns of a categorical type
    declared_numbers: frozenset[int] = frozenset()  # columns known to be integers or floats
    origin: Origin | None = None
    is_matrix = False  # whether its slices are matrices
    keeps_numbers = False  # whether `keep_numbers` does anything

    @property
    def typed(self) -> bool:
        """Whether the columns have types of their own, as all tables but text files do."""
        return self.origin is None or self.origin.typed

    @property
    def declared(self) -> Reading:
        """The decimal mark, date format and missing words that the command line was given."""
        return _NOTHING if self.origin is None else self.origin.declared

    @lazy
    def warned(self) -> set[str]:
        """The subjects of the warnings so far, which further passes over it need not repeat."""
        return set() if self.origin is None else self.origin.warned

    @lazy
    def level_orders(self) -> Mapping[int, tuple[str | None, ...]]:
        """For each column of an ordered categorical type, its levels from the lowest."""
        return {}

    def place(self, row: int) -> str:
        """Return words for a message that say where a row is, such as " in row 7"."""
        if self.origin is None:
            return f" in row {row}"
        return f" in data row {self.origin.first_row + row + 1} of {self.origin.path}"

    def matrices(self, columns: Sequence[int]) -> Iterator[np.ndarray] | None:
        """Return numeric columns as consecutive (rows, columns) matrices, or None if that would be
        no quicker than `slices`."""
        return None

    def divided(self) -> list["Source"]:
        """Cut the table into consecutive pieces, each of which another process can read."""
        return [self]

    def keep_numbers(self, column: int, pieces: list[np.ndarray]) -> None:
        """Store a text column's parsed numbers, one array a slice, to spare parsing it again."""

    def rows_a_slice(self, width: int) -> int:
        """Return how many rows of `width` cells make one slice."""
        return max(1, BATCH_CELLS // max(1, width))

    def slices(self, columns: Sequence[int], width: int = 0) -> Iterator[Any]:
        """Yield consecutive rows of `columns`, as numeric matrices or as lists of columns.

        `width` is the number of cells that a row will become, if not one for each column.
        """
        step = self.rows_a_slice(width or len(columns))
        for begin in range(0, self.n_rows, step):
            with on_card(self.device):
                piece = self._read(columns, begin, min(begin + step, self.n_rows))
            yield piece

    def _read(self, columns: Sequence[int], begin: int, end: int) -> Any:
        raise NotImplementedError


class Matrix(Source):
    """A table of numbers in a NumPy, CuPy or SciPy sparse matrix."""

    is_matrix = True

    def __init__(self, matrix: Any) -> None:
        self.matrix = matrix
        self.n_rows, self.n_columns = matrix.shape
        self.device = matrix.device.id if on_device(matrix) else None

    def _read(self, columns: Sequence[int], begin: int, end: int) -> Any:
        rows = self.matrix[begin:end]
        if list(columns) != list(range(self.n_columns)):
            rows = rows[:, list(columns)]
        return rows

    def rows_a_slice(self, width: int) -> int:
        if is_sparse(self.matrix):
            width = min(width, self.matrix.nnz // max(1, self.n_rows))
        return super().rows_a_slice(width)


class Cells(Source):
    """A table whose columns hold Python objects, or differ in type."""

    def __init__(self, columns: Sequence[Any], names: Sequence[object] | None = None) -> None:
        self.columns = columns
        self.n_columns = len(columns)
        self.names = None if names is None else text_names(names)
        lengths = {len(column) for column in columns}
        if len(lengths) > 1:
            raise ValueError(f"The columns of X differ in length: {sorted(lengths)}.")
        self.n_rows = lengths.pop() if lengths else 0

    def _read(self, columns: Sequence[int], begin: int, end: int) -> Any:
        from gpuboost.tables.columns import as_column

        return [as_column(self.columns[c][begin:end]) for c in columns]


def text_names(names: Sequence[object]) -> tuple[str, ...]:
    """Return column names as text, and refuse a name that repeats."""
    texts = tuple(map(str, names))
    if len(set(texts)) < len(texts):
        repeated = [name for name, count in Counter(texts).items() if count > 1]
        raise ValueError(f"X has more than one column named {repeated[0]!r}; rename one.")
    return texts
