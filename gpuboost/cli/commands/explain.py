"""The command `gpuboost explain`, which ranks a model's columns by gain or by SHAP values."""

from pathlib import Path
from typing import Annotated

import numpy as np
import pyarrow as pa
from typer import Argument, Option

from gpuboost.cli.options import Dialect, ModelFile, refuse_overwriting, with_groups
from gpuboost.cli.tables import layouts_of, model_batches, open_table
from gpuboost.model.model import Model, load_model
from gpuboost.runtime.files import replacing
from gpuboost.runtime.hashing import spread_sample
from gpuboost.tables.frames import Arrow
from gpuboost.tables.names import printable
from gpuboost.tables.sources import Source

_EXPLAINED_ROWS = 2_000


@with_groups
def explain(
    model: ModelFile,
    data: Annotated[Path | None, Argument(help="Rows to rank by SHAP in place of gain.")] = None,
    plot: Annotated[Path | None, Option(help="Also draw a picture: PNG, SVG or PDF.")] = None,
    top: Annotated[int, Option(min=1, help="How many columns to show.")] = 20,
    *,
    dialect: Dialect,
) -> None:
    """Print the columns that matter most to a model."""
    refuse_overwriting(plot, model, data)
    loaded = load_model(model)
    if data is None:
        X = None
        title = "fraction of gain"
        scores = loaded.feature_importances_
    else:
        X = _sample(loaded, data, dialect)
        title = f"mean |SHAP| over {X.n_rows:,} rows"
        scores = np.abs(np.atleast_3d(loaded.shap_values(X))[:, :-1]).mean(axis=(0, 2))
    if plot:
        _draw(loaded, X, top, plot)
    print(ranking(loaded.feature_names, scores, top, title))


def ranking(names: list[str], scores: np.ndarray, top: int, title: str) -> str:
    """Return a list of the `top` columns by their scores, ready to print."""
    shown = np.argsort(-scores, kind="stable")[:top]
    lines = [f"  {scores[c]:>9.4g}  {printable(names[c])}" for c in shown]
    return "\n".join([f"Top columns by {title}:", *lines])


def _sample(model: Model, data: Path, dialect: Dialect) -> Source:
    with open_table(data, dialect, model.feature_names, layouts_of(model)) as table:
        batches = [X.batches[0] for X, _ in model_batches(table, model)]
    whole = pa.concat_tables(pa.table(list(columns), model.feature_names) for columns in batches)
    rows = whole.take(spread_sample(0, len(whole), _EXPLAINED_ROWS))
    return Arrow([rows.columns], model.feature_names, table.origin)


def _draw(model: Model, X: Source | None, top: int, path: Path) -> None:
    try:
        from gpuboost import plots
    except ImportError:
        raise ImportError("--plot needs matplotlib: install gpuboost's `plot` extra.") from None
    if X is None:
        ax = plots.plot_importance(model, top)
    else:
        ax = plots.plot_shap_summary(model, X, top=top)
    with replacing(path) as scratch:
        ax.figure.savefig(scratch, format=path.suffix[1:] or "png", dpi=150)  # type: ignore[union-attr]
