"""Settings of the commands themselves. Those of a stage are declared beside it."""

from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from searchfit_core.search.system import Mode
from searchfit_core.settings import Settings
from sqg.generators.settings import ENDPOINT_URL


class ConfigSettings(Settings):
    """Where other settings come from."""

    config: Path | None = None
    """A TOML file of settings, or a run's run.json to repeat that run. Flags win over it."""


class RunSettings(Settings):
    """How much work to do, and on how many processors."""

    preset: Literal["quick", "thorough", "classic"] = "quick"
    """quick: minutes on a laptop. thorough: trains the encoder too. classic: OpenSearch's 2023 recipe."""
    num_gpus: int = Field(1, ge=1)
    """Generate, encode and train in this many processes, one to a GPU."""


class PassageModelSettings(Settings):
    """The model that passages are cut to fit, where none is trained yet."""

    base: str | None = Field(None, min_length=1)
    """The --base that `train` will be given, if not its default."""


class RealQuerySettings(Settings):
    """Users' own queries. Judged ones are never trained on, and half of any others are."""

    queries: Any = None
    """Real queries, with or without --qrels: one a line, a table, a BEIR folder or TREC topics."""
    qrels: Any = None
    """Which documents answer the real queries: BEIR or TREC judgments, or a table of query and document."""


class EvaluateSettings(RealQuerySettings):
    """The evidence behind a verdict."""

    judge: str | None = Field(None, min_length=1)
    """A cross-encoder to grade results without --qrels, in place of --endpoint or the default one."""
    judge_queries: int = Field(200, ge=10)
    """Most real queries, and most synthetic ones, whose results the judge grades."""
    endpoint: str | None = Field(None, pattern=ENDPOINT_URL)
    """An OpenAI-compatible base URL, whose --generator grades results. It is sent queries and passages."""
    generator: str | None = Field(None, min_length=1)
    """The model of --endpoint. By default, the one that wrote the run's queries."""
    endpoint_concurrency: int = Field(4, ge=1, le=256)
    """Most requests in flight to the endpoint."""
    endpoint_requests_per_minute: float | None = Field(None, gt=0)
    """Most requests to start in a minute."""
    endpoint_timeout: float = Field(120, gt=0)
    """Seconds to wait for each of the endpoint's replies."""
    table: Path | None = None
    """For a model trained on labels: a labelled table to judge it on, in place of its held-out rows."""


class QuerySettings(Settings):
    """The search to start from."""

    current_query: Any = None
    """The application's search body, with %SearchText% for the user's words, or a Workbench configuration."""
    keep_queries: Any = None
    """Searches that get exactly the results of --current-query, in any format of --queries."""


class SystemSettings(Settings):
    """Which of the report's search systems to use."""

    system: str | None = Field(None, min_length=1)
    """A system of the report, such as tuned or base+bm25@0.7, in place of the recommended one."""


class ReleaseSettings(Settings):
    """How a deployment weighs its model, what it embeds, and what it may do without stopping."""

    neural_weight: float | None = Field(None, ge=0, le=1)
    """The model's share of the score, from 0 to 1. By default, that of the recommended search."""
    index_fields: tuple[str, ...] = ()
    """Fields of --index whose text is embedded. By default, those that were read from the corpus."""
    force: bool = False
    """Deploy even if the search is worse than the one that it replaces, or was not compared with it."""
    yes: bool = False
    """Agree without being asked: to pay for an endpoint, to refuse writes, or to follow an emptied index."""


class DoctorSettings(Settings):
    """What to check a cluster for."""

    fix_settings: bool = False
    """Change the cluster settings that stop a model from being uploaded or run."""
    sagemaker: bool = False
    """Check for a model hosted on SageMaker, not an uploaded one."""


class SearchSettings(Settings):
    """What a search returns."""

    top_k: int = Field(10, ge=1)
    """How many hits to show."""
    mode: Mode | None = None
    """Rank by the model, by BM25, by both, or as deploy serves, which is the default."""
    untuned: bool = False
    """Search with the base model alone, for comparison. Not with --url."""


class TrafficSettings(Settings):
    """What User Behavior Insights recorded of a trial on live traffic."""

    searches: Any = "ubi_queries"
    """An export of the searches, with old or new as query_attributes.side, or with --url their index."""
    events: Any = "ubi_events"
    """An export of the events, or with --url their index."""


class IndexSettings(Settings):
    """Which index of a cluster to search."""

    index: str | None = None
    """With --url, the index or alias to search. By default, the one that this run was last deployed to."""


class ReviewSettings(Settings):
    """Where the review page is served."""

    port: int | None = Field(None, ge=0, le=65535)
    """The port on 127.0.0.1, or 0 for any free one. By default, 8642 if that is free."""
