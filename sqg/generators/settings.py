"""Settings for writing and filtering queries, and for teaching a generator."""

from pathlib import Path
from typing import Any, Literal, Self

from pydantic import Field, model_validator

from searchfit_core.redaction import HIDDEN
from searchfit_core.settings import Settings

NO_MODEL = "text"
TEXT_KINDS = ("title", "sentence", "keywords")
ENOUGH_TEXT_QUERIES = 2000
MOST_IN_PASSAGE = 10
# A strong model reads whole passages, and its queries are worth having for all of them.
ENDPOINT_DEFAULTS = {"generator_passages": None, "queries_per_passage": 4, "generator_tokens": 1024}
ENDPOINT_URL = r"^https?://[^/@\s?#]+(/[^\s?#]*)?$"


class GenerateSettings(Settings):
    """How queries are written and filtered."""

    generator: str = Field(NO_MODEL, min_length=1)
    """What writes questions: a model of --endpoint, a hub name, a folder, or 'text' for none."""
    synthetic_queries: Any = None
    """Queries that were written elsewhere: a table of query with doc_id or passage_id, or another run."""
    queries_per_passage: int = Field(3, ge=1, le=1000)
    """Questions that the generator writes for each passage. With --endpoint, the default is 4."""
    generator_passages: int | None = Field(400, ge=1)
    """Most passages that get questions. With --endpoint or --synthetic-queries, the default is all."""
    text_queries: tuple[str, ...] = TEXT_KINDS
    """Kinds of query drawn from each passage's own text: title, sentence, keywords."""
    sentences_per_passage: int = Field(1, ge=0, le=100)
    """Sentence queries drawn from each passage."""
    keyword_sets_per_passage: int = Field(2, ge=0, le=100)
    """Keyword queries drawn from each passage."""
    most_text_queries: int | None = Field(None, ge=1)
    """Most text queries to keep in all (default: 2,000, or all if you set a count for each passage)."""

    prompt: str | None = None
    """The generator's prompt. It holds {passage}, and may hold {count}, {language} and {examples}."""
    language: str | None = None
    """The language to ask a chat model for, such as German. By default, that of the passage."""
    example_queries: Path | None = None
    """Real queries for the generator to imitate: a text file of one a line, or a table."""
    generator_tokens: int = Field(160, ge=8)
    """Tokens of each passage that the generator reads. With --endpoint, the default is 1,024."""
    query_tokens: int = Field(32, ge=2, le=256)
    """Most tokens in a generated question."""
    sampling_top_k: int = Field(10, ge=1, le=1000)
    """Sample each token from this many of the likeliest."""
    sampling_top_p: float = Field(0.95, gt=0, le=1)
    """Sample each token from the likeliest that make up this much probability."""
    sampling_temperature: float = Field(1.0, ge=0.01, le=2)
    """Higher gives more varied and less faithful questions."""
    repetition_penalty: float = Field(1.0, ge=1)
    """Above 1, discourages a question from repeating a token."""
    no_repeat_ngram: int = Field(0, ge=0)
    """Forbid a question to repeat a run of this many tokens. 0 allows it."""
    generation_batch_size: int | None = Field(None, ge=1)
    """Questions sampled at once. By default, 48 on a CPU and 256 on a GPU."""
    shard_size: int = Field(256, ge=1)
    """Passages whose questions a local generator saves together. An interrupted run loses one shard."""

    endpoint: str | None = Field(None, pattern=ENDPOINT_URL)
    """An OpenAI-compatible base URL that serves --generator. Its key is read from SEARCHFIT_ENDPOINT_KEY."""
    endpoint_concurrency: int = Field(4, ge=1, le=256)
    """Most requests in flight to the endpoint."""
    endpoint_requests_per_minute: float | None = Field(None, gt=0)
    """Most requests to start in a minute."""
    endpoint_timeout: float = Field(120, gt=0)
    """Seconds to wait for each of the endpoint's replies."""

    drop_generic: bool = True
    """Drop queries that say nothing about their passage."""
    toxicity_filter: bool = True
    """Score each query that no other filter drops for toxicity, and drop those above the cutoff."""
    toxicity_model: str = Field("unitary/toxic-bert", min_length=1)
    """A hub name or folder, one of Detoxify's names (such as unbiased), or a Detoxify .ckpt file."""
    toxic_cutoff: float = Field(0.85, ge=0)
    """Drop queries whose toxicity is above this."""
    toxicity_labels: Literal["max", "sum"] = "max"
    """Score a query by its highest label, sparing the corpus's own terms, or by the sum of all labels."""

    legacy_archive: bool = False
    """Also write clean_synthetic_queries.zip, which opensearch-py-ml reads."""

    def text_query_limit(self) -> int | None:
        """The most text queries to keep. More are slow to score and encode, and teach a head no more."""
        counts = {"sentences_per_passage", "keyword_sets_per_passage"}
        chosen = bool(self.model_dump(include=counts, exclude_defaults=True))
        return self.most_text_queries or (None if chosen else ENOUGH_TEXT_QUERIES)

    def has_local_generator(self) -> bool:
        return self.generator != NO_MODEL and not self.endpoint

    def most_in_passage(self) -> int:
        """The most generated queries that one passage keeps, whatever wrote them."""
        return max(MOST_IN_PASSAGE, self.queries_per_passage)

    @model_validator(mode="before")
    @classmethod
    def _defaults_of_the_source(cls, values: dict[str, Any]) -> dict[str, Any]:
        defaults: dict[str, Any] = {}
        if values.get("synthetic_queries") is not None:
            defaults |= {"generator_passages": None}
        if values.get("endpoint"):
            defaults |= ENDPOINT_DEFAULTS
        return defaults | values

    @model_validator(mode="after")
    def _can_write_queries(self) -> Self:
        if unknown := sorted(set(self.text_queries) - set(TEXT_KINDS)):
            raise ValueError(f"--text-queries takes {', '.join(TEXT_KINDS)}; not {', '.join(unknown)}")
        if self.generator == NO_MODEL and not self.text_queries and self.synthetic_queries is None:
            raise ValueError("--generator text needs at least one kind in --text-queries")
        if self.generator == NO_MODEL and self.endpoint:
            raise ValueError("--endpoint needs the name of one of its models as --generator")
        if self.endpoint and HIDDEN in self.endpoint:
            raise ValueError(
                f"run.json keeps only {self.endpoint}, since the rest of the path may be a token. "
                "Pass the whole address as --endpoint; the queries that it wrote are then reused"
            )
        if self.prompt is not None and self.prompt.count("{passage}") != 1:
            raise ValueError("--prompt must hold {passage} exactly once")
        return self


class PaymentSettings(Settings):
    """Whether a large job for an endpoint may start."""

    yes: bool = False
    """Agree without being asked to a job for --endpoint of more than 2 million tokens."""


class LaterQuerySettings(PaymentSettings):
    """Where documents that came after the run get their queries. By default, as the run's did."""

    endpoint: str | None = Field(None, pattern=ENDPOINT_URL)
    """An OpenAI-compatible base URL that serves --generator. Its key is read from SEARCHFIT_ENDPOINT_KEY."""
    generator: str | None = Field(None, min_length=1)
    """What writes questions: a model of --endpoint, a hub name, a folder, or 'text' for none."""
    synthetic_queries: Any = None
    """Queries that were written elsewhere: a table of query with doc_id or passage_id, or another run."""
    generator_passages: int | None = Field(None, ge=1)
    """Most passages that get new questions."""

    @classmethod
    def title(cls) -> str:
        return "Generate"


class GeneratorTrainingSettings(Settings):
    """How a GPT-2 is taught to write queries."""

    base: str = "distilbert/distilgpt2"
    """The GPT-2 to start from: a hub name or a folder."""
    epochs: int = Field(1, ge=1)
    """Passes over the pairs."""
    learning_rate: float = Field(2e-4, gt=0)
    """The peak learning rate."""
    batch_size: int = Field(16, ge=1)
    """Pairs in each step."""
    max_pairs: int | None = Field(None, ge=1)
    """Train on a random sample of at most this many pairs."""
    generator_tokens: int = Field(96, ge=8)
    """Tokens of each passage that the generator reads."""
