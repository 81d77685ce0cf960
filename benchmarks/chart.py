"""The picture of the speed benchmark."""

from pathlib import Path

from matplotlib.figure import Figure


def draw(shapes: dict[str, dict[str, dict]], hardware: str, path: Path) -> None:
    n_columns = min(3, len(shapes))
    n_rows = -(-len(shapes) // n_columns)
    figure = Figure((4.2 * n_columns, 0.4 + 2.5 * n_rows), layout="constrained")
    for place, (label, results) in enumerate(shapes.items(), 1):
        times = {name: one["ms_a_tree"] for name, one in results.items() if "ms_a_tree" in one}
        ax = figure.add_subplot(n_rows, n_columns, place, title=label)
        colours = ["#1f6fb4" if name.startswith("gpuboost") else "0.7" for name in times]
        ax.bar_label(ax.barh([*times], [*times.values()], color=colours), fmt="%.1f", padding=2)
        ax.invert_yaxis()
        ax.margins(x=0.2)
        ax.set_xticks([])
        ax.spines[["top", "right", "bottom"]].set_visible(False)
    figure.suptitle(f"Milliseconds a tree, lower is better ({hardware})")
    figure.savefig(path, dpi=90)
