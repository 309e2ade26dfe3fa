"""report.html: one file, with no script and nothing to fetch."""

from pathlib import Path
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from searchfit.evaluation.metrics import NDCG
from searchfit.report import plots


def write_page(
    report: dict[str, Any], training: dict[str, Any], seconds: dict[str, float], path: Path
) -> None:
    """`report` and `training` are the contents of report.json and training.json."""
    pages = Environment(loader=PackageLoader("searchfit.report"), autoescape=True, undefined=StrictUndefined)
    metric = NDCG if NDCG in report["systems"]["tuned"] else report["evidence"][0]["measure"]
    drawn = {
        "systems": plots.systems(*_ranked(report, metric), report["recommended"]),
        "loss": plots.loss_curves(training["curves"]) if training["curves"] else None,
        "times": plots.stage_times(seconds),
    }
    page = pages.get_template("report.html").render(report, training=training, plots=drawn)
    path.write_text(page, encoding="utf-8")


def _ranked(report: dict[str, Any], metric: str) -> tuple[dict[str, dict[str, float]], str]:
    """The systems, best first, by the measure that chose among them."""
    systems = report["systems"]
    if report["judged_by"] != "real":
        metric = "the judge's score"
        systems = {name: {metric: score} for name, score in report["scores"].items()}
    return dict(sorted(systems.items(), key=lambda one: -one[1][metric])), metric
