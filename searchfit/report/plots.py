"""The report's plots, as SVG. No text of the user's goes into them."""

import io
from collections.abc import Mapping, Sequence

import pandas as pd
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

ACCENT, OTHER = "#1f6feb", "#9aa4b1"
WIDTH = 8.0
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "searchfit"}


def systems(scores: Mapping[str, Mapping[str, float]], metric: str, recommended: str) -> str:
    """A bar for each system, with its interval where it has one."""
    values = {name: one[metric] for name, one in scores.items()}
    figure, axes = _bars(values, metric, recommended)
    for row, one in enumerate(scores.values()):
        low, high = one.get(f"{metric}_low", one[metric]), one.get(f"{metric}_high", one[metric])
        axes.plot([low, high], [row, row], color="#1c2430", linewidth=1.2)
        _label(axes, f"{one[metric]:.3f}", high, row)
    return _svg(figure)


def stage_times(seconds: Mapping[str, float]) -> str:
    figure, axes = _bars(seconds, "seconds")
    for row, value in enumerate(seconds.values()):
        _label(axes, f"{value:,.0f} s", value, row)
    return _svg(figure)


def loss_curves(curves: Mapping[str, Sequence[float]]) -> str:
    """Each step's loss, under its running mean."""
    figure = Figure(figsize=(WIDTH, 2.6), layout="constrained")
    for axes, (name, losses) in zip(
        figure.subplots(1, len(curves), squeeze=False)[0], curves.items(), strict=True
    ):
        steps = pd.Series(losses, index=range(1, len(losses) + 1), dtype=float)
        axes.plot(steps, color=OTHER, linewidth=0.7, marker="." if len(steps) < 20 else "")
        axes.plot(steps.rolling(max(1, len(steps) // 15), min_periods=1, center=True).mean(), color=ACCENT)
        axes.set(xlabel="step", ylabel=f"{name} loss")
    return _svg(figure)


def _bars(values: Mapping[str, float], unit: str, marked: str | None = None) -> tuple[Figure, Axes]:
    figure = Figure(figsize=(WIDTH, 0.7 + 0.28 * len(values)), layout="constrained")
    axes = figure.subplots()
    axes.barh(
        list(values), list(values.values()), color=[ACCENT if name == marked else OTHER for name in values]
    )
    axes.invert_yaxis()
    axes.set_xlabel(unit)
    axes.margins(x=0.12)
    return figure, axes


def _label(axes: Axes, text: str, x: float, row: int) -> None:
    axes.annotate(text, (x, row), xytext=(6, 0), textcoords="offset points", va="center")


def _svg(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    text = io.StringIO()
    with rc_context(STYLE):
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return "<svg" + text.getvalue().partition("<svg")[2]
