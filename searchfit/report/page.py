"""report.html: one file, with no script and nothing to fetch. No text of the user's goes into its plot."""

import io
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined
from matplotlib import rc_context
from matplotlib.figure import Figure

from searchfit.report.brief import brief
from searchfit.report.data import LabelReport, Report
from searchfit.report.names import PLAIN, in_words, label
from searchfit_core.search.system import BASE, TUNED

LABELLED = {BASE: "Untuned model", TUNED: "Tuned model"}
ACCENT, OTHER = "#1f6feb", "#9aa4b1"
WIDTH = 8.0
STYLE = {"svg.fonttype": "none", "svg.hashsalt": "searchfit"}


def write_page(
    report: Report | LabelReport, training: Mapping[str, Any], seconds: dict[str, float], path: Path
) -> None:
    pages = Environment(loader=PackageLoader("searchfit.report"), autoescape=True, undefined=StrictUndefined)
    of_searches = isinstance(report, Report)
    pages.globals.update(label=label if of_searches else LABELLED.get, in_words=in_words, plain=PLAIN)
    page = pages.get_template("report.html").render(
        vars(report),
        brief=brief(report, "RUN_FOLDER"),
        best=report.system().name if of_searches else report.recommended,
        training=training,
        loss=loss_curves(training["curves"]) if training["curves"] else None,
        seconds=seconds,
        of_searches=of_searches,
    )
    path.write_text(page, encoding="utf-8")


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


def _svg(figure: Figure) -> str:
    for axes in figure.axes:
        axes.spines[["top", "right"]].set_visible(False)
    text = io.StringIO()
    with rc_context(STYLE):
        figure.savefig(text, format="svg", metadata=dict.fromkeys(["Date", "Creator", "Format", "Type"]))
    return "<svg" + text.getvalue().partition("<svg")[2]
