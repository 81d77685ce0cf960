"""Numeric inputs, whose bins the dataset already holds."""

from collections.abc import Mapping

from gpuboost.backends.structs import Candidates
from gpuboost.dataset.binning import Binning
from gpuboost.features.family import Election, Family, Member
from gpuboost.features.layout import FeatureShape
from gpuboost.features.matrix import BinMatrix
from gpuboost.model.features import Feature, Numeric
from gpuboost.problem.problem import Problem
from gpuboost.tables.schema import Schema


class Numerics(Family):
    """A member is (feature,). That of the dense inputs comes first, and of the sparse ones last."""

    def __init__(self, problem: Problem, schema: Schema, binning: Binning) -> None:
        directions = problem.constraints.directions
        self.parts = [
            Numeric(*pair) for pair in zip(binning.inputs.tolist(), binning.borders, strict=True)
        ]
        self.column_of = [schema.number_columns[part.input] for part in self.parts]
        # Those that may enter a combination or a rotated pair. A date's instant may not, since what
        # such a feature has learnt of the last weeks would be carried into all later ones.
        instants = schema.instant_inputs
        barred = {*directions, *schema.side_columns}
        self.free = [
            f
            for f, part in enumerate(self.parts)
            if self.column_of[f] not in barred and part.input not in instants
        ]
        self.seats = []
        for f, part in enumerate(self.parts):
            candidates = Candidates.WITH_MISSING if binning.has_missing[f] else Candidates.ORDINAL
            direction = directions.get(self.column_of[f], 0)
            self.seats.append([FeatureShape(len(part.borders) + 2, candidates, direction)])

    def propose(self, election: Election) -> dict[int, Member]:
        return {seat: (seat,) for seat in election.vacant}

    def write(self, matrix: BinMatrix, newcomers: list[tuple[Member, int]]) -> None:
        pass

    def columns(self, member: Member) -> list[int]:
        return [self.column_of[member[0]]]

    def for_model(self, wanted: dict[Member, list[int]]) -> dict[Member, Mapping[int, Feature]]:
        return {member: {0: self.parts[member[0]]} for member in wanted}
