"""The commands. Each imports its stage only when it runs, so that --help is instant.

Every setting is a keyword argument with its flag's name. `client` is an opensearch-py client to use in
place of `url`.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from deploy.aws.settings import SageMakerSettings
from deploy.cluster.settings import ConnectionSettings
from deploy.export.settings import ExportSettings
from deploy.release.settings import (
    AliasSettings,
    CleanupSettings,
    DeploySettings,
    RollbackSettings,
    UpdateSettings,
)
from finetune.encoder.settings import EncoderSettings
from finetune.labels.settings import LabelSettings
from finetune.training.settings import RecipeSettings
from searchfit.commands import Classes, command
from searchfit.options import Options
from searchfit.run_folder import RunFolder
from searchfit.settings import (
    DoctorSettings,
    EvaluateSettings,
    IndexSettings,
    PassageModelSettings,
    QuerySettings,
    RealQuerySettings,
    ReleaseSettings,
    ReviewSettings,
    RunSettings,
    SearchSettings,
    SystemSettings,
    TrafficSettings,
)
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.settings import ComputeSettings
from sqg.generators.settings import (
    GenerateSettings,
    GeneratorTrainingSettings,
    LaterQuerySettings,
    PaymentSettings,
)

if TYPE_CHECKING:  # The stub copies these imports.
    from deploy.cluster.doctor import Checkup
    from deploy.export.exporter import Export
    from deploy.release.cleanup import Cleanup
    from deploy.release.deployment import Deployment
    from deploy.release.rollback import Rollback
    from deploy.release.status import Status
    from deploy.release.update import Update
    from searchfit.evaluation.traffic import Traffic
    from searchfit.report.data import LabelReport, Report
    from searchfit.results import Demo, Generated, Hits, Run, Trained
    from searchfit.review.server import Review
    from searchfit_core.corpus.corpus import Corpus

COMMON = (RunSettings, ComputeSettings)
GENERATING = (CorpusSettings, GenerateSettings)
TRAINING = (RecipeSettings, EncoderSettings)
DEPLOYING = (
    ConnectionSettings,
    DeploySettings,
    QuerySettings,
    ReleaseSettings,
    SageMakerSettings,
)
BUILDING: dict[str, Classes] = {
    "generate": GENERATING,
    "train": TRAINING,
    "evaluate": (EvaluateSettings,),
    "export": (ExportSettings, SystemSettings),
}

# The rest of the public API. These import torch, so each loads on first use.
LAZY = {
    "ContrastiveLearner": "finetune.tuners.contrastive_learner",
    "ContrastiveTuner": "finetune.tuners.contrastive",
    "FeedForwardTuner": "finetune.tuners.feed_forward",
    "SbertLearner": "finetune.tuners.sbert_learner",
    "SentenceEncoder": "finetune.tuners.sentence_encoder",
    "fold": "finetune.tuners.folding",
}


@command(*COMMON, **BUILDING, deploy=DEPLOYING)
def run(corpus: Any, out: str | Path, *, client: Any = None, options: Options) -> "Run":
    """Generate, train, evaluate and export; with --url, deploy too."""
    from searchfit.pipeline import run_all

    return run_all(corpus, RunFolder(out), options, client)


@command(*COMMON, **BUILDING | {"generate": (GenerateSettings,)})
def demo(out: str | Path = "searchfit-demo", *, options: Options) -> "Demo":
    """Run on Python's own language reference, then show searches before and after."""
    from searchfit.pipeline import demonstrate

    return demonstrate(RunFolder(out), options)


@command(CorpusSettings, PassageModelSettings, ConnectionSettings)
def inspect(corpus: Any, *, client: Any = None, options: Options) -> "Corpus":
    """Show what would be read: fields, counts, lengths, and what is skipped and why."""
    from searchfit.stages.sources import open_corpus

    return open_corpus(corpus, options, client)


@command(*COMMON, *GENERATING, PaymentSettings, PassageModelSettings, ConnectionSettings)
def generate(corpus: Any, out: str | Path, *, client: Any = None, options: Options) -> "Generated":
    """Write and filter queries for a corpus, into pairs.zip."""
    from searchfit.stages import generation, sources

    return generation.generate(sources.open_corpus(corpus, options, client), RunFolder(out), options)


@command(*COMMON, *TRAINING, LabelSettings, RealQuerySettings)
def train(pairs: Any, out: str | Path, *, options: Options) -> "Trained":
    """Tune an embedding model on pairs.zip, a table of queries and passages, or a labelled table."""
    from searchfit.stages import sources, training

    given = options[RealQuerySettings]
    log = sources.read_real_queries(given).log if given.qrels is None else ()
    return training.train(pairs, RunFolder(out), options, log)


@command(EvaluateSettings, ComputeSettings, ConnectionSettings, IndexSettings, QuerySettings)
def evaluate(folder: str | Path, *, client: Any = None, options: Options) -> "Report | LabelReport":
    """Compare the tuned model with its base, into report.json and report.html; with --url, on the cluster."""
    from searchfit import pipeline

    return pipeline.evaluate(RunFolder(folder), options, client)


@command(ExportSettings, SystemSettings)
def export(source: Any, out: str | Path | None = None, *, options: Options) -> "Export":
    """Pack a run's recommended model, or any sentence-transformers model, for OpenSearch, into export/."""
    from searchfit.stages import exporting

    return exporting.export(source, out, options)


@command(*DEPLOYING, SystemSettings, ComputeSettings)
def deploy(folder: str | Path, *, client: Any = None, options: Options) -> "Deployment":
    """Upload the model in chunks, deploy and verify it; with --index, make that index searchable with it."""
    from searchfit import pipeline

    return pipeline.deploy(Path(folder), options, client)


@command(ConnectionSettings, UpdateSettings, LaterQuerySettings, CorpusSettings, ComputeSettings)
def update(folder: str | Path, corpus: Any = None, *, client: Any = None, options: Options) -> "Update":
    """Make the live index follow the corpus's files, and give queries to the documents that lack them."""
    from searchfit.stages import updating

    return updating.update(Path(folder), corpus, options, client)


@command(SearchSettings, SystemSettings, ComputeSettings, ConnectionSettings, IndexSettings)
def search(folder: str | Path, text: str, *, client: Any = None, options: Options) -> "Hits":
    """Find the top hits in the run's own corpus, or with --url in the cluster."""
    from searchfit.stages import searching

    return searching.search(RunFolder(folder), text, options, client)


@command(ReviewSettings, RealQuerySettings, ComputeSettings, ConnectionSettings, IndexSettings, QuerySettings)
def review(folder: str | Path, *, client: Any = None, options: Options) -> "Review":
    """Serve a page on which to compare searches side by side, see what changed, and grade hits."""
    from searchfit import pipeline

    return pipeline.review(RunFolder(folder), options, client)


@command(GeneratorTrainingSettings, ComputeSettings)
def train_generator(pairs: Any, out: str | Path, *, options: Options) -> Path:
    """Teach a GPT-2 to write queries from one or more files of pairs, into a folder for --generator."""
    from searchfit_core.archive.loading import load_each

    loaded = load_each(pairs)
    from sqg.generators import gpt2_training

    return gpt2_training.train_generator(
        loaded, Path(out), options[GeneratorTrainingSettings], options[ComputeSettings]
    )


@command(ConnectionSettings, DoctorSettings)
def doctor(*, client: Any = None, options: Options) -> "Checkup":
    """Check that a cluster can take a model, and give the remedy for each finding."""
    from deploy.cluster.doctor import examine
    from searchfit.stages.sources import require_cluster

    return examine(require_cluster(options, client), **options.values(DoctorSettings))


@command(ConnectionSettings, AliasSettings, RollbackSettings)
def rollback(folder: str | Path | None = None, *, client: Any = None, options: Options) -> "Rollback":
    """Undo the last deployment: restore the previous alias and model, with the writes made since."""
    from searchfit.stages import deployment

    return deployment.undo(folder, options, client)


@command(ConnectionSettings, AliasSettings)
def status(folder: str | Path | None = None, *, client: Any = None, options: Options) -> "Status":
    """Show what is live, what is broken, and the command that mends it."""
    from searchfit.stages import deployment

    return deployment.report_status(folder, options, client)


@command(TrafficSettings, ConnectionSettings)
def traffic(*, client: Any = None, options: Options) -> "Traffic":
    """Compare the clicks and purchases of the old and the new search, in a trial on live traffic."""
    from searchfit.evaluation.traffic import read_traffic
    from searchfit.stages.sources import optional_cluster, rows_of

    cluster, given = optional_cluster(options, client), options[TrafficSettings]
    return read_traffic(rows_of(given.searches, cluster), rows_of(given.events, cluster))


@command(ConnectionSettings, AliasSettings, CleanupSettings)
def cleanup(folder: str | Path | None = None, *, client: Any = None, options: Options) -> "Cleanup":
    """List and remove the indexes, pipelines, models and caches that searchfit made and no longer needs."""
    from searchfit.stages import deployment

    return deployment.clean_up(folder, options, client)
