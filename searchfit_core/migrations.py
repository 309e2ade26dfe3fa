"""Reading stored data. What an earlier release wrote is upgraded here, in memory, and nowhere else."""

import logging
import re
from collections.abc import Callable, Iterable
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from pydantic import TypeAdapter, ValidationError

from searchfit_core.errors import SearchfitError
from searchfit_core.files import RESTORE, content_hash, read_json
from searchfit_core.search.decision import FEWEST_QUERIES
from searchfit_core.search.system import BASE, CURRENT, EQUAL_WEIGHT, TUNED, WEIGHTS, SearchSystem

logger = logging.getLogger(__name__)

T = TypeVar("T")
Stored = dict[str, Any]

FORMAT = 2
"""Of report.json and searchfit.json. Those of format 1 do not say so."""
NESTED_EXPORT = "recommended"
"""In format 1, an export held the tuned model, and in this folder the recommended one if that differed."""
OLD_DEFAULT_JUDGE = "cross-encoder/ms-marco-MiniLM-L6-v2"
REMOVED_SETTINGS = ("budget", "teacher")
LOSS = re.compile(r".* scores (?P<tuned>[\d.]+) against (?P<base>[\d.]+) for [^(]*\((?P<measure>.*)\)\.")
# Building one for a report takes longer than a search does.
_adapter: Callable[[Any], TypeAdapter[Any]] = cache(TypeAdapter)


def read_stored(path: Path, kind: type[T], upgrade: Callable[[Stored], Stored] = dict) -> T:
    """A JSON file as a value of this type. A file that is damaged or too new is named."""
    stored = read_json(path)
    try:
        if stored.get("format", 1) > FORMAT:
            raise SearchfitError(f"{path} was written by a newer searchfit. Upgrade to open it.")
        return _adapter(kind).validate_python(upgrade(stored))
    except (ValidationError, AttributeError, LookupError, TypeError) as error:
        raise SearchfitError(f"{path} is damaged: its contents are not as expected. {RESTORE}") from error


def upgrade_stage(entry: Stored) -> Stored:
    """An entry of run.json. Evaluations before version 4 recorded the English judge where none was named."""
    recipe, settings = entry.get("recipe", 1), dict(entry["settings"])
    if settings.get("judge") == OLD_DEFAULT_JUDGE and recipe < 4:
        settings["judge"] = None
    return entry | {"recipe": recipe, "settings": settings}


def repeatable(settings: Stored) -> Stored:
    """A stage's recorded settings, less those that no longer exist."""
    for name in REMOVED_SETTINGS:
        if settings.get(name):
            logger.warning("That run was made with --%s, which no longer exists and is left out.", name)
    return {name: value for name, value in settings.items() if name not in REMOVED_SETTINGS}


def has_hash(path: Path, digest: str) -> bool:
    """Earlier releases counted a file manager's litter in a folder's hash, so that hash matches too."""
    return any(content_hash(path, litter) == digest for litter in (False, True))


def other_models(outputs: Iterable[str]) -> dict[str, str]:
    """The folder of each further model, such as `gentle`, among those that an earlier training wrote."""
    return {name.removeprefix("model-"): name for name in outputs if name.startswith("model-")}


def export_folders(export: Path) -> list[Path]:
    """The folders of an export that each hold a model, the recommended one first."""
    return [export / NESTED_EXPORT, export] if (export / NESTED_EXPORT).is_dir() else [export]


def upgrade_plan(plan: Any) -> Any:
    """A `SearchPlan` in a cluster's records, which had a weight and a floor in place of a system."""
    if not isinstance(plan, dict) or "system" in plan:
        return plan
    weight, floor = plan.get("neural_weight", EQUAL_WEIGHT), plan.get("query", {}).get("floor")
    return plan | {"system": SearchSystem.weighted(TUNED, weight, floor)}


def state_in_mappings(index: str, mappings: Stored) -> Stored | None:
    """An `IndexState` of format 1 is in the index's `_meta`, with the settings to put back in two places."""
    if not (state := dict(mappings.get("_meta", {}).get("searchfit", {}))):
        return None
    undo = state.get("undo") or {}
    for part, changed in ((state, index), (undo, state.get("previous"))):
        if usual := part.get("usual_settings"):
            state["pause"] = {"index": changed, "usual": usual}
    return state | {
        "settled": bool(state.get("settled") or (state.get("own") and not state["source"])),
        "beside": index.startswith(f"{state['source']}-live-searchfit-"),
        "undo": undo | {"finished": 0 if undo["settled"] else None} if undo else None,
    }


def upgrade_report(report: Stored) -> Stored:
    """A report.json of format 1 has weights and floors in place of systems."""
    grader = "people" if report["judged_by"] == "real" else "small judge"
    report = {"graded_by": grader} | _with_model_verdict(report)
    if "format" in report:
        return report
    if "weights" not in report:
        report = report | _first_recommendation(report)
    floors = {model: floor["cosine"] for model, floor in report.get("floors", {}).items()}
    definitions = {name: _system(weights, floors, report) for name, weights in report["weights"].items()}
    best = report.get("candidate") or report["recommended"]
    return report | {
        "definitions": definitions,
        "evidence": [_named(one, BASE, TUNED) for one in report["evidence"]],
        "comparison": report["comparison"] and _named(report["comparison"], report["baseline"], best),
        "existing": _standings(report, definitions, best),
    }


def upgrade_release(release: Stored) -> Stored:
    """A searchfit.json of format 1 has the parts of a decision side by side."""
    if "format" in release:
        decision = release.get("decision")
        return release | {"decision": decision and _with_model_verdict(decision)}
    floors = release["floors"]
    system = _system(release["system"]["weights"], floors, release)
    if not release["verdict"]:
        return release | {"system": system}
    best = system if release["chosen"] or release["verdict"] != "worse" else _system({BASE: 1.0}, {}, release)
    models = dict.fromkeys([TUNED, release["model"], best.model or BASE])
    tried = [_system({name: weight}, floors, release) for name in models for weight in (*WEIGHTS, 0)]
    definitions = {one.name: one for one in (*tried, best)}
    judged = any("judge" in one["comparison"]["measure"] for one in release["existing"].values())
    decision = _with_model_verdict(release) | {
        "judged_by": "synthetic" if judged else "real",
        "recommended": best.name,
        "definitions": definitions,
        "existing": _standings(release, definitions, best.name),
    }
    return release | {"system": system, "decision": decision}


def _with_model_verdict(decision: Stored) -> Stored:
    """Before there were two verdicts, the only one was on the tuned model."""
    return {"model_verdict": decision["verdict"]} | decision


def _first_recommendation(report: Stored) -> Stored:
    """Release 0.1.0 served the tuned hybrid unless the verdict was `worse`, and named no system."""
    weight = report["neural_weight"]
    weights = {
        name: SearchSystem.weighted(name.partition("+")[0], weight if "+" in name else 1).weights
        for name in report["systems"]
    }
    model = BASE if report["verdict"] == "worse" else TUNED
    name = model if weight is None else f"{model}+bm25"
    return {"weights": weights, "recommended": name, "baseline": BASE, "comparison": None}


def _system(weights: dict[str, float], floors: dict[str, float | None], stored: Stored) -> SearchSystem:
    """Beside the application's query, the name `bm25` stood for that query."""
    model = next((name for name in weights if name != "bm25"), BASE)
    system = SearchSystem.weighted(model, weights.get(model, 0), floors.get(model))
    return system.with_user_query(CURRENT in stored.get("existing", {}))


def _named(comparison: Stored, baseline: str, system: str) -> Stored:
    return comparison | {"baseline": baseline, "system": system}


def _standings(stored: Stored, definitions: dict[str, SearchSystem], best: str) -> Stored:
    """The gate's result was a sentence or null for each weight of the best system's model."""
    models = None, definitions[best].model or BASE
    names = {str(one.model_weight): name for name, one in definitions.items() if one.model in models}
    standings = {}
    for baseline, standing in stored.get("existing", {}).items():
        comparison = _named(standing["comparison"], baseline, best)
        comparisons = {
            names[weight]: list(_loss(sentence, comparison | {"system": names[weight]}))
            for weight, sentence in standing["losses"].items()
        }
        standings[baseline] = standing | {"comparison": comparison, "comparisons": comparisons}
    return standings


def _loss(sentence: str | None, like: Stored) -> Iterable[Stored]:
    """The sentence gave no interval. It was written only for a loss that counted, so this one is clear."""
    if found := LOSS.fullmatch(sentence or ""):
        base, tuned = float(found["base"]), float(found["tuned"])
        change = dict.fromkeys(("mean", "low", "high"), round(tuned - base, 4))
        count = max(like["count"], FEWEST_QUERIES)
        yield like | {
            "measure": found["measure"],
            "count": count,
            "base": base,
            "tuned": tuned,
            "change": change,
        }
