"""The sizes that gpuboost accepts, each with the reason for it."""

ROWS = 1_000_000_000  # row numbers are int32, and evaluation rows share the range
COLUMNS = 2_000_000  # above the 2**20 that text is often hashed to
OUTPUTS = 10_000  # classes, labels, targets or quantiles: one grid layer each
DEPTH = 16  # leaf numbers are uint16
LEAVES = 1 << DEPTH
NODE_DEPTH = 64  # of a tree that grows leaf by leaf
BINS = 255  # a cell is one byte, and bin 0 stands for a missing value
TREES = 1_000_000
MODELS = 1_000  # whose mean is one model: each is trained in full
FOLDS = 10_000  # of cv: each is trained in full, and a splitter's rows are all kept
GROUP_ROWS = 100_000  # one thread of a GPU visits a whole ranking group
ROW_BYTES = 2 << 20  # of a text file, whose reader must hold a row in one block
TEXT_EXPANSION = 1_000  # unpacked over packed size, for a text file past TEXT_GRACE_BYTES
TEXT_GRACE_BYTES = 256 << 20
FILE_BYTES = 4 << 30  # of a model file, unpacked
FILE_EXPANSION = 200  # unpacked over packed size, for a model file past FILE_GRACE_BYTES
FILE_GRACE_BYTES = 64 << 20


def check(what: str, count: int, limit: int) -> None:
    """Raise a ValueError if `count` is over the limit. `what` names the things counted."""
    if count > limit:
        raise ValueError(f"Got {count:,} {what}; gpuboost's limit is {limit:,}.")
