"""A run's models, and the search system that its report recommends."""

from typing import Any

from searchfit.run_folder import MODEL, REPORT, TRAINING, RunFolder
from searchfit_core.files import read_json
from searchfit_core.search.system import BASE, EQUAL_WEIGHT, TUNED, SearchSystem


def models_of(run: RunFolder) -> dict[str, str]:
    """Each model's hub name or folder: the base, the tuned model, and then its gentler variants."""
    training, tuned = read_json(run / TRAINING), (run / MODEL).resolve()
    variants = {name: f"{tuned}-{name}" for name in training.get("variants", ())}
    return {BASE: training["base"], TUNED: str(tuned)} | variants


def current_report(run: RunFolder) -> dict[str, Any]:
    """report.json, or nothing if it is not about the model that is there now."""
    return read_json(run / REPORT) if run.current("evaluate") else {}


def tuned_hybrid(report: dict[str, Any]) -> SearchSystem:
    return SearchSystem.hybrid(TUNED, report.get("neural_weight") or EQUAL_WEIGHT)


def recommended_system(report: dict[str, Any]) -> SearchSystem:
    """The tuned hybrid stands in where a report compares no searches, or is older than that choice."""
    if name := report.get("weights") and (report.get("candidate") or report["recommended"]):
        return SearchSystem(name, report["weights"][name])
    return tuned_hybrid(report)
