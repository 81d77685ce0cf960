"""What a model remembers of its training: the parameters, the library's version and the scores.

The record is a JSON value in `Ensemble.info`. See `docs/model-format.md`.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from itertools import chain
from typing import Any

from gpuboost.model.archive import require
from gpuboost.tables.names import Labelled

KEY = "record"
_LISTS = {"tuple": tuple, "set": set}
_DICTS = {"dict": dict, "series": Labelled}


@dataclass(frozen=True)
class Named:
    """Stands in for a function or an object, of which a file holds only the name.

    `arguments` are those of an object that can be made again, such as a `TimeLimit`.
    """

    name: str
    arguments: dict[str, Any] | None = None

    def __repr__(self) -> str:
        if self.arguments is None:
            return f"<{self.name}>"
        listed = ", ".join(f"{name}={value!r}" for name, value in self.arguments.items())
        return f"{self.name}({listed})"


@dataclass(frozen=True)
class Record:
    """A model's parameters and scores from training.

    Its values are plain: None, numbers, text, Python's containers, and `Named`.
    """

    library_version: str
    parameters: dict[str, Any]  # as they were given, without those that describe the machine
    chosen: dict[str, Any]  # the estimator's `params_`
    best_iteration: int
    n_inherited_trees: int  # those of `init_model`
    validation_scores: dict[str, float]
    validation_split: dict[str, Any] | None
    cv_scores: dict[str, Any] | None

    def document(self) -> dict[str, Any]:
        """Return the record as a JSON value."""
        return {field.name: _written(getattr(self, field.name)) for field in fields(self)}


def record_in(info: Mapping[str, Any]) -> Record | None:
    """Return the record of a model, or None for a model of format 1 or 2."""
    if KEY not in info:
        return None
    record = Record(**{field.name: _read(info[KEY][field.name]) for field in fields(Record)})
    expected = [
        (record.library_version, str),
        (record.best_iteration, int),
        (record.n_inherited_trees, int),
        (record.validation_split or {}, dict),
        (record.cv_scores or {}, dict),
        *((one, dict) for one in (record.parameters, record.chosen, record.validation_scores)),
    ]
    require(all(isinstance(*pair) for pair in expected), "its record of training is malformed")
    scores = chain(record.validation_scores.values(), *(record.cv_scores or {}).values())
    require(all(isinstance(score, int | float) for score in scores), "a score is not a number")
    return record


def without_record(info: Mapping[str, Any]) -> dict[str, Any]:
    """Return a model's info without its record of training."""
    return {key: value for key, value in info.items() if key != KEY}


def _written(value: object) -> Any:
    """Return a plain value as JSON, where an object of one key marks what JSON lacks.

    A dict becomes a list of pairs, since its keys may be numbers, or any text that a user chose.
    """
    match value:
        case Named():
            return {"named": [value.name, _written(value.arguments)]}
        case dict():
            pairs = [[_written(key), _written(entry)] for key, entry in value.items()]
            return {"series" if isinstance(value, Labelled) else "dict": pairs}
        case set():  # whose own order differs from process to process
            return {"set": sorted(map(_written, value), key=repr)}
        case tuple():
            return {"tuple": [_written(entry) for entry in value]}
        case list():
            return [_written(entry) for entry in value]
    return value


def _read(written: Any) -> Any:
    if isinstance(written, list):
        return [_read(entry) for entry in written]
    if not isinstance(written, dict):
        require(isinstance(written, str | int | float | None), "a parameter is not a plain value")
        return written
    ((kind, entries),) = written.items()
    if kind == "named":
        name, arguments = _read(entries)
        require(isinstance(name, str) and isinstance(arguments, dict | None), "a name is not text")
        return Named(name, arguments)
    return (_LISTS | _DICTS)[kind](_read(entries))
