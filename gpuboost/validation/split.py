"""The one decision on which rows a fit holds out.

A table cannot say whether new rows will be of its own customers and dates, or of others. So what
the user declares is obeyed, and otherwise random rows are held out. Structure that the rows show
only adds *cautious* hold-outs, such as whole customers or the last dates. The settings that trials
have chosen are tried on those too, and the user is warned if they score much worse there.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from gpuboost.cluster.moves import at_first_row
from gpuboost.validation.evidence import Evidence, cut_into_ranges
from gpuboost.validation.holdout import Holdout


class Declarations(NamedTuple):
    """What the user has said of the rows, and what the loss asks of them."""

    split: str  # the parameter `validation_split`
    has_time: bool | None
    groups: np.ndarray | None  # uint64 by row
    are_queries: bool  # whether the groups are a ranker's, which say nothing of new rows
    stratified: bool  # whether the target is a class
    holds_out_rows: bool  # whether training rows are held out, with no evaluation set to judge

    @property
    def may_be_oversampled(self) -> bool:
        """Whether to look for classes whose rows the user has copied to balance them."""
        return self.stratified and self.groups is None and self.split in ("auto", "last")

    def may_compare_values(self, has_statistics: bool) -> bool:
        """Say whether `decide_split` may look for copies, entities or alike neighbours.

        If it may, a sample of exact values must be kept while the table is binned. `has_statistics`
        says whether any column will be encoded by target statistics.
        """
        if self.split == "adjacent" or (self.may_be_oversampled and has_statistics):
            return True
        return self.holds_out_rows and (self.split == "auto" or self.may_be_oversampled)


class ValidationSplit(NamedTuple):
    """The ways in which one fit holds out training rows."""

    holdout: Holdout  # the one on which trials choose the settings
    # Others, on which the chosen trial is repeated. If one scores much worse, the fit warns and
    # reports that score, and training/tuning/search.py may cut the model's total step.
    cautious: tuple[Holdout, ...]
    stratified: bool  # whether each class is spread evenly over the folds
    for_new_groups: bool  # whether the model is declared to be for groups that training has not met
    oversampled: bool  # whether some classes' rows are copied; target statistics then skip copies

    def rearranged(self, change: Callable[[np.ndarray], np.ndarray]) -> "ValidationSplit":
        """Return the split after `change` has reordered or selected the training rows."""
        cautious = tuple(one.rearranged(change) for one in self.cautious)
        return self._replace(holdout=self.holdout.rearranged(change), cautious=cautious)


def decide_split(
    declared: Declarations, evidence: Evidence, dates: Iterable[tuple[str, np.ndarray]]
) -> tuple[ValidationSplit, np.ndarray | None]:
    """Return the split, and a (rows,) label for rows that must not see each other's targets.

    The labels are None if each row stands alone. `dates` yields the name and the (rows,) instants
    of each column of dates, and of a frame's index. It is read only if it is needed.
    """
    shard, split, group_numbers = evidence.shard, declared.split, declared.groups
    for_new_groups = group_numbers is not None and not declared.are_queries
    copies, cautious = None, []
    has_statistics = bool(len(evidence.dataset.codes) or evidence.dataset.terms)
    if declared.may_be_oversampled and (has_statistics or declared.holds_out_rows):
        copies = evidence.oversampled_copies()
    if split == "last" or (split == "auto" and declared.has_time):
        holdout = _last_rows(declared, evidence, dates)
    elif split == "adjacent":
        anywhere = np.ones(shard.count, bool)
        name, labels = evidence.adjacent_ranges() or ("", cut_into_ranges(shard, anywhere))
        ends = f", which end where {name} changes" if name else ""
        holdout = Holdout("adjacent", f"validation_split asks for adjacent rows{ends}", labels)
        if group_numbers is None:
            group_numbers, for_new_groups = labels, True
    elif group_numbers is not None:
        holdout = Holdout("groups", "the rows of a group stay together", group_numbers)
    elif split == "random":
        holdout = Holdout("random", "validation_split asks for it")
    else:
        holdout = Holdout("random", "nothing else was declared")
    if split == "auto" and not (declared.has_time or for_new_groups) and declared.holds_out_rows:
        cautious = _cautious(declared, evidence, dates, copies)
    oversampled = copies is not None and has_statistics
    decided = ValidationSplit(
        holdout, tuple(cautious), declared.stratified, for_new_groups, oversampled
    )
    if (groups := declared.groups) is not None:  # a group goes where its first row does
        decided = decided.rearranged(lambda by_row: at_first_row(shard.workers, groups, by_row))
    return decided, copies if oversampled else group_numbers


def _last_rows(
    declared: Declarations, evidence: Evidence, dates: Iterable[tuple[str, np.ndarray]]
) -> Holdout:
    """Return the hold-out of the latest rows.

    Time is a column of dates that the rows are sorted by, or else the first column of dates. With
    `has_time`, or without dates, it is the order of the rows.
    """
    shard, dates = evidence.shard, () if declared.has_time else dates
    found = [(name, times) for name, times in dates if shard.least(times) < shard.most(times)]
    found.sort(key=lambda named: not evidence.is_in_order(named[1]))
    name, times = found[0] if found else ("their position", shard.positions * 1.0)
    return Holdout("last", f"the model is for later rows, by {name}", times=times)


def _cautious(
    declared: Declarations,
    evidence: Evidence,
    dates: Iterable[tuple[str, np.ndarray]],
    copies: np.ndarray | None,
) -> list[Holdout]:
    """Return at most two hold-outs: the last dates, and copies, entities or adjacent rows."""
    found, may_have_order = [], declared.has_time is None
    for name, times in dates if may_have_order else ():
        if evidence.is_in_order(times):
            found.append(Holdout("last", f"the rows are in the order of {name}", times=times))
            break
    if declared.are_queries:
        return found
    if copies is not None:
        found.append(Holdout("copies", "the rows of some classes are copied", copies))
    elif entities := evidence.entities():
        found.append(Holdout("entities", f"the columns {entities[0]} repeat together", entities[1]))
    elif may_have_order and (ranges := evidence.adjacent_ranges()):
        found.append(Holdout("adjacent", f"neighbouring rows are alike in {ranges[0]}", ranges[1]))
    return found
