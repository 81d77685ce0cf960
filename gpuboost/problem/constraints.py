"""Monotone and interaction constraints, translated into column numbers and bit masks."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from gpuboost.model.links import Link
from gpuboost.problem.losses import Loss
from gpuboost.tables.names import by_column
from gpuboost.tables.schema import Schema

Monotone = Mapping[str | int, int] | Sequence[int] | None
Interactions = Sequence[Iterable[str | int]] | str | None


@dataclass(frozen=True)
class Constraints:
    """The checked constraints of a fit, in the schema's column numbers."""

    directions: dict[int, int]  # by column; only those that are not 0
    groups: tuple[frozenset[int], ...]  # columns that may meet in a branch; empty if any may

    @property
    def n_words(self) -> int:
        """The number of 64-bit words that hold a bit for each interaction group."""
        return -(-len(self.groups) // 64)

    def allows(self, columns: Collection[int]) -> bool:
        """Say whether these columns may all be used in one branch, or in one feature."""
        return not self.groups or any(group.issuperset(columns) for group in self.groups)

    def mask(self, columns: Collection[int]) -> np.ndarray:
        """Return (n_words,) int64, with a bit for each group that holds all of `columns`."""
        bits = np.zeros(64 * self.n_words, bool)
        bits[: len(self.groups)] = [group.issuperset(columns) for group in self.groups]
        return np.packbits(bits, bitorder="little").view(np.int64)


def resolve_constraints(
    monotone: Monotone, given: Interactions, schema: Schema, loss: Loss
) -> Constraints:
    """Check the user's two parameters. Columns that no interaction group lists form their own."""
    directions = _directions(monotone, schema)
    if directions and loss.link == Link.SOFTMAX:
        raise ValueError("monotone_constraints have no meaning with more than two classes.")
    everything = range(len(schema.fields))
    if isinstance(given, str):
        return Constraints(directions, tuple(frozenset([c]) for c in everything))
    groups = [
        frozenset(schema.position(column, "interaction_constraints") for column in group)
        for group in given or ()
    ]
    if groups and (unlisted := frozenset(everything).difference(*groups)):
        groups.append(unlisted)
    return Constraints(directions, tuple(groups))


def _directions(given: Monotone, schema: Schema) -> dict[int, int]:
    if given is None:
        return {}
    directions = by_column(given, schema.names, schema.named, "monotone_constraints")
    for c, direction in directions.items():
        name = schema.names[c]
        if direction not in (-1, 0, 1):
            raise ValueError(
                f"monotone_constraints for {name!r} must be -1, 0 or 1: {direction!r}."
            )
        if direction and schema.fields[c].value_kind is None:
            raise ValueError(
                f"monotone_constraints names {name!r}, whose values have no order. For levels that "
                "have one, use an ordered categorical type."
            )
    return {c: int(direction) for c, direction in directions.items() if direction}
