"""This module merges several forests into one that predicts their mean."""

from collections.abc import Sequence
from dataclasses import fields, replace
from typing import Any

import numpy as np

from gpuboost.model import features as parts
from gpuboost.model.trees import NO_SPLIT, NodeTrees, SymmetricTrees, Trees, concatenate, renumbered

Forest = tuple[tuple[parts.Feature, ...], Trees]  # with the features that its trees split on


def mean_forest(forests: Sequence[Forest], known: Sequence[parts.Part]) -> Forest:
    """Return the mean of forests of equal length, with their trees interleaved.

    So stopping after any whole round still gives a mean. Equal features become one, so that a
    prediction computes each once. A `Part` of a feature that equals one in `known` is replaced by
    that one.
    """
    distinct = _DistinctParts(known)
    numbers: dict[parts.Feature, int] = {}
    renamed = []
    for features, trees in forests:
        places = [numbers.setdefault(one, len(numbers)) for one in distinct.of(features)]
        renamed.append(renumbered(trees, np.array(places, int)))
    n_forests, n_rounds = len(forests), len(forests[0][1])
    order = np.arange(n_forests * n_rounds).reshape(n_forests, n_rounds).T.ravel()
    trees = _in_order(concatenate(renamed), order)
    mean = replace(trees, values=trees.values / n_forests, gain=trees.gain / n_forests)
    return tuple(numbers), mean


class _DistinctParts:
    def __init__(self, known: Sequence[parts.Part]) -> None:
        self._by_content: dict[tuple, parts.Part] = {_content(part): part for part in known}

    def of(self, features: tuple[parts.Feature, ...]) -> list[parts.Feature]:
        """Return for each feature the first equal one that has been seen."""
        first: dict[parts.Part, Any] = {}
        for part in parts.in_dependency_order(features):
            values = {field.name: getattr(part, field.name) for field in fields(part)}
            made_of = {k: first[one] for k, one in values.items() if isinstance(one, parts.Part)}
            remade = replace(part, **made_of)
            first[part] = self._by_content.setdefault(_content(remade), remade)
        return [first[feature] for feature in features]


def _content(part: parts.Part) -> tuple:
    """Return all that decides a part's bins. Its ingredients must be distinct already."""
    values = (getattr(part, field.name) for field in fields(part) if field.name != "counts")
    return type(part), *(one.tobytes() if isinstance(one, np.ndarray) else one for one in values)


def _in_order(trees: Trees, order: np.ndarray) -> Trees:
    if isinstance(trees, SymmetricTrees):
        return SymmetricTrees(*(getattr(trees, field.name)[order] for field in fields(trees)))
    new_tree = np.argsort(order)[trees.tree]  # by node
    nodes = np.argsort(new_tree, kind="stable")
    leaves = np.argsort(new_tree[trees.feature == NO_SPLIT], kind="stable")
    starts = np.cumsum(np.append(0, np.diff(trees.starts)[order]))
    splits = (one[nodes] for one in (trees.feature, trees.low, trees.high, trees.gain))
    return NodeTrees(starts, *splits, *(one[leaves] for one in (trees.values, trees.weights)))
