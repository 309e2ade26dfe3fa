"""export: a model to export/."""

import logging
import re
import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deploy.export.release import MANIFEST, Release
from deploy.export.settings import ExportSettings
from searchfit.options import Options
from searchfit.run_folder import EXPORT, MODEL, RECIPE_VERSIONS, RECORD, RunFolder
from searchfit.settings import SystemSettings
from searchfit_core.corpus.tokenizer import MOST_TOKENS
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint, model_identity, write_json
from searchfit_core.logs import quietly
from searchfit_core.search.system import TUNED

if TYPE_CHECKING:
    from deploy.export.exporter import Export

logger = logging.getLogger(__name__)


def export(source: Any, out: str | Path | None, options: Options) -> "Export":
    """`source` is a run folder, its model/, or any model, loaded or not. An export remembers its run."""
    if hasattr(source, "encode_document"):
        with tempfile.TemporaryDirectory() as saved, quietly():
            source.save(str(Path(saved, "searchfit-model")), create_model_card=False)
            return export(Path(saved, "searchfit-model"), out, options)
    run = _run_behind(Path(source))
    if run is None and out is None:
        raise SearchfitError("This is not a run folder, so say where its export should go with --out.")
    if run is None and options[SystemSettings].system:
        raise SearchfitError("--system names one of a run's systems, and this is not a run folder.")
    if run is None:
        layout = Release().layout | {"model_tokens": MOST_TOKENS}  # Its own tokenizer cuts passages.
        return _produce(RunFolder(str(out)), Release(layout=layout), str(source), options, None)
    return export_run(run, run if out is None else RunFolder(out), options)


def export_run(run: RunFolder, folder: RunFolder, options: Options, system: str | None = None) -> "Export":
    """Export the model of one system into `folder`. Unlike the setting, `system` is not remembered."""
    run.require_model()
    release = run.release(folder / EXPORT, system or options[SystemSettings].system)
    if release.model != TUNED:
        logger.info("The export is for %s, so it holds the %s model.", release.system.name, release.model)
    return _produce(folder, release, run.models()[release.model], options, run)


def _produce(
    folder: RunFolder, release: Release, model: str, options: Options, run: RunFolder | None
) -> "Export":
    from deploy.export.exporter import Export, export_model

    in_place = run is not None and run.path.resolve() == folder.path.resolve()
    settings = options[ExportSettings]
    if run and settings.model_name is None:
        settings = settings.model_copy(update={"model_name": _name(run)})
    trace = fingerprint(settings.model_dump(), RECIPE_VERSIONS["export"], model_identity(model))

    def make(draft: Path) -> dict[str, Any]:
        """A new report changes only searchfit.json, so a model that was traced already is copied."""
        last = folder.current("export")
        if last and last["result"].get("trace") == trace:
            exported = last["result"]["export"]
            shutil.copytree(folder / EXPORT, draft / EXPORT)
        else:
            exported = asdict(export_model(model, draft / EXPORT, settings))
        write_json(draft / EXPORT / MANIFEST, release.stored())
        return {
            "export": exported | {"folder": EXPORT},
            "run": str(run.path.resolve()) if run and not in_place else None,
            "model": model_identity(str(run / MODEL) if run else model),
            "trace": trace,
        }

    entry = folder.produce(
        "export",
        make,
        inputs=[MODEL] if in_place else [],
        outputs=[EXPORT],
        settings=options.values(ExportSettings, SystemSettings),
        sources=[trace, release.stored(), options[SystemSettings].system],
    )
    return Export(**entry["result"]["export"] | {"folder": str(folder / EXPORT)})


def _run_behind(source: Path) -> RunFolder | None:
    folder = source.resolve().parent if source.resolve().name == MODEL else source
    return RunFolder(folder) if source.is_dir() and (folder / RECORD).is_file() else None


def _name(run: RunFolder) -> str:
    """The folder's name, in the characters that the server takes."""
    return "-".join(["searchfit", *re.findall(r"[A-Za-z0-9_]+", run.path.resolve().name)])[:200]
