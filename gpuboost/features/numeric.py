"""The numeric family offers the numeric inputs, whose bins the dataset already holds."""

from gpuboost.backends.structs import SplitKind
from gpuboost.dataset.binning import Binning
from gpuboost.features.family import Candidate, Family, ModelFeatures, Refresh
from gpuboost.features.layout import FeatureShape
from gpuboost.features.matrix import BinMatrix
from gpuboost.model.features import Numeric
from gpuboost.problem.problem import Problem
from gpuboost.tables.schema import Schema


class NumericFamily(Family):
    """Has one slot for each binned numeric input. A candidate is `(feature,)`.

    A run has two of these: the one for dense inputs is its first family, and the one for sparse
    inputs its last.
    """

    def __init__(self, problem: Problem, schema: Schema, binning: Binning) -> None:
        directions = problem.constraints.directions
        self.model_features = list(map(Numeric, binning.inputs.tolist(), binning.borders))
        self.column_of = [schema.number_columns[one.input] for one in self.model_features]
        # `combinable` lists the features that may enter a combination or a rotated pair. Monotone
        # ones may not, since that could break the constraint. Nor may a date's instant, since what
        # such a feature learns about the last weeks would be applied to all later ones.
        instants = schema.instant_inputs
        barred = {*directions, *schema.mainly_categorical_columns}
        by_feature = enumerate(zip(binning.inputs.tolist(), self.column_of, strict=True))
        self.combinable = [f for f, (i, c) in by_feature if i not in instants and c not in barred]
        self.slots = []
        for f, one in enumerate(self.model_features):
            kind = SplitKind.WITH_MISSING if binning.has_missing[f] else SplitKind.ORDINAL
            direction = directions.get(self.column_of[f], 0)
            self.slots.append([FeatureShape(len(one.borders) + 2, kind, direction)])

    def propose(self, refresh: Refresh) -> dict[int, Candidate]:
        return {slot: (slot,) for slot in refresh.replaceable}

    def write(self, matrix: BinMatrix, entering: list[tuple[Candidate, int]]) -> None:
        """Do nothing, since the matrix reads these bins straight from the dataset."""

    def columns(self, candidate: Candidate) -> list[int]:
        return [self.column_of[candidate[0]]]

    def for_model(self, wanted: dict[Candidate, list[int]]) -> ModelFeatures:
        return {candidate: {0: self.model_features[candidate[0]]} for candidate in wanted}
