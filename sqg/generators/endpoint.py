"""Questions from an OpenAI-compatible server, such as OpenAI, Gemini, vLLM, Ollama or llama.cpp."""

import logging
import os
import re
import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from threading import Lock
from typing import Any

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from searchfit_core.errors import SearchfitError, first_line
from searchfit_core.pairs import Query
from searchfit_core.redaction import HIDDEN, hide_path, redact, without_keys
from sqg.generators.prompts import CHAT_LIST, END_OF_REASONING, around_passage, may_be_reasoning, queries_in
from sqg.generators.settings import GenerateSettings

logger = logging.getLogger(__name__)

# Not OPENAI_API_KEY: a key meant for one service must not go to whichever server is named.
KEY_VARIABLE = "SEARCHFIT_ENDPOINT_KEY"
RETRY = Retry(
    total=6,
    connect=2,
    read=2,
    backoff_factor=1,
    allowed_methods=["POST"],
    status_forcelist=[408, 429, 500, 502, 503, 504, 529],
    raise_on_status=False,
    retry_after_max=120,
)
# The server's tokenizer is unknown, so --generator-tokens is applied in characters.
CHARACTERS_PER_TOKEN = 5
PREAMBLE_TOKENS = 64
# Added to the reply's limit for a model that reasons although it was asked not to.
REASONING_TOKENS = 4096
REFUSED = (400, 413, 422)
# OpenAI may report a reply that reasoning used up as an error.
USED_UP = "output limit was reached"
# These name the path of each request and retry.
URL_LOGGERS = ("urllib3.connectionpool", "urllib3.util.retry")

Parameters = dict[str, Any]

EFFORT = "reasoning_effort"
# A model that cannot stop reasoning is asked for the least that it allows.
NEXT_EFFORT = {"none": "minimal", "minimal": "low"}
# Parameters that we can do without, and how an error names each.
OPTIONAL = {
    "temperature": "temperature",
    "top_p": "top_?p",
    "seed": "seed",
    EFFORT: "reasoning_?effort|reasoning|think|thinking",
}


class RejectedPrompt(SearchfitError):
    """The server objects to one request's content, as a content filter does."""


class NoCompletion(SearchfitError):
    """The server answers 200 with something else, as a gateway may for a filter's or a provider's fault."""


class EndpointGenerator:
    """Asks once for all of a passage's queries, since not every server offers several replies."""

    def __init__(self, settings: GenerateSettings, seed: int, device: str = "cpu") -> None:
        self._settings = settings
        self._url = f"{str(settings.endpoint).rstrip('/')}/chat/completions"
        self._shown = hide_path(self._url)
        for name in URL_LOGGERS:
            logging.getLogger(name).addFilter(_without_tokens)
        self._around = around_passage(CHAT_LIST, settings, settings.queries_per_passage)
        self._session = requests.Session()
        self._session.mount(
            self._url, HTTPAdapter(max_retries=RETRY, pool_maxsize=settings.endpoint_concurrency)
        )
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if self._key:
            self._session.headers["Authorization"] = f"Bearer {self._key}"
        self._turn, self._next_start = Lock(), 0.0
        self._tokens = settings.queries_per_passage * settings.query_tokens + PREAMBLE_TOKENS
        self._first: Parameters = {
            "max_tokens": self._tokens,
            "temperature": settings.sampling_temperature,
            "top_p": settings.sampling_top_p,
            "seed": seed,
            EFFORT: "none",
        }
        # What the server's answers have taught us.
        self._accepted: Parameters | None = None
        self._needs_room = self._reasons_in_reply = False
        self._last_fault = ""

    @staticmethod
    def handles(settings: GenerateSettings) -> bool:
        return bool(settings.endpoint)

    @classmethod
    def check(cls, settings: GenerateSettings) -> None:
        """Raise unless the server answers. No corpus text is sent."""
        cls(settings, seed=0)._ask("Hello", PREAMBLE_TOKENS)

    def __call__(self, passages: Sequence[str]) -> list[list[Query] | None]:
        self._last_fault = ""
        with ThreadPoolExecutor(self._settings.endpoint_concurrency) as pool:
            found = list(pool.map(self._queries, passages))
        if (unfinished := found.count(None)) > len(found) / 2:
            cause = self._last_fault or (
                f"{self._settings.generator} ran out of tokens before it answered. Name a --generator that "
                "reasons less, or raise --query-tokens."
            )
            raise SearchfitError(f"{unfinished} of {len(found)} passages got no reply. {cause}")
        # A shard with nothing in it points to the settings, and must not be stored as done.
        if len(passages) >= self._settings.shard_size and not any(found):
            raise SearchfitError(
                f"{self._shown} gave no query for {len(passages)} passages in a row. "
                "Check --generator and --prompt."
            )
        return found

    def _queries(self, passage: str) -> list[Query] | None:
        before, after = self._around
        passage = passage[: self._settings.generator_tokens * CHARACTERS_PER_TOKEN]
        limits = [self._tokens, self._tokens + REASONING_TOKENS][self._needs_room :]
        for limit in limits:
            try:
                reply = self._ask(before + passage + after, limit)
            except RejectedPrompt as error:
                logger.warning("No questions for the passage that begins %r. %s", passage[:40], error)
                return [] if limit == limits[0] else None
            except NoCompletion as error:  # The fault may pass, so nothing is stored for this passage.
                logger.warning("No questions for the passage that begins %r. %s", passage[:40], error)
                self._last_fault = str(error)
                return None
            if reply is not None:
                self._needs_room |= limit > self._tokens
                queries = [query for query in queries_in(reply) if without_keys(query) == query]
                return [Query(query) for query in queries[: self._settings.queries_per_passage]]
        logger.warning("The reply ran out of tokens for the passage that begins %r.", passage[:40])
        return None

    def _ask(self, prompt: str, tokens: int) -> str | None:
        """The reply, less a last line that was cut short. None if it was cut before any query."""
        response = self._negotiate(prompt, tokens)
        if response.status_code != 200:
            if USED_UP in response.text:
                return None
            fault = RejectedPrompt if response.status_code in REFUSED else SearchfitError
            raise fault(
                f"{self._shown} answered {response.status_code}: {self._quoted(response)} "
                f"Check --endpoint, --generator, {KEY_VARIABLE} and --endpoint-requests-per-minute."
            )
        reply, cut_short = self._read(response)
        closed = bool(END_OF_REASONING.search(reply))
        self._reasons_in_reply |= closed
        if not cut_short:
            return reply
        if not closed and (self._reasons_in_reply or may_be_reasoning(reply)):
            return None
        whole_lines = END_OF_REASONING.split(reply)[-1].rpartition("\n")[0]
        return whole_lines if queries_in(whole_lines) else None

    def _read(self, response: requests.Response) -> tuple[str, bool]:
        try:
            choice = response.json()["choices"][0]
            content = choice["message"].get("content") or ""
            if not isinstance(content, str):
                content = "".join(part["text"] for part in content if part["type"] == "text")
            return content, choice.get("finish_reason") == "length"
        except (ValueError, LookupError, TypeError, AttributeError) as error:
            raise NoCompletion(
                f"{self._shown} did not answer with a chat completion, but with: {self._quoted(response)} "
                "--endpoint usually ends in /v1."
            ) from error

    def _quoted(self, response: requests.Response) -> str:
        """The start of a reply, for a message. Here even a key that is an ordinary word is hidden."""
        text = " ".join(response.text.split())[:3000]
        if self._key:
            text = re.sub(rf"(?<!\w){re.escape(self._key)}(?!\w)", HIDDEN, text)
        return redact(text)[:300]

    def _negotiate(self, prompt: str, tokens: int) -> requests.Response:
        """Change each parameter that the server refuses. A change is kept only if it brings an answer."""
        known = self._accepted
        sent = with_limit(known or self._first, tokens)
        response = self._post(prompt, sent)
        while response.status_code in REFUSED and USED_UP not in response.text:
            if (changed := after_refusal(sent, response.text, guess=known is None)) is None:
                break
            sent, response = changed, self._post(prompt, changed)
        if response.status_code == 200:
            with self._turn:
                refused = sorted(
                    (self._accepted or self._first).keys() - sent.keys() - {"max_tokens", EFFORT}
                )
                self._accepted = sent
            if refused:
                logger.info("%s refuses %s, so its own default applies.", self._shown, " and ".join(refused))
        return response

    def _post(self, prompt: str, parameters: Parameters) -> requests.Response:
        body: Parameters = {
            "model": self._settings.generator,
            "messages": [{"role": "user", "content": prompt}],
        }
        self._wait_for_turn()
        try:
            # A redirect would send corpus text to a server that the user did not name.
            return self._session.post(
                self._url,
                json=body | parameters,
                timeout=self._settings.endpoint_timeout,
                allow_redirects=False,
            )
        except requests.RequestException as error:
            raise SearchfitError(
                f"No answer from {self._shown}: {first_line(error)}. Check --endpoint and "
                "--endpoint-timeout. Finished shards are kept, so the same command carries on."
            ) from None

    def _wait_for_turn(self) -> None:
        if rate := self._settings.endpoint_requests_per_minute:
            with self._turn:
                time.sleep(max(0, self._next_start - time.monotonic()))
                self._next_start = time.monotonic() + 60 / rate


def _without_tokens(record: logging.LogRecord) -> bool:
    if (shown := redact(record.getMessage())) != record.getMessage():
        record.msg, record.args = shown, ()
    return True


def after_refusal(sent: Parameters, error: str, guess: bool) -> Parameters | None:
    """What to send next, or None if the parameters are not at fault.

    With `guess`, an error that names none is blamed on those that fewest servers know.
    """
    if "max_tokens" in sent and re.search(
        r"max_completion_tokens|support.*max_tokens|max_tokens.*support", error
    ):
        return _without(sent, "max_tokens") | {"max_completion_tokens": sent["max_tokens"]}
    for name, pattern in OPTIONAL.items():
        if name in sent and re.search(rf"\b({pattern})\b", error, re.I):
            if name == EFFORT and sent[name] in NEXT_EFFORT:
                return sent | {name: NEXT_EFFORT[sent[name]]}
            return _without(sent, name)
    return next((_without(sent, name) for name in (EFFORT, "seed") if guess and name in sent), None)


def with_limit(parameters: Parameters, tokens: int) -> Parameters:
    """The reply's length limit, under whichever name the server takes."""
    return parameters | {"max_tokens" if "max_tokens" in parameters else "max_completion_tokens": tokens}


def _without(parameters: Parameters, name: str) -> Parameters:
    return {key: value for key, value in parameters.items() if key != name}
