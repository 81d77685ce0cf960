"""Turns a file's columns into the arguments of an estimator's `fit`."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Annotated, Any

import numpy as np
from typer import Option

from gpuboost.cli import by_row
from gpuboost.cli.options import DropMissing
from gpuboost.cli.settings import Names
from gpuboost.cli.tables import Table
from gpuboost.tables.fields import Field, Reading
from gpuboost.tables.sources import Source
from gpuboost.tables.values import Kind

_USUAL = Reading()


@dataclass(frozen=True)
class Roles:
    """The options that say what the file's columns are for."""

    weight: Annotated[str | None, Option(help="A column of row weights.")] = None
    group: Annotated[str | None, Option(help="A column of queries, to train a ranker.")] = None
    groups: Annotated[
        str | None, Option(help="A column of ids whose rows are held out together in validation.")
    ] = None
    offset: Annotated[str | None, Option(help="A column to add to the raw output.")] = None
    upper: Annotated[
        str | None, Option(help="For --loss aft: a column of upper bounds, empty if censored.")
    ] = None
    monotone: Annotated[
        Names,
        Option(
            "--monotone",
            "--monotone-constraints",
            help="COLUMN=1 if predictions may only rise with it, or COLUMN=-1. Repeatable.",
        ),
    ] = None
    ignore: Annotated[Names, Option(help="A column to leave out. Repeatable.")] = None
    categorical: Annotated[
        Names, Option("--categorical", "--cat-features", help="A categorical column. Repeatable.")
    ] = None
    text: Annotated[
        Names, Option("--text", "--text-features", help="A column of free text. Repeatable.")
    ] = None
    drop_missing_target: DropMissing = False


class TrainingRows:
    """Reads a training file as the `arguments` of `fit`, and an evaluation file in the same way."""

    def __init__(
        self, table: Table, target: str, roles: Roles, task: str | None, known: Reading = _USUAL
    ) -> None:
        """Read the table. `known` is how the model that is continued read its target."""
        self.roles, self.task = roles, task
        self._known = known.overruled(table.origin.declared)._replace(date_format=None)
        given = {
            "y": target,
            "sample_weight": roles.weight,
            "group_id": roles.group,
            "groups": roles.groups,
            "offset": roles.offset,
            "upper": roles.upper,
        }
        self.columns = {key: _named(table, [name])[0] for key, name in given.items() if name}
        left_out = {*_named(table, roles.ignore or ()), *self.columns.values()}
        self.features = [name for name in table.names if name and name not in left_out]
        if not self.features:
            raise ValueError(
                f"{table.path} has no column to learn from besides {sorted(left_out)}."
            )
        self.categorical = _named(table, roles.categorical or ())
        self.texts = _named(table, roles.text or ())
        self.directions = dict(self._direction(table, entry) for entry in roles.monotone or ())
        self.readings: dict[str, Reading] = {}  # of the columns of numbers that are no features
        self._width = len(table.names) if table.numbered else None
        self.arguments = self._arguments(table, self._target(table), self.columns)

    def targets(self, are_classes: bool) -> tuple[Field, ...]:
        """Return the target's column, and that of any upper bounds, for the model to remember."""
        names = [self.columns[key] for key in ("y", "upper") if key in self.columns]
        usual = Reading(missing=self._known.missing)
        kind: Kind = "category" if are_classes else "number"
        return tuple(Field(name, kind, reading=self.readings.get(name, usual)) for name in names)

    @property
    def info(self) -> dict[str, Any]:
        """What `predict`, `evaluate` and a continued fit need to know of the file's columns."""
        readings = {
            name: [reading.decimal, reading.missing and list(reading.missing)]
            for name, reading in self.readings.items()
            if reading != Reading() and name != self.columns["y"]
        }
        info = {
            "upper": self.columns.get("upper"),
            "group": self.columns.get("group_id"),
            "readings": readings,
            "numbered_columns": self._width,
        }
        return {key: value for key, value in info.items() if value}

    def evaluation_arguments(self, table: Table) -> dict[str, Any]:
        """Return `eval_set`, and its weights, offsets and queries, from an evaluation file."""
        source, trained = _column(table, self.columns["y"]), self.arguments["y"]
        if self.columns["y"] in self.readings:
            y = self._numbers(table, self.columns["y"])
        else:
            classes = np.unique(trained)
            places = by_row.class_numbers(source, classes, self._known)
            labels = classes[np.nan_to_num(places).astype(int)]
            y = np.where(np.isnan(places), np.array(None), labels)
        columns = {key: name for key, name in self.columns.items() if key != "groups"}
        found = self._arguments(table, y, columns)
        pair = found.pop("X"), found.pop("y")
        return {"eval_set": pair} | {f"{key}_eval_set": [one] for key, one in found.items()}

    def _direction(self, table: Table, entry: str) -> tuple[str, int]:
        name, _, direction = entry.rpartition("=")
        if not name or direction.strip() not in ("1", "+1", "-1", "0"):
            raise ValueError(f"--monotone takes COLUMN=1 or COLUMN=-1; got {entry!r}.")
        (name,) = _named(table, [name])
        if name not in self.features:
            raise ValueError(f"--monotone names {name!r}, which the model does not learn from.")
        return name, int(direction)

    def _target(self, table: Table) -> np.ndarray:
        name = self.columns["y"]
        source = _column(table, name)
        if self.task != "regression" and name in self.categorical:
            return by_row.labels(source, self._known)
        guess = by_row.guessed(source)
        may_be_classes = self.task == "classification"
        if self.task != "regression" and not by_row.spells_numbers(source, guess, may_be_classes):
            y = by_row.labels(source, self._known)
            by_row.refuse_lost_header(y, source)
            if self.task is None:
                by_row.refuse_measures(y, source)
            return y
        reading = self._known
        if reading.decimal is None:
            reading = by_row.number_reading(source, guess, _everything(table))
            reading = reading._replace(missing=self._known.missing)
        y = by_row.numbers(source, reading)
        if self.task != "regression" and by_row.booleans(source):
            return np.where(np.isnan(y), np.array(None), y > 0)
        self.readings[name] = reading
        by_row.refuse_totals(y, source)
        return y

    def _numbers(self, table: Table, name: str) -> np.ndarray:
        source = _column(table, name)
        if name not in self.readings:
            guess = by_row.guessed(source)
            self.readings[name] = by_row.number_reading(source, guess, _everything(table))
        return by_row.numbers(source, self.readings[name])

    def _arguments(self, table: Table, y: np.ndarray, columns: dict[str, str]) -> dict[str, Any]:
        """Return X and the by-row arguments.

        A row without a target gets the weight 0, which leaves no trace of it.
        """
        target, are_classes = _column(table, columns["y"]), columns["y"] not in self.readings
        kept = by_row.kept_rows(y, target, self.roles.drop_missing_target, are_classes)
        if not kept.any():
            raise ValueError(f"No row of {table.path} has a target.")
        found: dict[str, Any] = {}
        for key, name in columns.items():
            source, vector = _column(table, name), y
            if key == "upper":
                vector = upper_bounds(self._numbers(table, name))
            elif key != "y":
                is_number = key in ("sample_weight", "offset")
                vector = self._numbers(table, name) if is_number else by_row.labels(source)
                by_row.refuse_missing(by_row.are_missing(vector) & kept, source)
            found[key] = vector if kept.all() else np.where(kept, vector, vector[kept][:1])
        if not kept.all():
            found["sample_weight"] = found.get("sample_weight", 1.0) * kept
        found["y"] = _plain(found["y"])
        if "upper" in found:
            found["y"] = np.column_stack([found["y"], found.pop("upper")])
        return found | {"X": table.whole(table.find(self.features), self.features)}


def upper_bounds(numbers: np.ndarray) -> np.ndarray:
    """Return survival times' upper bounds, with infinity for an empty cell, which is censored."""
    return np.where(np.isnan(numbers), np.inf, numbers)


def _named(table: Table, given: Iterable[str]) -> list[str]:
    return [table.names[c] for c in table.find(given)]


def _column(table: Table, name: str) -> Source:
    return table.whole(table.find([name]), [name])


def _everything(table: Table) -> Source:
    places = [c for c, name in enumerate(table.names) if name]
    return table.whole(places, [table.names[c] for c in places])


def _plain(y: np.ndarray) -> np.ndarray:
    """Return targets in the simplest type that holds them."""
    if y.dtype == object and not isinstance(y[0], str):
        y = np.array(y.tolist())
    if y.dtype.kind == "f" and np.abs(y).max() < 2**53 and not np.any(y % 1):
        return y.astype(np.int64)
    return y
