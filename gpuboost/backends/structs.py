"""These structs are the arguments of the stages that grow and measure a tree.

Kernels include this file, through `runtime/declarations.py`. "Rows" are those of this worker, with
the evaluation rows after the training rows, and `stride` is their number after padding. The structs
that build features are in `feature_structs.py`.
"""

from enum import IntEnum
from typing import Annotated, Final, NamedTuple

from gpuboost.runtime.declarations import F32, F64, I32, I64, U8, Array, Long, struct

EVERYTHING: Final = 1 << 32  # a threshold that every 32-bit draw is under
WEIGHT_BITS: Final = 30  # after the point. Weights average 1, so their sum stays under 2**61
LIMBS: Final = 4  # a metric's sum is held in int64 limbs, worth 2**-60 to 2**30
LIMB_BITS: Final = 30
GRADIENT_BITS: Final = 15  # of a quantised gradient, without its sign; doubled if need be
RANK_CUTOFF: Final = 30  # LambdaMART takes the pairs of which a row is among this many best
LAMBDA_ONE: Final = 1 << 25  # pairs add up in fixed point, RANK_CUTOFF of them within 32 bits
TILE_WIDTH: Final = 32  # bundles: one for each bank of shared memory
FLUSH_ROWS: Final = 1 << 16  # quantised values of more rows could overflow 32 bits
PROJECTION_SWEEPS: Final = 3
LEAF_SCRATCH: Final = 5  # values for each leaf, while shrinking leaves or keeping them monotone
ROUNDING_GAPS: Final = 1 << 42  # values closer than their size over this differ only by rounding
MISSING_KEY: Final = (1 << 63) - 1  # sorts after the key of every number


class Gradient(IntEnum):
    """Selects the formula for a loss's gradient and hessian."""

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
    CENSORED = 10  # the two targets bound a value, and the parameter is a `Distribution`


class Distribution(IntEnum):
    """Selects the distribution of a censored value about its median."""

    NORMAL = 0
    LOGISTIC = 1
    EXTREME = 2  # of the least of many values; the time is then Weibull's


class Measure(IntEnum):
    """Selects the term that a metric sums over rows, for one output or class."""

    SQUARED = 0
    ABSOLUTE = 1
    PINBALL = 2
    HUBER = 3
    RELATIVE = 4
    DEVIANCE = 5  # up to here: errors of a prediction
    GAUSSIAN = 6
    LOGISTIC = 7
    SOFTMAX = 8
    BRIER = 9
    EXPONENTIAL = 10
    SAVAGE = 11
    CENSORED = 12
    CORRECT = 13  # from here on: counts
    PREDICTED = 14
    HITS = 15
    AUC = 16  # these two sort a whole set
    PRECISION = 17
    NDCG = 18  # these two are by query
    MAP = 19


class SplitKind(IntEnum):
    """Says which candidate splits a feature with `n` bins has. Each is a range of bins."""

    ORDINAL = 0  # n of them: 0..t
    WITH_MISSING = 1  # 2n: 0..t, then 1..t, which sends the missing bin the other way
    ONE_HOT = 2  # n: t..t


class Summary(IntEnum):
    """Indexes the totals over one tree's gradients. All return to 0 after the tree."""

    MAX_GRADIENT = 0  # float32 bits of the largest sum of |gradient| over a row's outputs
    MAX_HESSIAN = 1
    EXPONENT_SUM = 2  # of those sums that are not 0, which gives their geometric mean
    EXPONENT_COUNT = 3
    INVALID = 4  # how many gradients were not finite, or hessians negative
    SQUARE_SUM = 5  # of the quantised gradients
    HESSIAN_SUM = 6


class Score(IntEnum):
    """Indexes the numbers that are kept for a feature's best candidate split."""

    VALUE = 0  # by the score function
    ADJUSTED = 1  # the same after the gain multiplier and noise; features compete by this
    GAIN = 2  # on all rows


# Each of these structs is one row of a small table.


@struct
class SupportingModel(NamedTuple):
    """Describes a model whose predictions training keeps up to date, as in ordered boosting.

    All such models share one array of predictions, in which row `r` of this model is at the
    *position* `start + r`.
    """

    start: Long
    length: Long  # the rows that it predicts
    body: Long  # the first of those, on which it is fitted
    permutation: Long  # the row order whose target statistics decide its rows' leaves


@struct
class Segment(NamedTuple):
    """Is a range of a supporting model's rows that has histograms of its own.

    A model's *body* is the rows on which it is fitted. In ordered boosting, its *tail* is the later
    rows, on which splits are judged. Plain boosting has one segment, of all rows.
    """

    start: Long  # the model's first position
    begin: Long
    end: Long


@struct
class Feature(NamedTuple):
    """Describes one feature's bins and candidate splits."""

    first_candidate: int
    n_bins: int  # counting the missing bin
    split_kind: int  # one of `SplitKind`
    direction: int  # of a monotone constraint


@struct
class Split(NamedTuple):
    """Rows whose bin is outside `low..high` go to the second child."""

    feature: int  # -1 for no split
    low: int
    high: int


@struct
class Bundle(NamedTuple):
    """Describes one byte of a row in the tiles: one feature's bin, or a code for several."""

    first_feature: int
    place: int  # of the sums of code 0, in a histogram of its feature batch
    n_codes: int


@struct
class Bucket(NamedTuple):
    """A node of a depthwise or leaf-wise tree whose histogram is built from its rows."""

    node: int
    half: int  # of `Buckets.rows`, which holds its rows
    buffer: int  # of `Histograms.sums`, which takes its sums
    parent_buffer: int  # from which they are subtracted, to leave its sibling's; or -1


@struct
class UnseenColumn(NamedTuple):
    """Names a categorical input in which some evaluation rows have a level unseen in training."""

    input: int
    size: int  # their code
    witness: int  # one of those rows. Every feature of the input gives them all its bin


FeatureTable = Annotated[Array, "Feature*"]  # its last row holds only the number of candidates
SplitTable = Annotated[Array, "Split*"]  # by the number of the split; see `Nodes`

# Each of these structs is an argument of some stages.


@struct
class Rows(NamedTuple):
    """Holds the targets and weights of the training and evaluation rows."""

    targets: F32  # (n_targets, stride), in the units of training; NaN for a missing target
    weights: F32  # (stride,), if `weighted`
    weighted: bool
    n_targets: int
    n_rows: int
    stride: Long
    has_missing_targets: bool = False


@struct
class Queries(NamedTuple):
    """Holds a ranking task's queries. A query's *leaders* are its RANK_CUTOFF best rows."""

    query_of: I32  # by row
    starts: I32  # (queries + 1,)
    units: F32  # by query: LAMBDA_ONE over its largest gain
    scales: F32  # 1 / the ideal DCG, over that
    discounts: F32  # by rank
    # Scratch, by position.
    ranks: I32  # up to RANK_CUTOFF, which all after the leaders have
    leaders: I32  # from a query's first position on, its best rows in order


@struct
class Bins(NamedTuple):
    """Holds every feature's bins by column, which is the layout for applying a split.

    Features from `n_features` on are sparse, and are stored as CSR without their zeros.
    """

    numeric: U8  # (n_numeric, stride): the first columns, which no run changes
    derived: U8  # (the other columns, stride)
    column_of: I32  # (permutations, n_features)
    row_starts: I64  # (rows + 1,), into the next two
    entry_features: I32  # ascending in a row, and counted from the first sparse one
    entry_bins: U8
    zero_bins: U8  # by sparse feature
    n_numeric: int
    n_features: int
    stride: Long


@struct
class Tiles(NamedTuple):
    """Holds the training rows' bins again by row, which is the layout for building histograms.

    A *tile* has up to TILE_WIDTH bundles of each row.
    """

    bins: U8  # tile after tile, each (n_rows, its width)
    bundles: Annotated[Array, "Bundle*"]  # its last row holds only the number of dense features
    # Both (dense features, 256), and empty unless some features share a bundle.
    encoding: U8  # what each bin adds to its bundle's code
    decoding: U8  # the bin that each code stands for
    n_rows: int
    n_bundles: int
    n_tiles: int
    last_width: int  # 4, 8, 16 or TILE_WIDTH, which all others have


@struct
class FeatureBatch(NamedTuple):
    """Is a feature batch: a range of features whose histograms are in memory together."""

    begin: int
    end: int
    n_candidates: int
    most_bins: int
    first_bundle: int  # of those of its features that are dense
    end_bundle: int
    n_codes: int  # of its bundles that several features share


@struct
class Models(NamedTuple):
    """Holds the raw predictions of the supporting models, and those for the evaluation rows."""

    table: Annotated[Array, "SupportingModel*"]
    raw: F32  # (n_outputs, n_positions)
    eval_raw: F64  # (n_outputs, n_eval_rows)
    n_models: int
    n_prefixes: int  # the first models, which choose the structure
    first_final: int  # the ensemble's leaves are the mean over the models from here on
    n_outputs: int
    n_rows: int
    n_eval_rows: int
    n_positions: Long


@struct
class Draws(NamedTuple):
    """Holds all that the random draws of a tree depend on."""

    tree: I64  # (1,): the number of the tree being grown, which `gradients` raises
    seed: Long
    row_threshold: Long  # a row is in a tree's bag if its draw is under this
    tree_column_threshold: Long  # likewise for a feature, in a tree
    depth_column_threshold: Long  # and at one depth of it
    first_row: int  # the position of this worker's first row in the whole stored order


@struct
class Objective(NamedTuple):
    """Tells the `gradients` stage which loss to differentiate."""

    parameters: F32  # by output: the loss's one parameter, such as Huber's delta
    kind: int  # one of `Gradient`


@struct
class Gradients(NamedTuple):
    """Holds the gradient and hessian of every supporting model at each of its rows."""

    g: F32  # (n_outputs, n_positions): negative gradients, times the weight
    h: F32
    summary: I64  # by `Summary`


@struct
class FixedPointGradients(NamedTuple):
    """Holds the gradients and hessians that histograms add up, as integers: `gradient << 16 |
    hessian`.

    Integer sums do not depend on their order, so every device gets the same histogram. A *channel*
    holds one output, or a hashed mix of several. Each value has 15 bits and a sign, or 30 bits in a
    tree for which `needs_30_bits` is true.
    """

    values: I32  # (channels, n_positions); the upper 15 of 30 bits take n_searched more
    summary: I64  # that of `Gradients`
    n_positions: Long
    n_searched: int  # outputs in the histograms; if fewer than n_outputs, a hashed sketch
    may_need_30_bits: bool  # whether the loss or the weights allow outliers among the gradients
    signed_sketch: bool
    unit_hessians: bool  # all are 1, so a count can stand in for their sum


@struct
class Nodes(NamedTuple):
    """The structure of the growing tree, and the leaf of each row.

    A tree grows in *waves*, each of which splits some of its leaves. Splits are numbered as they
    are made. The first child of split `s` keeps the number of the leaf that was split, and the
    second is leaf `s + 1`. As nodes they are `2s + 1` and `2s + 2`, and the root is node 0.
    Wave `d` of a symmetric tree splits all leaves alike, so bit `d` of a leaf is its side there.
    """

    splits: SplitTable
    gains: F64  # by split
    split_leaves: I32  # by split: the leaf that it divides
    split_nodes: I32  # the same, as a node; not in a symmetric tree
    wave_starts: I32  # (n_waves + 1,): the first split of each wave, then the number of splits
    leaves: Annotated[Array, "leaf_t*"]  # (permutations, stride)
    segments: Annotated[Array, "Segment*"]
    # For a symmetric tree. These three hold depth d as (n_segments, 2**d), from `n_segments << d`
    # on.
    own_counts: I32  # of this worker's rows
    counts: I32  # of all workers' rows; alone, the same array
    cursors: I32  # the GPU's rows gathered so far, by bucket
    tallies: I32  # the CPU's counts by thread: (threads, n_segments, nodes)
    n_segments: int
    n_rows: int
    n_total_rows: int  # of all workers
    n_eval_rows: int
    n_waves: int
    most_leaves: int
    symmetric: bool
    subtracts: bool  # a symmetric tree builds only the smaller child, and subtracts for the other
    stride: Long


@struct
class Buckets(NamedTuple):
    """The rows of the nodes whose histograms are built: one bucket for each (segment, node).

    A symmetric tree gathers them at each level. Other trees keep all rows grouped by node.
    """

    starts: I32  # of each bucket, if their entries were laid end to end; then their number
    rows: I32  # a symmetric tree's entries; for other trees, `Frontier.order`
    values: I32  # channel 0 of `FixedPointGradients`, beside its row; only in a symmetric tree
    # For other trees.
    table: Annotated[Array, "Bucket*"]  # by bucket of one segment
    firsts: I32  # by bucket: where its rows begin, in their half of `rows`
    n_built: I32  # (1,): the buckets of one segment
    most: int  # a bound on that


@struct
class Histograms(NamedTuple):
    """Holds sums of gradients and hessians: by bin, and after `scan` by candidate split."""

    # (buckets, bin_width, n_searched, 2): by bin, then a spare place, then by code of the shared
    # bundles. All are zero between searches.
    by_bin: I64
    # (n_segments, n_buffers, n_searched, 2, width): inside each candidate's range, then the totals.
    sums: I64
    features: FeatureTable
    n_searched: int
    n_buffers: int  # a buffer holds the sums of one node
    width: Long
    bin_width: Long


@struct
class SplitSearch(NamedTuple):
    """Holds the rules by which splits compete, and each feature's best split so far.

    A *split group* is the nodes that take one split: a whole level of a symmetric tree, or one node
    of any other. A GPU may divide a feature's candidates among up to `most_ways` blocks.
    """

    features: FeatureTable
    gain_multipliers: F64  # by feature; under 1 to offset selection bias
    constraints: I64  # (n_features, n_words): a bit for each interaction group
    noise: F64  # by tree
    best: I32  # (split groups, n_features, most_ways): a candidate, or -1
    scores: F64  # the same, by `Score`
    n_features: int
    n_words: int
    most_ways: int
    constrained_outputs: int  # how many of the first outputs monotone constraints bind
    cosine: bool
    l1: float
    l2: float
    min_child_weight: float
    min_samples_leaf: int
    min_split_gain: float


@struct
class Leaves(NamedTuple):
    """Holds the sums from which leaf values are computed, those values, and their
    regularisation."""

    # (models, n_outputs + 1, n_leaves, 2): gradient and hessian for each output, then (weight, 0).
    sums: I64
    steps: F64  # (models, n_outputs, n_leaves): values before the learning rate
    priors: F64  # the same: the values toward which `l2` pulls
    masses: F64  # the same: sums of hessians
    increments: F32  # the same: what `advance` and `add_tree` add to a row
    weights: F64  # (n_leaves,)
    knees: F64  # by output: the step beyond which the pull of `l2` grows no further
    scratch: F64  # (models, n_outputs, LEAF_SCRATCH, n_leaves), if values pass through the tree
    n_leaves: int  # the most that a tree can have
    bits: int  # the precision of the sums
    to_parent: bool  # whether a leaf's prior is its parent's value, and not 0
    l1: float
    l2: float
    least_mass: float  # a leaf with a smaller sum of hessians gets no value of its own
    least_weight: float  # the same for the sum of its rows' weights
    max_step: float


@struct
class Quantiles(NamedTuple):
    """Holds the search for each leaf's residual quantile, if the loss `selects` one."""

    alphas: F64  # by output: which quantile is wanted
    digits: I64  # (models, n_outputs, n_leaves, 256): weight by the next byte of the key
    selection: I64  # (models, n_outputs, n_leaves, 2): the key so far, and the weight to go
    selects: bool


@struct
class Ring(NamedTuple):
    """Holds finished trees until the host fetches them. Tree t is at `t % size` of each array."""

    splits: SplitTable
    gains: F64
    split_nodes: I32
    n_splits: I32  # by tree; what follows so many in the other arrays is left from earlier trees
    values: F32  # (size, n_leaves, n_outputs)
    weights: F64
    sums: I64  # (size, n_sums): Summary.INVALID, then the metrics. The host clears them
    size: int
    n_sums: int
    rate: float


@struct
class Measurement(NamedTuple):
    """Asks for weighted sums over rows `begin..end`, one for each of `width` outputs or classes."""

    # By output; for AUC, 1 / the weight of its negatives. For RELATIVE, factors by output and
    # row; for NDCG and MAP, by query.
    parameters: F64
    measure: int
    link: int
    begin: int
    end: int
    width: int
    at: int  # the first of `width * LIMBS` entries in a row of `Ring.sums`
    cutoff: int  # of NDCG and MAP
    # Whether the rows are the training rows outside the bag. There are then `width` sums before
    # the growing tree is added, as many after, and that of the weights.
    out_of_bag: bool


@struct
class Unseen(NamedTuple):
    """Holds what is needed to move evaluation rows with an unseen level to each tree's mean."""

    columns: Annotated[Array, "UnseenColumn*"]
    codes: I32  # (categorical inputs, stride)
    made_from: U8  # (n_columns, n_features): whether a feature is made from the column
    shifts: F64  # (n_columns, n_outputs): the last tree's
    scratch: F64  # (n_columns, n_layers, n_leaves, 3)
    n_columns: int
    n_features: int
    n_layers: int  # outputs that are worked on side by side
