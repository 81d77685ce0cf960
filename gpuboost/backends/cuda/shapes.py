"""Sizes that a kernel and its launch must agree on. They change speed, and never a model."""

from typing import Final

STAGED_BUCKETS: Final = 512  # the most that `scatter_staged` takes: one for each of its threads
SCATTER_CHUNK: Final = 4096  # rows
PARTITION_ROWS: Final = 16  # that a thread takes at a time, where all are split by one column
ROWS_A_LANE: Final = 8  # that a thread takes at a time, where rows are grouped by node
LEAST_PIECE: Final = 512  # fewer entries do not repay the flush of a histogram
SCORE_THREADS: Final = 288  # the candidates of 256 bins, and some to score not splitting
STAGED_LEAVES: Final = 1024  # with their copies; 24 bytes of shared memory each


def whole_warps(threads: int) -> int:
    """Round a number of threads up to a multiple of 32."""
    return -(-threads // 32) * 32
