"""export: a model to export/."""

import re
import shutil
import tempfile
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

from deploy.export.manifest import MANIFEST, RECOMMENDED, Manifest
from deploy.export.settings import ExportSettings
from searchfit.options import Options
from searchfit.run_folder import EXPORT, MODEL, PAIRS, RECIPE_VERSIONS, RECORD, RunFolder
from searchfit.stages.systems import current_report, models_of, recommended_system, tuned_hybrid
from searchfit_core.archive.storage import read_made_with
from searchfit_core.errors import SearchfitError
from searchfit_core.files import fingerprint, model_identity, write_json
from searchfit_core.logs import quietly
from searchfit_core.search.system import TUNED

if TYPE_CHECKING:
    from deploy.export.exporter import Export


def export(source: Any, out: str | Path | None, options: Options) -> "Export":
    """`source` is a run folder, its model/, or any model, loaded or not. An export remembers its run."""
    if hasattr(source, "encode_document"):
        with tempfile.TemporaryDirectory() as saved, quietly():
            source.save(str(Path(saved, "searchfit-model")), create_model_card=False)
            return export(Path(saved, "searchfit-model"), out, options)
    run = _run_behind(Path(source))
    if run is None and out is None:
        raise SearchfitError("This is not a run folder, so say where its export should go with --out.")
    if run:
        run.require_model()
    model = str(run / MODEL) if run else str(source)
    folder = RunFolder(out if out is not None else Path(model).parent)
    in_place = run is not None and run.path.resolve() == folder.path.resolve()
    settings = options[ExportSettings]
    if run and settings.model_name is None:
        settings = settings.model_copy(update={"model_name": _name(run)})
    from deploy.export.exporter import Export, export_model

    manifest = describe(run) if run else Manifest()
    models = {TUNED: model}
    if run and manifest.served_model != TUNED:
        models[manifest.served_model] = models_of(run)[manifest.served_model]
    how = settings.model_dump(), RECIPE_VERSIONS["export"]
    traced = {name: fingerprint(how, model_identity(one)) for name, one in models.items()}

    def make(draft: Path) -> dict[str, Any]:
        """A new verdict changes only the manifest, so a model that was traced already is copied."""
        last = (folder.current("export") or {}).get("result", {})
        made = last.get("export", {})
        for name, one in models.items():
            place = Path(EXPORT) if name == TUNED else Path(EXPORT, RECOMMENDED)
            if last.get("traces", {}).get(name) == traced[name]:
                shutil.copytree(
                    folder.path / place, draft / place, ignore=shutil.ignore_patterns(RECOMMENDED)
                )
            else:
                exported = asdict(export_model(one, draft / place, settings))
                made = exported if name == TUNED else made
            write_json(draft / place / MANIFEST, manifest.model_dump() | {"model": name})
        return {
            "export": made | {"folder": EXPORT},
            "run": str(run.path.resolve()) if run and not in_place else None,
            "model": model_identity(model),
            "traces": traced,
        }

    entry = folder.produce(
        "export",
        make,
        inputs=[MODEL] if in_place else [],
        outputs=[EXPORT],
        settings=options.values(ExportSettings),
        sources=[traced, manifest.model_dump()],
    )
    return Export(**entry["result"]["export"] | {"folder": str(folder / EXPORT)})


def renew(run: RunFolder, folder: RunFolder) -> None:
    """Bring the export in `folder` up to date with the run's model and verdict, with its last settings."""
    export(str(run.path), folder.path, Options([ExportSettings], folder.last_settings("export")))


def describe(run: RunFolder) -> Manifest:
    report, made_with = current_report(run), read_made_with(run / PAIRS)
    return Manifest(
        verdict=report.get("verdict"),
        system=recommended_system(report),
        chosen=bool(report.get("weights")),
        neural_weight=tuned_hybrid(report).neural_weight,
        layout=made_with.get("layout", Manifest().layout) | {"language": made_with.get("corpus_language")},
        floors={model: floor["cosine"] for model, floor in report.get("floors", {}).items()},
        existing=report.get("existing", {}),
        current_queries=report.get("current_queries", {}),
    )


def _run_behind(source: Path) -> RunFolder | None:
    folder = source.resolve().parent if source.resolve().name == MODEL else source
    return RunFolder(folder) if source.is_dir() and (folder / RECORD).is_file() else None


def _name(run: RunFolder) -> str:
    """The folder's name, in the characters that the server takes."""
    return "-".join(["searchfit", *re.findall(r"[A-Za-z0-9_]+", run.path.resolve().name)])[:200]
