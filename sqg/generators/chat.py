"""A client for an OpenAI-compatible server, such as OpenAI, Gemini, vLLM, Ollama or llama.cpp."""

import logging
import os
import re
import time
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass
from itertools import islice
from threading import Lock
from typing import Any, NamedTuple, TypeVar

import requests
from requests.adapters import HTTPAdapter
from urllib3 import Retry

from searchfit_core.errors import SearchfitError, first_line
from searchfit_core.redaction import HIDDEN, hide_path, redact
from sqg.generators.prompts import END_OF_REASONING, UNFINISHED_REASONING, may_be_reasoning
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
# Work that would take more tokens than this is not started without asking.
ASK_ABOVE_TOKENS = 2_000_000
BYTES_PER_TOKEN = 4
PREAMBLE_TOKENS = 64
# Added to the reply's limit for a model that reasons although it was asked not to.
REASONING_TOKENS = 4096
REFUSED = (400, 413, 422)
# OpenAI may report a reply that reasoning used up as an error.
USED_UP = "output limit was reached"
# These name the path of each request and retry.
URL_LOGGERS = ("urllib3.connectionpool", "urllib3.util.retry")

Parameters = dict[str, Any]
T = TypeVar("T")
R = TypeVar("R")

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


class Reply(NamedTuple):
    """An answer without its reasoning. One that is not `whole` was cut short, and has lost its last line."""

    text: str
    whole: bool


@dataclass(frozen=True)
class Cost:
    """What an endpoint would be asked. `tokens` is an estimate, for the prompts and the replies together."""

    passages: int = 0
    requests: int = 0
    tokens: int = 0

    def __bool__(self) -> bool:
        return bool(self.requests)

    def __str__(self) -> str:
        return (
            f"{self.passages:,} passages take {self.requests:,} requests and about "
            f"{int(float(f'{self.tokens:.2g}')):,} tokens."
        )


def estimate_tokens(text: str) -> int:
    """The server's tokenizer is unknown. Bytes follow tokens better than characters do, in any script."""
    return -(-len(text.encode()) // BYTES_PER_TOKEN)


class ChatClient:
    """Puts prompts to --generator at --endpoint, and learns which parameters the server takes."""

    def __init__(self, settings: GenerateSettings, seed: int) -> None:
        self._settings = settings
        self._url = f"{str(settings.endpoint).rstrip('/')}/chat/completions"
        self._shown = hide_path(self._url)
        for name in URL_LOGGERS:
            logging.getLogger(name).addFilter(_without_tokens)
        self._session = requests.Session()
        self._session.mount(
            self._url, HTTPAdapter(max_retries=RETRY, pool_maxsize=settings.endpoint_concurrency)
        )
        self._key = os.environ.get(KEY_VARIABLE, "").strip()
        if self._key:
            self._session.headers["Authorization"] = f"Bearer {self._key}"
        self._turn, self._next_start = Lock(), 0.0
        self._counting = Lock()
        self.billed_tokens = 0
        self._first: Parameters = {
            "max_tokens": PREAMBLE_TOKENS,
            "temperature": settings.sampling_temperature,
            "top_p": settings.sampling_top_p,
            "seed": seed,
            EFFORT: "none",
        }
        # What the server's answers have taught us.
        self._accepted: Parameters | None = None
        self._needs_room = self._reasons_in_reply = False

    def check(self) -> None:
        """Raise unless the server answers. No corpus text is sent."""
        self._ask("Hello", PREAMBLE_TOKENS)

    def reply(self, prompt: str, tokens: int) -> Reply | None:
        """An answer of about `tokens` at most, or None if the model ran out of them before it gave one."""
        tokens += PREAMBLE_TOKENS
        limits = [tokens, tokens + REASONING_TOKENS][self._needs_room :]
        for limit in limits:
            try:
                reply = self._ask(prompt, limit)
            except RejectedPrompt:
                if limit == limits[0]:
                    raise
                return None  # It is the larger limit that was refused.
            if reply is not None:
                self._needs_room |= limit > tokens
                return reply
        return None

    def each(self, function: Callable[[T], R], items: Iterable[T]) -> Generator[tuple[T, R], None, None]:
        """Each item with its result, as they finish. After a fault, calls in flight end and no more start."""
        waiting, most = iter(items), self._settings.endpoint_concurrency
        running: dict[Future[R], T] = {}
        with ThreadPoolExecutor(most) as pool:
            while True:
                running |= {pool.submit(function, one): one for one in islice(waiting, most - len(running))}
                if not running:
                    return
                for done in wait(running, return_when=FIRST_COMPLETED).done:
                    yield running.pop(done), done.result()

    def _ask(self, prompt: str, tokens: int) -> Reply | None:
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
        answer = UNFINISHED_REASONING.sub("", END_OF_REASONING.split(reply)[-1])
        if not cut_short:
            return Reply(answer, whole=True)
        if not closed and (self._reasons_in_reply or may_be_reasoning(reply)):
            return None
        lines = answer.rpartition("\n")[0]
        return Reply(lines, whole=False) if lines.strip() else None

    def _read(self, response: requests.Response) -> tuple[str, bool]:
        try:
            completion = response.json()
            choice = completion["choices"][0]
            if isinstance(used := (completion.get("usage") or {}).get("total_tokens"), int):
                with self._counting:
                    self.billed_tokens += used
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
                "--endpoint-timeout. Finished work is kept, so the same command carries on."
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
