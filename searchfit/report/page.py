"""report.html: one file, with no script and nothing to fetch. No text of the user's goes into its plots."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from searchfit.report.data import LabelReport, Report

ACCENT, OTHER = "#1f6feb", "#9aa4b1"
WIDTH = 8.0
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "searchfit"}


def write_page(
    report: Report | LabelReport, training: Mapping[str, Any], seconds: dict[str, float], path: Path
) -> None:
    scores, metric = report.systems, "ndcg@10"
    if isinstance(report, LabelReport):
        metric = report.evidence[0]["measure"]
    elif report.judged_by != "real":
        metric = "the judge's score"
        scores = {name: {metric: score} for name, score in report.scores.items()}
    ranked = dict(sorted(scores.items(), key=lambda one: -one[1][metric]))
    plots = {
        "systems": _system_scores(ranked, metric, report.recommended),
        "loss": loss_curves(training["curves"]) if training["curves"] else None,
        "times": _stage_times(seconds),
    }
    pages = Environment(loader=PackageLoader("searchfit.report"), autoescape=True, undefined=StrictUndefined)
    page = pages.get_template("report.html").render(
        vars(report), training=training, plots=plots, of_searches=isinstance(report, Report)
    )
    path.write_text(page, encoding="utf-8")


def _system_scores(scores: Mapping[str, Mapping[str, float]], metric: str, recommended: str) -> str:
    """A bar for each system, with its interval where it has one."""
    values = {name: one[metric] for name, one in scores.items()}
    figure, axes = _bars(values, metric, recommended)
    for row, one in enumerate(scores.values()):
        low, high = one.get(f"{metric}_low", one[metric]), one.get(f"{metric}_high", one[metric])
        axes.plot([low, high], [row, row], color="#1c2430", linewidth=1.2)
        _label(axes, f"{one[metric]:.3f}", high, row)
    return _svg(figure)


def _stage_times(seconds: Mapping[str, float]) -> str:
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
