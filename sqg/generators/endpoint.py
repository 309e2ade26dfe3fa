"""Questions from an OpenAI-compatible server, such as vLLM, Ollama or llama.cpp."""

import logging
import os
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from searchfit_core.errors import SearchfitError, first_line
from sqg.generation.settings import GenerateSettings
from sqg.generators import prompts
from sqg.generators.interface import Query
from sqg.generators.replies import queries_in

logger = logging.getLogger(__name__)

# Not OPENAI_API_KEY: a key meant for one service must not go to whichever server is named.
KEY_VARIABLE = "SEARCHFIT_ENDPOINT_KEY"
RETRY = Retry(
    total=6,
    connect=2,
    read=2,
    backoff_factor=1,
    allowed_methods=["POST"],
    status_forcelist=[408, 429, 500, 502, 503, 504],
    raise_on_status=False,
    retry_after_max=120,
)
# The server's tokenizer is unknown, so --generator-tokens is applied in characters.
CHARACTERS_PER_TOKEN = 5
PREAMBLE_TOKENS = 64


class RejectedPrompt(SearchfitError):
    """The server objects to one request's content, as a content filter does."""


class EndpointGenerator:
    """Asks once for all of a passage's queries, since not every server offers several replies."""

    def __init__(self, settings: GenerateSettings, seed: int, device: str = "cpu") -> None:
        self._settings, self._seed = settings, seed
        self._url = f"{str(settings.endpoint).rstrip('/')}/chat/completions"
        self._around = prompts.around_passage(prompts.CHAT_LIST, settings, settings.queries_per_passage)
        self._session = requests.Session()
        self._session.mount(
            self._url, HTTPAdapter(max_retries=RETRY, pool_maxsize=settings.endpoint_concurrency)
        )
        if key := os.environ.get(KEY_VARIABLE, "").strip():
            self._session.headers["Authorization"] = f"Bearer {key}"
        self._turn, self._next_start = Lock(), 0.0

    @staticmethod
    def handles(settings: GenerateSettings) -> bool:
        return bool(settings.endpoint)

    @classmethod
    def check(cls, settings: GenerateSettings) -> None:
        """Raise unless the server answers. No corpus text is sent."""
        cls(settings, seed=0)._ask("Hello", max_tokens=1)

    def __call__(self, passages: Sequence[str]) -> list[list[Query]]:
        with ThreadPoolExecutor(self._settings.endpoint_concurrency) as pool:
            found = list(pool.map(self._queries, passages))
        # A shard with nothing in it points to the settings, and must not be stored as done.
        if len(passages) >= self._settings.shard_size and not any(found):
            raise SearchfitError(
                f"{self._url} gave no query for {len(passages)} passages in a row. Check --generator and "
                "--prompt; a model that reasons before it answers needs a higher --query-tokens."
            )
        return found

    def _queries(self, passage: str) -> list[Query]:
        count = self._settings.queries_per_passage
        before, after = self._around
        passage = passage[: self._settings.generator_tokens * CHARACTERS_PER_TOKEN]
        try:
            reply = self._ask(before + passage + after, count * self._settings.query_tokens + PREAMBLE_TOKENS)
        except RejectedPrompt as error:
            logger.warning("No questions for the passage that begins %r. %s", passage[:40], error)
            return []
        return [Query(query) for query in queries_in(reply)[:count]]

    def _ask(self, prompt: str, max_tokens: int) -> str:
        """The reply, without its last line if that was cut short."""
        response = self._post(prompt, max_tokens)
        if response.status_code != 200:
            fault = RejectedPrompt if response.status_code in (400, 413, 422) else SearchfitError
            raise fault(
                f"{self._url} answered {response.status_code}: {' '.join(response.text.split())[:300]} "
                f"Check --endpoint, --generator, {KEY_VARIABLE} and --endpoint-requests-per-minute."
            )
        try:
            choice = response.json()["choices"][0]
            reply = choice["message"].get("content") or ""
            return reply.rpartition("\n")[0] if choice.get("finish_reason") == "length" else reply.strip()
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise SearchfitError(
                f"{self._url} did not answer with a chat completion. --endpoint usually ends in /v1."
            ) from error

    def _post(self, prompt: str, max_tokens: int) -> requests.Response:
        body: dict[str, Any] = {
            "model": self._settings.generator,
            "messages": [{"role": "user", "content": prompt}],
            "max_tokens": max_tokens,
            "temperature": self._settings.sampling_temperature,
            "top_p": self._settings.sampling_top_p,
            "seed": self._seed,
        }
        self._wait_for_turn()
        try:
            # A redirect would send corpus text to a server that the user did not name.
            return self._session.post(
                self._url, json=body, timeout=self._settings.endpoint_timeout, allow_redirects=False
            )
        except requests.RequestException as error:
            raise SearchfitError(
                f"No answer from {self._url}: {first_line(error)}. Check --endpoint and --endpoint-timeout. "
                "Finished shards are kept, so the same command carries on."
            ) from error

    def _wait_for_turn(self) -> None:
        if rate := self._settings.endpoint_requests_per_minute:
            with self._turn:
                time.sleep(max(0, self._next_start - time.monotonic()))
                self._next_start = time.monotonic() + 60 / rate
