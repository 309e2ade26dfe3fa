"""An endpoint's queries for a run: stating the cost, asking before a large job, and reusing paid work."""

import logging
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd

from searchfit.options import Options
from searchfit.run_folder import PAIRS, RunFolder
from searchfit.settings import ReleaseSettings
from searchfit.stages.deployment import confirm
from searchfit_core.archive.loading import load_pairs
from searchfit_core.archive.storage import read_made_with
from searchfit_core.errors import SearchfitError
from searchfit_core.files import read_json, write_json
from searchfit_core.progress import stage
from searchfit_core.settings import ComputeSettings
from sqg.generation.given import query_table, questions_by_text
from sqg.generation.priority import most_wanted
from sqg.generation.purchase import Purchase
from sqg.generators.chat import ASK_ABOVE_TOKENS
from sqg.generators.endpoint import Request
from sqg.generators.prompts import named_examples, shown_examples
from sqg.generators.settings import GenerateSettings, LaterQuerySettings, PaymentSettings

logger = logging.getLogger(__name__)

# In a manifest, it names the settings under which the endpoint wrote all of the archive's questions.
ENDPOINT_KEY = "endpoint_key"
EXAMPLES = "examples.json"
# A search for an address or a long number may identify someone, and is no model of style.
PERSONAL = re.compile(r"@|(\d\W?){7}")


def query_cache(folder: RunFolder) -> Path:
    return folder.cache / "queries"


def endpoint_queries(
    passages: pd.DataFrame, language: str, searches: Mapping[str, float], folder: RunFolder, options: Options
) -> tuple[pd.DataFrame, str]:
    """The `query` and `passage_id` of these passages' queries, and the key of the settings that gave them.

    `searches` are real queries with their frequencies. They set the style, and the order under a cap.
    """
    settings, seed, work = options[GenerateSettings], options[ComputeSettings].seed, query_cache(folder)
    examples = named_examples(settings) or shown_examples(
        [one for one in searches if not PERSONAL.search(one)]
    )
    purchase = Purchase(settings, language, examples, seed, work)
    wanted = most_wanted(passages, settings.generator_passages, searches, language, seed)
    requests = purchase.requests(wanted)
    if requests and _recover(purchase, folder):
        requests = purchase.requests(wanted)
    pay(purchase, requests, len(wanted), settings, options)
    write_json(work / EXAMPLES, examples)
    found = query_table(wanted, purchase.store.get)
    if bare := len(wanted) - found["passage_id"].nunique():
        logger.warning("%s gave no query for %d of the %d passages.", settings.generator, bare, len(wanted))
    return found, purchase.key


def last_examples(folder: RunFolder) -> list[str]:
    """The real queries that the run showed to its endpoint."""
    path = query_cache(folder) / EXAMPLES
    return read_json(path) if path.exists() else []


def pay(
    purchase: Purchase, requests: Sequence[Request], wanted: int, settings: GenerateSettings, options: Options
) -> None:
    """State the cost, ask first if it is large, and send the requests."""
    if not (cost := purchase.cost(requests)):
        return
    from sqg.generation.models import check_models

    check_models(settings)
    paid = (
        f" The other {wanted - cost.passages:,} are paid for, or are copies."
        if wanted > cost.passages
        else ""
    )
    logger.info("Queries from %s for %s%s", settings.generator, cost, paid)
    if cost.tokens > ASK_ABOVE_TOKENS:
        cap = int(cost.passages * ASK_ABOVE_TOKENS * 0.8 / cost.tokens)
        offer = (
            f"With --generator-passages {round(cap, 2 - len(str(cap))) or 1}, the passages that matter most "
            f"take under {ASK_ABOVE_TOKENS:,}."
        )
        yes = (
            any(options[kind].yes for kind in (PaymentSettings, LaterQuerySettings))
            or options[ReleaseSettings].yes
        )
        if not confirm(f"Queries for {cost} {offer} Write them for all?", yes=yes):
            raise SearchfitError(f"Nothing was sent to the endpoint. {offer}")
    with stage("Asking the endpoint"):
        purchase.make(requests, wanted)


def _recover(purchase: Purchase, folder: RunFolder) -> bool:
    """Take back from pairs.zip what the cache has lost, as in a folder that was copied without it."""
    if not (folder.current("generate") and read_made_with(folder / PAIRS).get(ENDPOINT_KEY) == purchase.key):
        return False
    known = questions_by_text(load_pairs(folder / PAIRS))
    purchase.store.add({text: found for text, found in known.items() if purchase.store.get(text) is None})
    return True
