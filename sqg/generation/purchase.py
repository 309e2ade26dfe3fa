"""Getting queries from an endpoint: what it will cost, and paying for each passage only once."""

import json
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from functools import cached_property
from pathlib import Path
from threading import Lock

import pandas as pd

from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint, table_rows
from searchfit_core.progress import progress
from sqg.generation.manifest import endpoint_key
from sqg.generators.chat import ChatClient, Cost, NoCompletion, RejectedPrompt
from sqg.generators.endpoint import QueryPrompts, Request
from sqg.generators.settings import GenerateSettings

logger = logging.getLogger(__name__)

# So many requests in a row without a query point to the settings, not to their passages.
MOST_FRUITLESS = 32


class QueryStore:
    """Queries by their passage's text, in a file that gains a line as each passage is answered."""

    def __init__(self, path: Path) -> None:
        self._path, self._lock = path, Lock()
        self._queries: dict[str, list[str]] = {}
        for line in path.read_bytes().splitlines() if path.exists() else ():
            with suppress(ValueError, TypeError):  # A kill or a full disk may have cut a line off.
                self._queries.update(json.loads(line))

    def get(self, text: str) -> list[str] | None:
        """None if this passage was never answered."""
        return self._queries.get(fingerprint(text)) if self._queries else None

    def add(self, queries: Mapping[str, list[str]]) -> None:
        if not queries:
            return
        entries = {fingerprint(text): found for text, found in queries.items()}
        self._path.parent.mkdir(parents=True, exist_ok=True)
        with self._lock, self._path.open("a", encoding="ascii") as file:
            file.write("".join(f"\n{json.dumps({key: found})}" for key, found in entries.items()))
            self._queries.update(entries)


class Purchase:
    """The queries that an endpoint has written for these settings, and the requests for those it has not."""

    def __init__(
        self, settings: GenerateSettings, language: str, examples: Sequence[str], seed: int, work: Path
    ) -> None:
        self._settings, self._seed = settings, seed
        self._prompts = QueryPrompts(settings, language, examples)
        self.key = endpoint_key(settings, examples, seed)
        self.store = QueryStore(work / f"{self.key}.jsonl")
        self._last_fault = ""

    def requests(self, passages: pd.DataFrame) -> list[Request]:
        """Those that the unanswered passages take. Documents are shuffled, so that none fails in a row."""
        documents, seen = defaultdict(list), set()
        for doc_id, text in table_rows(passages[["doc_id", "text"]]):
            if text not in seen and self.store.get(text) is None:
                seen.add(text)
                documents[doc_id].append(text)
        found = [request for texts in documents.values() for request in self._prompts.requests(texts)]
        return sorted(found, key=fingerprint)

    def cost(self, requests: Sequence[Request]) -> Cost:
        return self._prompts.cost(requests)

    def make(self, requests: Sequence[Request], wanted: int) -> None:
        """Send the requests, storing each reply as it comes. They are for some of `wanted` passages."""
        self._client.check()
        empty: dict[str, list[str]] = {}
        fruitless = unanswered = 0
        with (
            progress("Writing questions", sum(map(len, requests))) as advance,
            closing(self._client.each(self._ask, requests)) as replies,
        ):
            for request, found in replies:
                unanswered += len(request) - len(found)
                empty |= {text: [] for text, queries in found.items() if not queries}
                fruitless = 0 if any(found.values()) else fruitless + 1
                if fruitless == MOST_FRUITLESS:
                    raise self._failure(f"{fruitless} requests in a row gave no query.")
                if not fruitless:
                    self.store.add(empty)
                    empty = {}
                advance(len(request))
        if empty:
            # A server may refuse everything from some point on, as when credit runs out.
            self._client.check()
            self.store.add(empty)
        if unanswered > wanted / 2:
            raise self._failure(f"{unanswered} of {wanted} passages got no reply.")
        if unanswered:
            logger.warning("%d passages got no reply. The same command asks for them again.", unanswered)
        if billed := self._client.billed_tokens:
            logger.info("The endpoint counted %s tokens.", f"{billed:,}")

    @cached_property
    def _client(self) -> ChatClient:
        return ChatClient(self._settings, self._seed)

    def _ask(self, request: Request) -> dict[str, list[str]]:
        """The queries of each passage that was answered. Storing them here outlasts an interrupt."""
        try:
            reply = self._client.reply(self._prompts.prompt(request), self._prompts.reply_tokens(request))
        except RejectedPrompt as error:
            if len(request) > 1:  # It may be too long for the server, or a filter may object to one passage.
                return {text: found for one in request for text, found in self._ask((one,)).items()}
            self._warn(request, str(error))
            return {request[0]: []}
        except NoCompletion as error:  # The fault may pass.
            self._warn(request, str(error))
            return {}
        found = self._prompts.read(request, reply) if reply else {}
        if not found:
            self._warn(
                request,
                f"{self._settings.generator} ran out of tokens before it answered. Name a --generator that "
                "reasons less, or raise --query-tokens.",
            )
            return {}
        if any(found.values()):
            self.store.add(found)
        rest = tuple(text for text in request if text not in found)
        return found | self._ask(rest) if rest else found

    def _warn(self, request: Request, fault: str) -> None:
        logger.warning("No questions for the passage that begins %r. %s", request[0][:40], fault)
        self._last_fault = fault

    def _failure(self, what: str) -> SearchfitError:
        cause = self._last_fault or "Check --generator and --prompt."
        return SearchfitError(f"{what} {cause} The queries that were written are kept.")
