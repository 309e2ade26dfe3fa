"""Queries for the passages of a live index that lack them, from what the run has and from its generator."""

from typing import Any

import pandas as pd

from searchfit.options import Options
from searchfit.run_folder import PAIRS, RunFolder
from searchfit.stages.endpoint import last_examples, pay, query_cache
from searchfit_core.archive.loading import load_pairs
from searchfit_core.errors import SearchfitError
from searchfit_core.migrations import has_hash
from searchfit_core.pairs import Pairs
from searchfit_core.progress import stage
from searchfit_core.redaction import HIDDEN
from searchfit_core.settings import ComputeSettings
from sqg.generation.given import given_queries, query_table, questions_by_text
from sqg.generation.priority import most_wanted
from sqg.generation.purchase import Purchase, QueryStore
from sqg.generators.chat import Cost
from sqg.generators.settings import NO_MODEL, GenerateSettings, LaterQuerySettings

# What a run's settings say of its filters holds for any generator.
FILTERS = ("drop_generic", "toxicity_filter", "toxicity_model", "toxic_cutoff", "toxicity_labels")


class LaterQueries:
    """Making one sends and writes nothing. Queries are reused only for the very text that they were for.

    Attributes:
        cost: What `get` will ask of an endpoint.
    """

    def __init__(self, folder: RunFolder, passages: pd.DataFrame, options: Options) -> None:
        pairs = load_pairs(folder / PAIRS)
        given, recorded = options[LaterQuerySettings], _recorded(folder, pairs)
        self._options, self._work = options, query_cache(folder)
        self._compute = options[ComputeSettings].model_copy(update={"seed": recorded["seed"]})
        self._settings, self._passages = _settings(recorded, given), passages
        self._language, self._store = pairs.language, QueryStore(self._work / "later.jsonl")
        kept = questions_by_text(pairs, dropped=False)
        self._run = {text: kept.get(text, []) for text in questions_by_text(pairs)}

        self._others = passages[[text not in self._run for text in passages["text"]]]
        self._given: dict[str, list[str]] = {}
        if given.synthetic_queries is not None:
            most = self._settings.most_in_passage()
            self._given = _by_text(
                given_queries(given.synthetic_queries, passages, most, whole=False), passages
            )
        lacking = self._others.loc[[not self._known(text) for text in self._others["text"]]]

        self._purchase = None
        if self._settings.endpoint:
            examples = last_examples(folder)
            self._purchase = Purchase(
                self._settings, self._language, examples, self._compute.seed, self._work
            )
            lacking = lacking.loc[[self._purchase.store.get(text) is None for text in lacking["text"]]]
        if recorded["generator_passages"] and not (
            given.endpoint or given.generator or given.generator_passages
        ):
            lacking = lacking[~lacking["text"].isin(pairs.passages["text"])]  # The run's cap left these out.
        self._wanted = most_wanted(lacking, given.generator_passages, {}, self._language, self._compute.seed)
        self._requests = self._purchase.requests(self._wanted) if self._purchase else []
        self.cost = self._purchase.cost(self._requests) if self._purchase else Cost()

    def get(self) -> pd.DataFrame:
        """The `passage_id` and `query` of those that pass the run's filters. A passage may have none."""
        from sqg.generation.generate import generate_pairs

        if self.cost and HIDDEN in str(self._settings.endpoint):
            raise SearchfitError(
                f"run.json keeps only {self._settings.endpoint}, since the rest of the path may be a token. "
                "Pass the whole address as --endpoint."
            )
        if self._purchase:
            pay(self._purchase, self._requests, len(self._passages), self._settings, self._options)
        new = query_table(self._others, self._known_or_bought)
        chosen = self._others[self._others["id"].isin(new["passage_id"])]
        settings = self._settings.model_copy(update={"generator": NO_MODEL})
        if self._settings.has_local_generator() and len(self._wanted):
            chosen, settings = pd.concat([chosen, self._wanted]), self._settings
        found = [query_table(self._passages, self._run.get)]
        if len(chosen):
            with stage("Filtering queries"):
                pairs = generate_pairs(chosen, self._language, settings, self._compute, self._work, new)
            assert pairs is not None
            written = questions_by_text(pairs)
            self._store.add({text: one for text, one in written.items() if one != self._store.get(text)})
            found.append(pairs.kept())
        return pd.concat([table[["passage_id", "query"]] for table in found], ignore_index=True)

    def _known(self, text: str) -> list[str] | None:
        return self._given.get(text) or self._store.get(text)

    def _known_or_bought(self, text: str) -> list[str] | None:
        return self._known(text) or (self._purchase.store.get(text) if self._purchase else None)


def _recorded(folder: RunFolder, pairs: Pairs) -> dict[str, Any]:
    """The run's settings for generation. An archive that came from elsewhere gives only its filters."""
    if (entry := folder.current("generate")) and has_hash(folder / PAIRS, entry["outputs"][PAIRS]):
        return entry["settings"]
    filters = {name: value for name, value in pairs.manifest.get("settings", {}).items() if name in FILTERS}
    none = GenerateSettings(generator=NO_MODEL).model_dump() | ComputeSettings().model_dump()
    return none | filters


def _settings(recorded: dict[str, Any], given: LaterQuerySettings) -> GenerateSettings:
    """The run's settings, for all passages and with no text queries, and the generator that was named."""
    values = {name: value for name, value in recorded.items() if name in GenerateSettings.model_fields}
    generator = given.generator or values["generator"]
    if generator != values["generator"]:
        endpoint = given.endpoint
        values = {name: values[name] for name in (*FILTERS, "language") if values[name] is not None}
        values = values if endpoint else values | {"language": None}
    elif given.endpoint and not (values["endpoint"] or given.generator):
        raise SearchfitError("--endpoint needs the name of one of its models as --generator.")
    else:
        endpoint = given.endpoint or values["endpoint"]
    if given.synthetic_queries is not None and not (given.endpoint or given.generator):
        generator, endpoint = NO_MODEL, None
    # A recorded address may be incomplete. That matters only if there is something to ask.
    usable = {"generator": generator, "endpoint": endpoint and endpoint.replace(HIDDEN, "")}
    settings = Options([GenerateSettings], values | usable)[GenerateSettings]
    return settings.model_copy(update={"endpoint": endpoint, "text_queries": (), "generator_passages": None})


def _by_text(queries: pd.DataFrame, passages: pd.DataFrame) -> dict[str, list[str]]:
    texts = queries["passage_id"].map(passages.set_index("id")["text"])
    return {str(text): list(found) for text, found in queries["query"].groupby(texts)}
