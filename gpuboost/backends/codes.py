"""Numbers that host code and kernels agree on. `kernels/codes.cuh` repeats them."""

from enum import IntEnum


class Gradient(IntEnum):
    GIVEN = 0  # already in place, from LambdaMART or a user's function
    SQUARED = 1
    LOGISTIC = 2
    SOFTMAX = 3
    PINBALL = 4
    HUBER = 5
    TWEEDIE = 6  # Poisson is power 1, and gamma power 2
    GAUSSIAN = 7
    EXPONENTIAL = 8
    SAVAGE = 9


class Measure(IntEnum):
    """What is summed over rows, for one output or class."""

    SQUARED = 0
    ABSOLUTE = 1
    PINBALL = 2
    HUBER = 3
    DEVIANCE = 4
    GAUSSIAN = 5
    LOGISTIC = 6
    SOFTMAX = 7
    EXPONENTIAL = 8
    SAVAGE = 9
    CORRECT = 10
    PREDICTED = 11
    HITS = 12
    AUC = 13
    NDCG = 14


class Cells(IntEnum):
    """The candidate splits of a feature with `n` bins. Each is a range of bins."""

    ORDINAL = 0  # n cells: 0..t
    WITH_MISSING = 1  # 2n cells: 0..t, then 1..t, which sends the missing bin the other way
    ONE_HOT = 2  # n cells: t..t


class State(IntEnum):
    """The entries of `Workspace.state`. All but TREE return to 0 after each tree."""

    TREE = 0
    MAX_GRADIENT = 1  # float32 bits of the largest sum of |gradient| over a row's outputs
    MAX_HESSIAN = 2
    EXPONENT_SUM = 3  # of those sums that are not 0, which gives their geometric mean
    EXPONENT_COUNT = 4
    SQUARE_SUM = 5  # of the quantised gradients
    HESSIAN_SUM = 6
    INVALID = 7  # how many gradients were not finite, or hessians negative


LIMBS = 4  # a metric's sum is held in int64 limbs of 30 bits, worth 2**-60 to 2**30
RANK_CUTOFF = 30  # LambdaMART ignores pairs whose rows both rank below this
