"""Describes a model file, for `gpuboost info`."""

import hashlib
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from gpuboost.model import features as parts
from gpuboost.model.ensemble import Ensemble
from gpuboost.model.model import Model, load_model
from gpuboost.model.record import Record, record_in, without_record
from gpuboost.model.trees import SymmetricTrees
from gpuboost.tables.names import printable

_LISTED = 30  # classes, targets or columns
_CONSTRAINTS = ("monotone_constraints", "interaction_constraints")


def about_model(path: Path) -> str:
    """Return a report on a model file: its task, trees, training and columns."""
    model = load_model(path)
    ensemble, content = model.ensemble, path.read_bytes()
    record = record_in(ensemble.info)
    lines = [
        f"File: {path}, {len(content):,} bytes, SHA-256 {hashlib.sha256(content).hexdigest()}",
        *_task(ensemble),
        _trees(ensemble),
        *(_without_record(ensemble) if record is None else _training(record)),
        *_columns(model),
    ]
    return "\n".join(map(printable, lines))


def _some(names: list) -> str:
    more = f" and {len(names) - _LISTED:,} more" if len(names) > _LISTED else ""
    return ", ".join(map(str, names[:_LISTED])) + more


def _settings(values: Mapping[str, object]) -> str:
    return ", ".join(f"{name}={value!r}" for name, value in values.items())


def _task(ensemble: Ensemble) -> Iterator[str]:
    offset = "; prediction needs an offset" if ensemble.needs_offset else ""
    yield f"Loss: {ensemble.info.get('loss')}, with the link {ensemble.link.name.lower()}{offset}"
    if ensemble.target_names:
        yield f"Targets: {_some(ensemble.target_names)}"
    if ensemble.classes is not None:
        yield f"Classes: {_some(ensemble.classes.tolist())}"


def _trees(ensemble: Ensemble) -> str:
    trees = ensemble.trees
    if isinstance(trees, SymmetricTrees):
        return f"Trees: {len(trees):,}, symmetric, of depth {trees.depth}"
    most_leaves = (int(np.diff(trees.starts).max(initial=1)) + 1) // 2
    depth = len(trees.splits_by_depth)
    return f"Trees: {len(trees):,}, of up to {most_leaves:,} leaves and depth {depth}"


def _without_record(ensemble: Ensemble) -> Iterator[str]:
    yield f"Settings: {_settings(without_record(ensemble.info))}"
    yield "Constraints, other parameters and scores: unknown, as this older format lacks them"


def _training(record: Record) -> Iterator[str]:
    inherited = record.n_inherited_trees
    continuing = f", continuing a model of {inherited:,} trees" if inherited else ""
    yield f"Trained by gpuboost {record.library_version}{continuing}"
    given = {name: one for name, one in record.parameters.items() if one not in (None, "auto", [])}
    constraints = {name: given.pop(name) for name in _CONSTRAINTS if name in given}
    yield f"Constraints: {_settings(constraints) or 'none'}"
    yield f"Parameters: {_settings(given)}"
    chosen = {name: one for name, one in record.chosen.items() if name not in given}
    yield f"Chosen: {_settings(chosen) or 'nothing'}"
    scores = ", ".join(f"{name} {score:.6g}" for name, score in record.validation_scores.items())
    yield f"Validation: {scores or 'none'}"
    if split := record.validation_split:
        yield f"Held out: {split.get('held_out')}, since {split.get('reason')}"
        if cautious := split.get("disagreeing"):
            yield f"The score is that of a cautious hold-out, {cautious}, which was clearly worse"
    for metric, by_fold in (record.cv_scores or {}).items():
        yield f"By fold: {metric} {', '.join(f'{score:.6g}' for score in by_fold)}"


def _columns(model: Model) -> Iterator[str]:
    schema, importances = model.ensemble.schema, model.feature_importances_
    used = {c for one in model.ensemble.features for c in parts.source_columns(one, schema)}
    n_levels = sum(len(schema.fields[c].levels) for c in used)
    n_tokens = sum(len(one.tokens) for c in used for one in schema.fields[c].vocabularies)
    yield f"Training data stored in the file: {n_levels:,} levels and {n_tokens:,} tokens"
    yield f"Columns: {len(importances):,}, of which trees use {len(used):,}. By their gain:"
    for column in np.argsort(-importances, kind="stable")[:_LISTED].tolist():
        field = schema.fields[column]
        about = " and ".join(field.kinds)
        if field.unused:
            about += f"; not used, as {field.unused}"
        elif field.is_category:
            about += f"; {len(field.levels):,} levels"
        yield f"  {importances[column]:>6.1%}  {field.name} ({about})"
    if len(importances) > _LISTED:
        yield f"  and {len(importances) - _LISTED:,} more, which `gpuboost explain --top` lists"
