"""Prints the summary of a finished `gpuboost fit`."""

import statistics
import warnings
from pathlib import Path
from typing import Any

from gpuboost.tables.fields import ColumnReport
from gpuboost.tables.names import printable

_SCORED_FRACTION = 0.2
_LISTED = 12  # columns in a line of the summary


def report(estimator: Any, n_rows: int, output: Path, seconds: float) -> None:
    """Print what was saved, how the columns were read, and the settings."""
    ensemble = estimator.model_.ensemble
    classes = "" if ensemble.classes is None else f" for {len(ensemble.classes)} classes"
    print(f"Saved {output}: {estimator.n_estimators_} trees of {ensemble.info['loss']}{classes}")
    print(f"Device: {estimator.device_}; {n_rows:,} rows in {seconds:.1f} s")
    for heading, names in _readings(estimator.columns_).items():
        more = f" and {len(names) - _LISTED} more" if len(names) > _LISTED else ""
        print(printable(f"{heading}: {', '.join(names[:_LISTED])}{more}"))
    print(f"Settings: {', '.join(f'{name}={value}' for name, value in estimator.params_.items())}")
    for name, by_fold in getattr(estimator, "cv_scores_", {}).items():
        listed = ", ".join(f"{score:.6g}" for score in by_fold)
        mean, deviation = statistics.fmean(by_fold), statistics.stdev(by_fold)
        print(f"Cross-validation: {name} {mean:.6g}, standard deviation {deviation:.3g} ({listed})")


def _readings(columns: list[ColumnReport]) -> dict[str, list[str]]:
    """Return the columns' names under headings. An unused column stands under two."""
    read: dict[str, list[str]] = {}
    unused: dict[str, list[str]] = {}
    for column in columns:
        form = column["date_format"] or ("decimal comma" if column["decimal"] == "," else "")
        kinds = " and as ".join([column["kind"], *column["also"]])
        heading = f"Read as {kinds}" + (f" ({form})" if form else "")
        read.setdefault(heading, []).append(column["name"])
        if not column["used"]:
            unused.setdefault(f"Not used, as {column['reason']}", []).append(column["name"])
    return dict(sorted(read.items())) | unused


def validation(estimator: Any, rows: dict[str, Any], may_refit: bool, continued: bool) -> str:
    """Return the validation scores in words.

    If the fit has none and `may_refit`, fit once more with rows held out to get them.
    """
    from sklearn.base import clone

    how = "on held-out rows" if estimator.evals_result_ else "in the trials that chose the settings"
    if hasattr(estimator, "cv_scores_") and not estimator.evals_result_:
        how = "the mean of the folds"
    if not estimator.validation_scores_:
        if continued:
            return "none, as the first model may have seen these rows; give --eval-set"
        if not may_refit or len(rows["y"]) < 20:
            return "none; give --eval-set or --validation-fraction"
        how = f"from a second fit without {_SCORED_FRACTION:.0%} of the rows"
        pinned = estimator.params_ | {
            "validation_fraction": _SCORED_FRACTION,
            "checkpoint_path": None,
        }
        with warnings.catch_warnings(action="ignore"):  # the first fit has given them
            estimator = clone(estimator).set_params(**pinned).fit(**rows)
    split = estimator.validation_split_
    if cautious := split["disagreeing"]:
        how = f"in a cautious trial, since {split['cautious'][cautious]}"
    scores = (f"{name} {value:.6g}" for name, value in estimator.validation_scores_.items())
    return f"{', '.join(scores)} ({how})"
