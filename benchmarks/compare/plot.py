"""Plot the batched rank-1 update against the size of the factors and of the batch."""

from pathlib import Path

from matplotlib.figure import Figure

from .cases import SWEEP_BATCH, SWEEP_DIM
from .contenders import CONTENDERS
from .measure import Results

COLORS = ["#0b3d91", "#2f9be0", "#8fcbf2", "#555555"]  # cholup and the floor, and then the peers
COLORS += ["#d55e00", "#009e73", "#a6761d", "#cc79a7", "#7b52ab", "#e6ab02", "#b2182b"]
MARKERS = "ooo s^vDPX*"
STYLES = {
    "cholup": {"linewidth": 3, "markersize": 6, "zorder": 3},
    "peer": {"linewidth": 1.2, "markersize": 4.5},
    "floor": {"linewidth": 1.5, "linestyle": "--"},
}


def draw(results: Results, caption: str, path: Path) -> None:
    figure = Figure(figsize=(11, 4.8), layout="constrained")
    by_dim, by_batch = figure.subplots(1, 2, sharey=True)
    panels = [
        (by_dim, {case.dim: case for case in results if case.batch == SWEEP_BATCH}),
        (by_batch, {case.batch: case for case in results if case.dim == SWEEP_DIM}),
    ]
    for axes, points in panels:
        for contender, color, marker in zip(CONTENDERS["batch"], COLORS, MARKERS, strict=True):
            times = {x: results[case][contender.name].seconds for x, case in points.items()}
            curve = {x: seconds * 1e9 / points[x].batch for x, seconds in times.items() if seconds}
            if curve:
                style = {"label": contender.name, "color": color, "marker": marker, **STYLES[contender.role]}
                axes.loglog(list(curve), list(curve.values()), **style)
        axes.set_xticks(list(points), [f"{x:,}" for x in points], fontsize=9)
        axes.set_xticks([], minor=True)
        axes.grid(color="0.92")
        axes.spines[["top", "right"]].set_visible(False)
    by_dim.set(title=f"A batch of {SWEEP_BATCH:,}", xlabel="Size of a factor, d")
    by_dim.set_ylabel("Nanoseconds for each factor (lower is better)")
    by_batch.set(title=f"d = {SWEEP_DIM}", xlabel="Factors in the batch")
    figure.legend(*by_batch.get_legend_handles_labels(), loc="outside right center", frameon=False)
    figure.suptitle("Rank-1 Cholesky update, float32", fontweight="bold")
    figure.supxlabel(caption, fontsize=9, color="0.35")
    figure.savefig(path, dpi=120)
