"""Converts an ensemble to and from a model file. See `docs/model-format.md`.

Reading trusts nothing: compiled code indexes with these numbers and checks none of them.
"""

from dataclasses import fields
from typing import Any, BinaryIO

import numpy as np

from gpuboost import limits
from gpuboost.model import archive
from gpuboost.model import features as parts
from gpuboost.model.archive import require
from gpuboost.model.ensemble import Ensemble, UnseenShift, without_unused
from gpuboost.model.links import CLASS_LINKS, Link
from gpuboost.model.record import record_in
from gpuboost.model.stored_columns import columns_document, read_schema, read_targets
from gpuboost.model.trees import NO_SPLIT, NodeTrees, SymmetricTrees, Trees
from gpuboost.tables.schema import Schema

FORMAT = "gpuboost model"
VERSION = 3
_FLAGS: list[list] = [[], [False], [True]]  # that may end a combination's entry


def to_bytes(ensemble: Ensemble) -> bytes:
    """Return the content of a model file."""
    return archive.pack(FORMAT, VERSION, to_document(ensemble))


def to_document(ensemble: Ensemble) -> dict:
    """Return an ensemble as the JSON values and arrays that `archive.pack` stores."""
    ordered = parts.in_dependency_order(ensemble.features)
    numbers = {part: number for number, part in enumerate(ordered)}
    return {
        "info": ensemble.info,
        "link": ensemble.link.name.lower(),
        "classes": None if ensemble.classes is None else _classes_document(ensemble.classes),
        **columns_document(ensemble.schema, ensemble.targets),
        "parts": [_part_document(part, numbers) for part in ordered],
        "features": [numbers[feature] for feature in ensemble.features],
        "bin_counts": _counts_document(ensemble.features, numbers),
        "bias": ensemble.bias,
        "shifts": ensemble.shifts,
        "trees": trees_document(ensemble.trees),
    }


def from_file(file: BinaryIO, name: str) -> Ensemble:
    """Read and check a model file of any released format. Errors call the file `name`."""
    return archive.unpack(file, name, FORMAT, VERSION, _ensemble)


def trees_document(trees: Trees) -> dict[str, np.ndarray]:
    """Return the trees' arrays by name, each in the narrowest type that loses nothing."""
    return {field.name: _compact(getattr(trees, field.name)) for field in fields(trees)}


def _classes_document(classes: np.ndarray) -> dict:
    dtype = "<U" if classes.dtype.kind == "U" else classes.dtype.str
    return {"dtype": dtype, "labels": _labels(classes)}


def _labels(classes: np.ndarray) -> list:
    if classes.dtype.kind in "mM":
        return classes.astype(np.int64).tolist()
    return [label.item() if isinstance(label, np.generic) else label for label in classes.tolist()]


def _compact(array: np.ndarray) -> np.ndarray:
    """Return the array in the narrowest type that loses nothing."""
    if array.dtype.kind == "f":
        with np.errstate(over="ignore"):
            narrow = array.astype(np.float32)
        return narrow if np.array_equal(narrow, array) else array
    if array.size and array.min() >= 0:
        return array.astype(np.min_scalar_type(array.max()))
    return array


def _part_document(part: parts.Part, numbers: dict[parts.Part, int]) -> list:
    made_of = [numbers[ingredient] for ingredient in parts.ingredients(part)]
    match part:
        case parts.Numeric():
            return ["numeric", part.input, part.borders]
        case parts.Rotated():
            return ["rotated", *made_of, part.coordinates, part.borders]
        case parts.Projection():
            return ["projection", part.input, part.weights.astype(np.int16), part.borders]
        case parts.Category():
            return ["category", part.input, part.size]
        case parts.Combination():
            steps = np.diff(part.keys >> 32, prepend=0)
            codes = _compact(part.keys & 0xFFFFFFFF)
            return ["combination", *made_of, _compact(steps), codes, part.missing_is_lowest]
    return ["lookup", *made_of, part.bins, part.meaning]


def _counts_document(features: tuple[parts.Feature, ...], numbers: dict[parts.Part, int]) -> list:
    """Return the bin counts of rotated features' axes, once for each axis that they share."""
    found = {
        numbers[axis]: counts
        for one in features
        if isinstance(one, parts.Rotated) and one.counts is not None
        for axis, counts in zip((one.first, one.second), one.counts, strict=True)
    }
    return [[number, _compact(found[number])] for number in sorted(found)]


def _ensemble(document: dict) -> Ensemble:
    require(document["version"] in range(1, VERSION + 1), "its version is unknown")
    schema = read_schema(document)
    known: list[parts.Part] = []
    counts = dict(document.get("bin_counts", ()))  # which formats 1 and 2 lack
    for entry in document["parts"]:
        known.append(_part(entry, known, schema, counts))
    features = tuple(_earlier(number, known, parts.Feature) for number in document["features"])
    require(len(set(features)) == len(features), "it lists a feature twice")
    require(len(known) < 1 << 24, "it has too many features")
    bias = _reals(document["bias"], None)
    require(1 <= len(bias) <= limits.OUTPUTS, "its number of outputs is out of range")
    shifts = tuple(
        UnseenShift(
            _index(number, len(schema.category_columns)),
            _index(size, 1 << 31),
            _reals(values, len(bias)),
        )
        for number, size, values in document["shifts"]
    )
    trees = read_trees(document["trees"], len(features), len(bias))
    link = Link[document["link"].upper()]
    classes = _classes(document["classes"], link, len(bias))
    require(isinstance(document["info"], dict), "its info is not an object")
    record_in(document["info"])  # which checks it
    if document["version"] == 1:
        schema = without_unused(schema, features)
    info, targets = document["info"], read_targets(document)
    return Ensemble(schema, features, trees, bias, shifts, link, classes, info, targets)


def _classes(entry: dict | None, link: Link, n_outputs: int) -> np.ndarray | None:
    outputs = {Link.BINARY: 1, Link.GAUSSIAN: 2}.get(link, n_outputs)
    require(n_outputs == outputs, "its link does not fit its outputs")
    require((entry is not None) == (link in CLASS_LINKS), "its link does not fit its classes")
    if entry is None:
        return None
    dtype, labels = np.dtype(entry["dtype"]), entry["labels"]
    require(dtype.kind in "biufUOmM", "its labels have an unknown type")
    require(set(map(type, labels)) <= {str, int, float, bool}, "a label is not a plain value")
    require(len(labels) == (2 if link == Link.BINARY else n_outputs), "its classes are miscounted")
    return np.array(labels, str if dtype.kind == "U" else dtype)


def _part(entry: list, known: list[parts.Part], schema: Schema, counts: dict) -> parts.Part:
    table_types = parts.Category | parts.Combination
    match entry:
        case ["numeric", number, borders]:
            return parts.Numeric(_index(number, len(schema.number_columns)), _borders(borders))
        case ["rotated", first, second, coordinates, borders]:
            across, up = (_earlier(one, known, parts.Numeric) for one in (first, second))
            both = None
            if first in counts and second in counts:
                both = _counts(counts[first], across), _counts(counts[second], up)
            coordinates = _array(coordinates, "f", 2, 256)
            return parts.Rotated(across, up, coordinates, _borders(borders), both)
        case ["projection", number, weights, borders]:
            n_terms = schema.term_sizes[_index(number, len(schema.term_sizes))]
            weights = _integers(weights, -(1 << 15), 1 << 15, n_terms)
            return parts.Projection(number, weights, _borders(borders))
        case ["category", number, size]:
            column = schema.category_columns[_index(number, len(schema.category_columns))]
            return parts.Category(number, _index(size, len(schema.fields[column].levels) + 1))
        case ["combination", parent, factor, steps, codes, *flags] if flags in _FLAGS:
            parent = _earlier(parent, known, table_types)
            factor = _earlier(factor, known, parts.Category | parts.Numeric)
            require(len(parts.in_dependency_order((parent,))) < 64, "a combination is too long")
            steps = _integers(steps, 0, parent.size, None)
            entries = _integers(np.cumsum(steps), 0, parent.size, None)
            keys = entries << 32 | _integers(codes, 0, 1 << 31, len(entries))
            require(np.all(np.diff(keys) > 0), "a table's keys are out of order")
            require(not any(flags) or isinstance(factor, parts.Numeric), "a category has no lowest")
            return parts.Combination(parent, factor, keys, any(flags))  # format 3 added the flag
        case ["lookup", table, bins, "level" | "rank" | "count" | "mean" as meaning]:
            table = _earlier(table, known, table_types)
            bins = _integers(bins, 0, 256, table.size + 1).astype(np.uint8)
            return parts.Lookup(table, bins, meaning)
    raise ValueError("a feature is of an unknown kind")


def read_trees(entry: dict, n_features: int, n_outputs: int) -> Trees:
    """Rebuild trees from `trees_document`'s arrays, and check that they are safe to walk."""
    symmetric = "starts" not in entry
    any_shape = (None, None) if symmetric else (None,)
    feature = _integers(entry["feature"], NO_SPLIT, n_features, *any_shape)
    low, high = (_integers(entry[end], 0, 256, *feature.shape) for end in ("low", "high"))
    require(np.all((low == high) | (low < high) & (low <= 1)), "a split's range is invalid")
    gain = _reals(entry["gain"], *feature.shape)
    splits = feature.astype(np.int32), low.astype(np.uint8), high.astype(np.uint8), gain
    if symmetric:
        require(1 <= feature.shape[1] <= limits.DEPTH, "its depth is out of range")
        leaves: tuple[int, ...] = (len(feature), 1 << feature.shape[1])
    else:
        leaves = (int(np.sum(feature == NO_SPLIT)),)
    values, weights = _reals(entry["values"], *leaves, n_outputs), _reals(entry["weights"], *leaves)
    require(np.all(weights >= 0), "a leaf's weight is negative")
    if symmetric:
        return SymmetricTrees(*splits, values, weights)
    starts = _integers(entry["starts"], 0, len(feature) + 1, None)
    sizes = np.diff(starts)
    require(starts[0] == 0 and starts[-1] == len(feature) and np.all(sizes > 0), "bad tree sizes")
    require(np.all(sizes < 2 * limits.LEAVES), "a tree is too large")
    trees = NodeTrees(starts, *splits, values, weights)
    inner = np.flatnonzero(feature != NO_SPLIT)
    whole = np.array_equal(2 * np.bincount(trees.tree[inner], minlength=len(sizes)) + 1, sizes)
    require(whole and np.all(trees.target[inner] > inner), "its nodes do not form trees")
    require(len(trees.splits_by_depth) <= limits.NODE_DEPTH, "a tree is too deep")
    return trees


def _index(number: Any, count: int) -> int:
    require(type(number) is int and 0 <= number < count, "an index is out of range")
    return number


def _earlier(number: Any, known: list[parts.Part], kind: Any) -> Any:
    part = known[_index(number, len(known))]
    require(isinstance(part, kind), "a feature is made of the wrong kind of part")
    return part


def _array(array: Any, kinds: str, *shape: int | None) -> np.ndarray:
    require(isinstance(array, np.ndarray) and array.dtype.kind in kinds, "an array's type is wrong")
    fits = all(want in (None, have) for want, have in zip(shape, array.shape, strict=False))
    require(fits and array.ndim == len(shape), "an array's shape is wrong")
    return np.ascontiguousarray(array, np.float64 if kinds == "f" else np.int64)


def _integers(array: Any, begin: int, end: int, *shape: int | None) -> np.ndarray:
    array = _array(array, "iu", *shape)
    require(np.all((begin <= array) & (array < end)), "an index is out of range")
    return array


def _reals(array: Any, *shape: int | None) -> np.ndarray:
    array = _array(array, "f", *shape)
    require(np.all(np.isfinite(array)), "a value is not finite")
    return array


def _counts(array: Any, numeric: parts.Numeric) -> np.ndarray:
    counts = _reals(array, len(numeric.borders) + 2)
    require(np.all(counts >= 0) and 0 < counts.sum() < np.inf, "a bin's count is out of range")
    return counts


def _borders(array: Any) -> np.ndarray:
    borders = _array(array, "f", None)
    ascending = np.all(borders[:-1] < borders[1:]) and np.all(borders < np.inf)
    require(ascending and len(borders) < limits.BINS, "a feature's borders are out of order")
    return borders
