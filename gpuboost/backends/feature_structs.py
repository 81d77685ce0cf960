"""These structs are the arguments of the stages that build derived features.

Kernels include this file, as they do `structs.py`.
"""

from typing import Final, NamedTuple

from gpuboost.runtime.declarations import F64, I32, I64, U8, Long, struct

STATISTIC_BINS: Final = 32
FITS: Final = 16  # ridge fits made side by side: one for each of 15 folds, and one on all rows


@struct
class Extension(NamedTuple):
    """A combination that adds one factor to its parent, which is a column or a combination."""

    parent: int  # its row in the array of the parents' ids
    factor: int
    shift: int  # added to the parent's id, so that no two extensions share a key


@struct
class CodeLookup(NamedTuple):
    """A feature whose bin depends only on the code of one categorical input."""

    input: int
    feature: int
    start: int  # of its bins by code, in an array of several lookups' bins


@struct
class LevelLookup(NamedTuple):
    """A statistic of the finished model: a bin for each level, then one for unseen levels."""

    first_level: int
    n_levels: int
    recipe: int
    borders: int  # its row in an array of borders
    start: int  # of its bins, in an array of several lookups' bins


@struct
class RotatedPair(NamedTuple):
    """Names two numeric features whose sum or difference becomes a feature."""

    first: int  # a numeric feature
    second: int
    feature: int  # the one to fill


@struct
class Codes(NamedTuple):
    """Holds every row's code in each *factor*, which is a column that a combination can be made of.

    The categorical inputs are the first factors, and the numeric features follow them.
    """

    categories: I32  # (n_categories, stride)
    numeric: U8  # (numeric features, stride): bins
    coarse: U8  # (numeric features, 256): the code of each bin
    n_categories: int
    n_rows: int
    n_all_rows: int
    stride: Long


@struct
class LevelSums(NamedTuple):
    """Holds the sums by category level from which ordered target statistics follow.

    A *grouping* is a column or combination that divides the rows into levels, and one struct serves
    a batch of them. Row `r` of grouping `m` is the *cell* `m * n_all_rows + r`. A row's *amounts*
    are its weight and then its weighted targets, in fixed point.

    Permutation 0 is the stored order, 1 is that order with its halves swapped, and 2 is the reverse
    of 1. So one scan serves all three.
    """

    ids: I32  # each cell's level. No two groupings share one
    earlier: I64  # (cells, n_amounts): over the level's rows in earlier groups of the stored order
    own: I64  # the same, over the row's own group; unless `in_groups`, simply the amounts by row
    first_half: I64  # (levels, n_amounts + 1): over the first half of the order, then their count
    totals: I64  # the same, over all training rows
    in_groups: bool
    n_groupings: int
    n_amounts: int
    n_rows: int
    n_all_rows: int
    half: int  # how many of this worker's rows are in the first half
    unordered_from: Long  # a level with this many rows uses them all, and not only the earlier ones
    resolution: float


@struct
class Recipes(NamedTuple):
    """Holds the formulas of target statistics, each of which is `(sum of amounts[target] + strength
    * prior) / (sum of amounts[0] + strength)`.
    """

    targets: I32  # 0 asks for the level's number of rows instead
    priors: F64
    strengths: F64
    n_recipes: int


@struct
class Terms(NamedTuple):
    """Holds the training rows of a text or vector column as CSR, and the target to fit to them."""

    row_starts: I64  # (n_rows + 1,), into the next two
    places: I32
    values: U8  # signed bytes
    folds: U8  # by row: the fold that it is in
    targets: F64
    row_weights: F64
    n_rows: int


@struct
class Fits(NamedTuple):
    """Defines one pass of the ridge fits over the rows.

    In fit `f` a row has the amount `weight * (a * target + b * sum + c)`, cut to an integer. `sum`
    adds up its terms' values times their weights, and (a, b, c) is `factors[fold, :, f]`.
    """

    weights: I32  # (terms, FITS)
    factors: F64  # (folds, 3, FITS)
    squared: bool  # whether a term adds up its value's square times the amount, not its value
