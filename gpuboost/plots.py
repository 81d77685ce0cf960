"""Pictures of a fit and of a model. Needs the `plot` extra.

Each function draws on `ax`, or on a new figure, and returns the axes. `model` is a `Model` or a
fitted estimator.
"""

import textwrap
from collections.abc import Sequence
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.dates import AutoDateLocator, ConciseDateFormatter
from matplotlib.lines import Line2D

from gpuboost.explain.dependence import Dependence, partial_dependence
from gpuboost.export.describe import Describer
from gpuboost.model.inputs import Inputs
from gpuboost.model.links import Link
from gpuboost.model.model import Model
from gpuboost.runtime.threads import Threads
from gpuboost.tables.encoding import Batch
from gpuboost.tables.fields import Field
from gpuboost.tables.names import printable
from gpuboost.tables.opening import TableLike
from gpuboost.training.curves import curve_of

_AS_TEXT: dict[str, Any] = {"parse_math": False}  # a column may be called "$ spent ($)"
_USUAL_OUTPUTS: dict[Link, Sequence[int]] = {Link.BINARY: [1], Link.GAUSSIAN: [0]}
_FEW_VALUES = 20  # each of which gets a dot
_COLOURS = plt.get_cmap("coolwarm").with_extremes(bad="0.6")


def plot_learning_curves(estimator: Any, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """Plot one metric, by default the last, after each tree.

    There is a curve for every evaluation set and every fold of `cv`. With neither of those, the
    curve is that of the trial that chose the number of trees.
    """
    curves = {name: curve_of(logs, 1) for name, logs in estimator.evals_result_.items()}
    held_out = dict(getattr(estimator, "learning_curves_", {}))
    if "validation_0" in curves or "fold_0" in held_out:
        held_out.pop("trials", None)
    curves |= held_out
    if not curves:
        raise ValueError(
            "There are no curves to draw: leave n_estimators to the trials, or fit with cv, "
            "eval_set, validation_fraction or return_train_score. A saved model holds none."
        )
    logged = [*dict.fromkeys(name for curve in curves.values() for name in curve["scores"])]
    metric = metric or logged[-1]
    if metric not in logged:
        raise ValueError(f"The fit did not log {metric!r}; it logged {logged}.")
    ax = ax or _axes(7, 4)
    for name, curve in curves.items():
        if metric in curve["scores"]:
            ax.plot(curve["trees"], curve["scores"][metric], label=name)
    if "validation_0" in curves or held_out:
        n_trees = estimator.best_iteration_ + 1
        word = "best" if "validation_0" in curves else "the model"
        ax.axvline(n_trees, color="0.5", linestyle=":", label=f"{word}: {n_trees} trees")
    ax.set_xlabel("trees")
    ax.set_ylabel(printable(metric), **_AS_TEXT)
    ax.legend()
    return ax


def plot_importance(model: Any, top: int = 20, ax: Axes | None = None) -> Axes:
    """Plot the `top` columns by their percentage of the gain of all splits."""
    model = _model(model)
    shown = np.argsort(-model.feature_importances_, kind="stable")[:top][::-1]
    ax = ax or _axes(7, 1 + 0.3 * len(shown))
    bars = ax.barh(range(len(shown)), 100 * model.feature_importances_[shown])
    ax.bar_label(bars, fmt="%.1f", padding=2)
    ax.margins(x=0.1)
    ax.set_yticks(range(len(shown)), [printable(model.feature_names[c]) for c in shown], **_AS_TEXT)
    ax.set_xlabel("percentage of gain")
    return ax


def plot_shap_summary(
    model: Any, X: TableLike, output: int = 0, top: int = 20, ax: Axes | None = None
) -> Axes:
    """Plot each row's SHAP value for the `top` columns, coloured by the rank of the row's value in
    the column."""
    model = _model(model)
    schema, values = model.ensemble.schema, np.atleast_3d(model.shap_values(X))[:, :-1, output]
    batches = _batches(model, X)
    shown = np.argsort(-np.abs(values).mean(axis=0), kind="stable")[:top][::-1]
    ax = ax or _axes(8, 1.5 + 0.35 * len(shown))
    jitter = np.random.default_rng(0).uniform(-0.4, 0.4, len(values))
    for height, c in enumerate(shown):
        ranks = np.full(len(values), np.nan)
        if schema.fields[c].value_kind is not None:
            number = schema.first_inputs[schema.names[c]]
            ranks = _ranks(np.concatenate([batch.number(number) for batch in batches]))
        counts, edges = np.histogram(values[:, c], 40)
        crowding = np.sqrt(counts[np.digitize(values[:, c], edges[1:-1])] / counts.max())
        ax.scatter(values[:, c], height + jitter * crowding, 6, _COLOURS(ranks), linewidths=0)
    ax.axvline(0, color="0.8", zorder=0)
    ax.set_yticks(range(len(shown)), [printable(schema.names[c]) for c in shown], **_AS_TEXT)
    ax.set_xlabel("SHAP value (grey: a missing value, or one without an order)")
    bar = ax.figure.colorbar(ScalarMappable(cmap=_COLOURS), ax=ax, aspect=40)
    bar.set_ticks([0, 1], labels=["low", "high"])
    return ax


def plot_partial_dependence(
    model: Any,
    X: TableLike,
    column: str | int,
    output: int | None = None,
    top: int = 20,
    ax: Axes | None = None,
) -> Axes:
    """Plot the mean prediction or probability for up to 1,000 rows of X, with one column set to
    each of its values in turn.

    A number or a date gets a line, and a category gets dots for its `top` commonest levels. Several
    outputs are all drawn, unless one is chosen. An offset counts as 0.
    """
    model = _model(model)
    ensemble, position = model.ensemble, model.ensemble.schema.position(column, "column")
    batches, field = _batches(model, X), ensemble.schema.fields[position]
    found = partial_dependence(ensemble, batches, position, top, Threads(model.n_jobs))
    if output is None:
        outputs = _USUAL_OUTPUTS.get(ensemble.link, range(found.means.shape[1]))
    elif 0 <= output < found.means.shape[1]:
        outputs = [output]
    else:
        raise ValueError(f"output must be from 0 to {found.means.shape[1] - 1}; got {output}.")
    curves = {printable(ensemble.output_names[k]): found.means[:, k] for k in outputs}
    label = "mean prediction" if ensemble.classes is None else "mean probability"
    if len(curves) == 1 and found.means.shape[1] > 1:
        label += f": {next(iter(curves))}"
    if field.kind == "category":
        ax = ax or _axes(7, 1.2 + 0.3 * len(found.values))
        marks = _draw_levels(ax, field, found, curves)
        ax.set_xlabel(label, **_AS_TEXT)
    else:
        ax = ax or _axes(7, 4)
        marks = _draw_curves(ax, field, found, curves)
        ax.set_ylabel(label, **_AS_TEXT)
    if len(curves) > 1:
        legend = ax.legend(marks, curves, loc="upper left", bbox_to_anchor=(1, 1))
        plt.setp(legend.get_texts(), **_AS_TEXT)
    return ax


def _draw_levels(
    ax: Axes, field: Field, found: Dependence, curves: dict[str, np.ndarray]
) -> list[Line2D]:
    order, heights = np.argsort(next(iter(curves.values()))), range(len(found.values))
    names = []
    for code, fraction in zip(found.values[order], found.fractions[order], strict=True):
        level = "new levels" if code < 0 else field.levels[code]
        names.append(f"{'missing' if level is None else printable(level)} ({fraction:.1%})")
    ax.set_yticks(heights, names, **_AS_TEXT)
    ax.set_ylim(-0.6, len(names) - 0.4)
    ax.set_ylabel(f"{printable(field.name)} (percentage of rows)", **_AS_TEXT)
    ax.grid(axis="y", color="0.9")
    return [ax.plot(means[order], heights, "o")[0] for means in curves.values()]


def _draw_curves(
    ax: Axes, field: Field, found: Dependence, curves: dict[str, np.ndarray]
) -> list[Line2D]:
    known, lines = ~np.isnan(found.values), []
    values = found.values[known]
    if field.kind == "datetime":
        values = values.astype("datetime64[s]")
        ax.xaxis.set_major_locator(locator := AutoDateLocator())
        ax.xaxis.set_major_formatter(ConciseDateFormatter(locator))
    for means in curves.values():
        lines += ax.plot(values, means[known], marker="o" if len(values) <= _FEW_VALUES else "")
        if not known.all():
            ax.axhline(means[-1], color=lines[-1].get_color(), linestyle=":")
    ax.plot(values, np.zeros(len(values)), "|", color="0.5", transform=ax.get_xaxis_transform())
    label = f"{field.name} (seconds)" if field.kind in ("time", "duration") else field.name
    if field.kind == "ordinal":
        ax.set_xticks(values, [printable(field.levels[int(one)]) for one in values], **_AS_TEXT)
    if not known.all():
        label += f"; dotted: missing, in {found.fractions[-1]:.1%} of the rows"
    ax.set_xlabel(printable(label), **_AS_TEXT)
    return lines


def plot_tree(model: Any, tree: int = 0, max_depth: int = 4, ax: Axes | None = None) -> Axes:
    """Draw one tree from left to right.

    A branch deeper than `max_depth` is shown by its mean value.
    """
    model = _model(model)
    if not 0 <= tree < model.n_trees:
        raise ValueError(f"tree must be from 0 to {model.n_trees - 1}; got {tree}.")
    boxes: list[tuple[int, float, str, str]] = []
    edges: list[tuple[int, float, float, str]] = []
    ends: list[int] = []

    def place(node: dict, depth: int) -> float:
        if "if" not in node or depth == max_depth:
            ends.append(depth)
            boxes.append((depth, len(ends), _branch_summary(node), "#e8f1e4"))
            return len(ends)
        yes, no = (place(node[side], depth + 1) for side in ("then", "else"))
        middle = (yes + no) / 2
        edges.extend([(depth, middle, yes, "yes"), (depth, middle, no, "no")])
        boxes.append((depth, middle, textwrap.fill(printable(node["if"]), 28), "#e3ecf7"))
        return middle

    place(Describer(model.ensemble).nested_tree(tree), 0)
    ax = ax or _axes(2.6 * (max(ends) + 1), 1 + 0.45 * len(ends))
    for depth, start, end, word in edges:
        ax.plot([depth, depth + 0.5, depth + 0.5, depth + 1], [start, start, end, end], "0.6", lw=1)
        ax.text(depth + 0.48, end, word, size=7, ha="right", va="center", color="0.3")
    for depth, height, text, colour in boxes:
        box = {"boxstyle": "round", "facecolor": colour, "edgecolor": "0.6"}
        ax.text(depth, height, text, size=8, ha="center", va="center", bbox=box, **_AS_TEXT)
    ax.set(xlim=(-0.5, max(ends) + 0.5), ylim=(len(ends) + 0.6, 0.4), title=f"Tree {tree}")
    ax.set_axis_off()
    return ax


def _model(model: Any) -> Model:
    return getattr(model, "model_", model)


def _batches(model: Model, X: TableLike) -> list[Batch]:
    return list(Inputs(model.ensemble.schema).on_host(X)[0])


def _axes(width: float, height: float) -> Axes:
    return plt.subplots(figsize=(width, height), layout="constrained")[1]


def _ranks(column: np.ndarray) -> np.ndarray:
    known = np.sort(column[~np.isnan(column)])
    places = np.searchsorted(known, column) + np.searchsorted(known, column, "right")
    return np.where(np.isnan(column), np.nan, places / max(1, 2 * len(known)))


def _leaves(node: dict) -> list[dict]:
    return _leaves(node["then"]) + _leaves(node["else"]) if "if" in node else [node]


def _branch_summary(node: dict) -> str:
    leaves = _leaves(node)
    weights = np.array([leaf["weight"] for leaf in leaves])
    mean = np.average([leaf["value"] for leaf in leaves], axis=0, weights=weights + 1e-12)
    shown = [f"{value:+.3g}" for value in mean[:3]]
    if len(mean) > 3:
        shown.append("...")
    text = f"{', '.join(shown)}\nweight {weights.sum():,.0f}"
    return f"{text} in {len(leaves)} leaves" if len(leaves) > 1 else text
