"""update: a live index follows its files, and documents that came after the run get generated queries."""

from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from deploy.cluster.calls import ML, escaped, get_if_there
from deploy.export.release import MODEL_ZIP, open_release
from deploy.index.state import IndexState
from deploy.release import update as live
from deploy.release.following import Files
from deploy.release.record import named_alias, open_record
from deploy.release.settings import UpdateSettings
from deploy.upload.package import Package, open_package
from searchfit.options import Options
from searchfit.run_folder import DEPLOYMENT, RunFolder
from searchfit.stages.deployment import confirm, corpus_of, expander_of, loaders_of, locate, trained_in
from searchfit.stages.sources import require_cluster
from searchfit_core.corpus.corpus import read_corpus
from searchfit_core.corpus.documents import documents
from searchfit_core.corpus.kept_fields import DROPPED
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.settings import ComputeSettings


def update(path: Path, corpus: Any, options: Options, client: Any) -> live.Update:
    folder, export = locate(path)
    settings, cluster = options[UpdateSettings], require_cluster(options, client)
    if not (folder.stages() or (export / MODEL_ZIP).is_file()):
        raise SearchfitError(f"{path} is not a run folder or an export. Give the one that was deployed.")
    recorded = open_record(cluster, folder / DEPLOYMENT).alias_for(None)
    if not (alias := named_alias(cluster, settings.index) if settings.index else recorded):
        raise SearchfitError(f"No index was deployed from {path} to this cluster. Give its alias as --index.")
    if not settings.dry_run:
        live.lift_pauses(cluster, alias)
    run = trained_in(folder)
    exported = run if folder.current("export") else None
    sources = partial(_sources, cluster, export, exported, options)
    files = None if corpus is None else partial(_files, corpus, run, options)
    ask = partial(confirm, yes=settings.yes)
    with folder.locked() if not settings.dry_run else nullcontext():
        return live.update(cluster, alias, sources, files, ask, dry_run=settings.dry_run)


def _files(source: Any, run: RunFolder | None, options: Options, state: IndexState) -> Files:
    """The corpus, read as the run read its own, except where a flag says otherwise."""
    values = run.last_settings("generate") if run else {}
    earlier = (*state.plan.dropped_fields, *values.get("drop_fields", ()))
    values = values | {"drop_fields": ()} | options[CorpusSettings].model_dump(exclude_unset=True)
    known = dict(state.plan.kept_fields) | dict.fromkeys(earlier, DROPPED)
    corpus = read_corpus(source, Options([CorpusSettings], values)[CorpusSettings], known)
    return Files(partial(documents, corpus.passages), tuple(corpus.summary.kept_fields.items()))


def _sources(
    cluster: Any, export: Path, run: RunFolder | None, options: Options, state: IndexState
) -> live.Sources:
    """Without the live model, the cluster embeds. Generated queries cannot do without it."""
    package, device = _live_package(cluster, export, state), options[ComputeSettings].device
    corpus = corpus_of(run) if run else None
    if state.plan.system.expanded and not (package and run):
        raise SearchfitError(
            f"The live index has generated queries, which need the run folder that it was deployed from, and "
            f"{export.parent} is not that one as it was. Give that folder, or deploy this one first."
        )
    if not package:
        return live.Sources(None, corpus=corpus)
    model = open_release(export).model
    loaders = loaders_of(run, model, device)
    if not (run and state.plan.system.expanded):
        return live.Sources(package, loaders, corpus=corpus)
    return live.Sources(
        package, loaders, expander_of(run, model, device), partial(_order, run, options), corpus
    )


def _live_package(cluster: Any, export: Path, state: IndexState) -> Package | None:
    if not (export / MODEL_ZIP).is_file():
        return None
    package = open_package(export, None)
    model = get_if_there(cluster, f"{ML}/models/{escaped(state.model_id)}") or {}
    same = model.get("model_content_hash_value") in (None, package.config["model_content_hash_value"])
    return package if same else None


def _order(run: RunFolder, options: Options, wanted: list[live.Passage]) -> live.Order:
    from searchfit.stages.generation import later_queries

    passages = pd.DataFrame(wanted).astype({"doc_id": str, "title": str, "text": str})
    mark = "#"
    while any(mark in one.doc_id for one in wanted):
        mark *= 2
    passages["id"] = [f"{one.doc_id}{mark}{one.number}" if one.number else one.doc_id for one in wanted]
    passages = passages.drop_duplicates("id")[["id", "doc_id", "title", "text"]].reset_index(drop=True)
    later = later_queries(run, passages, options)

    def get() -> dict[str, list[str]]:
        found = later.get()
        texts = found["passage_id"].map(passages.set_index("id")["text"])
        return {str(text): list(queries) for text, queries in found["query"].groupby(texts).unique().items()}

    return live.Order(str(later.cost) if later.cost else "", get)
