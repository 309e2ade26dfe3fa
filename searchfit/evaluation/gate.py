"""The gate: whether a report allows a system to replace the searches that a cluster has."""

from collections.abc import Mapping

from searchfit_core.search.decision import Comparison, Decision, verdict_of
from searchfit_core.search.system import CURRENT, LIVE, TUNED, SearchSystem

IN_WORDS = {CURRENT: "your current query", LIVE: "the model that is live"}
# By judged_by: a clear loss counts from the first size, and even an uncertain one from the second.
LOSSES = {"real": (0.005, 0.05), "synthetic": (0.02, 1.0)}
FREQUENT = "the most frequent searches"
ANYWAY = "To deploy all the same, pass --force."


def refusal(decision: Decision | None, system: SearchSystem, searches: Mapping[str, str]) -> str | None:
    """Why `system` must not be deployed over these searches, each given with its identity, if it must not."""
    if decision and decision.model_verdict == "worse" and system.model == TUNED != decision.system().model:
        return f"The verdict on the tuned model is 'worse', and the report recommends {decision.recommended}."
    missing = unmeasured(decision, system, searches)
    if CURRENT in missing:
        return (
            "Nothing shows that this model's search is as good as your current query. That takes the run "
            "folder of a model that was tuned for search, and this is none."
        )
    for name in searches:
        if decision and name not in missing and (lost := loss(decision, system, name)):
            return f"The new search is worse. {loss_in_words(lost)}"
    return None


def unmeasured(decision: Decision | None, system: SearchSystem, searches: Mapping[str, str]) -> list[str]:
    """Those of a cluster's searches that the system has not been compared with."""
    return [
        name
        for name, identity in searches.items()
        if not (decision and name in decision.existing and _nearest(decision, system, name))
        or decision.existing[name]["identity"] != identity
    ]


def loss(decision: Decision, system: SearchSystem, search: str) -> Comparison | None:
    """The first comparison in which the system is worse than a cluster's search by enough to count."""
    clear, large = LOSSES[decision.judged_by]
    for one in decision.existing[search]["comparisons"].get(_nearest(decision, system, search), ()):
        if -one["change"]["mean"] >= (clear if verdict_of(one) == "worse" else large):
            return one
    return None


def loss_in_words(lost: Comparison) -> str:
    remedy = (
        " --keep-queries keeps chosen searches as they are." if lost["measure"].endswith(FREQUENT) else ""
    )
    return (
        f"{lost['system']} scores {lost['tuned']:.3f} against {lost['base']:.3f} for "
        f"{IN_WORDS[lost['baseline']]} ({lost['measure']}).{remedy}"
    )


def _nearest(decision: Decision, system: SearchSystem, search: str) -> str:
    """The name of the compared system with the same model and the nearest weight, or "" if there is none."""
    tried = {name: decision.definitions[name] for name in decision.existing[search]["comparisons"]}
    alike = (name for name, one in tried.items() if one.model == system.model)
    return min(alike, key=lambda name: abs(tried[name].model_weight - system.model_weight), default="")
