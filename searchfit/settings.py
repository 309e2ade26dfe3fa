"""Settings of the commands themselves. Those of a stage are declared beside it."""

from pathlib import Path
from typing import Literal

from pydantic import Field

from searchfit_core.settings import Settings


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


class ReleaseSettings(Settings):
    """What a deployment embeds, and what it may do without stopping."""

    index_fields: tuple[str, ...] = ()
    """Fields of --index whose text is embedded. By default, those that were read from the corpus."""
    force: bool = False
    """Deploy the tuned model even if it or its search is worse, or the report recommends another."""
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
    mode: Literal["neural", "keyword", "hybrid", "recommended"] = "neural"
    """Rank by the model, by BM25, by both at the run's weights, or by the system that deploy serves."""
    untuned: bool = False
    """Search with the base model, for comparison. Not with --url."""


class IndexSettings(Settings):
    """Which index of a cluster to search."""

    index: str | None = None
    """With --url, the index or alias to search. By default, the one that this run was last deployed to."""
