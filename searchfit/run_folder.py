"""The run folder: what searchfit wrote there, from what, and whether it still holds."""

import logging
import platform
import shutil
import tempfile
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

from filelock import FileLock, Timeout
from pydantic import TypeAdapter
from typing_extensions import TypedDict

from deploy.export.release import Release, model_for
from searchfit.report.data import LabelReport, Report
from searchfit.results import Trained
from searchfit_core import progress
from searchfit_core.errors import SearchfitError
from searchfit_core.files import (
    RESTORE,
    STAGING_PREFIX,
    check_json_files,
    content_hash,
    fingerprint,
    read_json,
    refuse_foreign,
    write_json,
    written_whole,
)
from searchfit_core.migrations import has_hash, other_models, read_stored, upgrade_report, upgrade_stage
from searchfit_core.redaction import hide_path
from searchfit_core.search.system import BASE, DEFAULT_SYSTEM, TUNED

if TYPE_CHECKING:
    from searchfit_core.models.cached_encoder import Encoder
    from searchfit_core.search.expansion import Expansion

logger = logging.getLogger(__name__)

R = TypeVar("R", Report, LabelReport)

FORMAT = 1
# Raise a stage's version when a change of code alters its results. Older results open, but are not reused.
RECIPE_VERSIONS = {"generate": 5, "train": 5, "evaluate": 9, "export": 3}
RECORD, WORKBENCH, LAST_QUERIES = "run.json", "workbench", "real-queries.json"
DECIDED, GRADES = "judged-queries.json", "review/grades.json"
PAIRS, MODEL, TRAINING, EXPORT = "pairs.zip", "model", "training.json", "export"
REPORT, PAGE, DEPLOYMENT, HELD_OUT = "report.json", "report.html", "deployment.json", "held-out.json"
TITLES = {
    "generate": "Generating queries",
    "train": "Training",
    "evaluate": "Evaluating",
    "export": "Exporting",
}
LIBRARIES = ("searchfit", "torch", "transformers", "sentence-transformers", "tokenizers", "numpy", "pandas")

# Without some of these a model would still load, and give other vectors.
MODULE_FILES = {
    "Transformer": "config.json model.safetensors sentence_bert_config.json tokenizer.json "
    "tokenizer_config.json",
    "StaticEmbedding": "model.safetensors tokenizer.json",
    "WordEmbeddings": "model.safetensors whitespacetokenizer_config.json wordembedding_config.json",
    "Pooling": "config.json",
    "Normalize": "config.json",
    "Dense": "config.json model.safetensors",
}


class Entry(TypedDict):
    """What run.json holds of a stage. `inputs` and `outputs` have the hash of each file or folder."""

    key: str
    recipe: int
    inputs: dict[str, str]
    result: Any
    outputs: dict[str, str]
    seconds: float
    settings: dict[str, Any]
    versions: dict[str, str]


class Record(TypedDict):
    searchfit_format: int
    stages: dict[str, Entry]
    written: dict[str, list[str]]
    """The hashes of what searchfit may replace."""


_RECORD = TypeAdapter(Record)


class RunFolder:
    """Typed access to a run's results. run.json says what each stage made, and from what."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.cache = self.path / ".searchfit"
        self._warned = False
        self._encoders: dict[tuple[str, str], Encoder] = {}
        if self.path.is_file():
            raise SearchfitError(f"{self.path} is a file, and a run needs a folder. Name another.")

    def __truediv__(self, name: str) -> Path:
        return self.path / name

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Hold the folder against other runs. The system frees it if this process dies."""
        self._record()
        self.cache.mkdir(parents=True, exist_ok=True)
        lock = FileLock(self.cache.resolve() / "lock", timeout=0, is_singleton=True)
        try:
            lock.acquire()
        except Timeout:
            raise SearchfitError(
                f"Another run is writing {self.path}. Wait for it, or use another --out."
            ) from None
        try:
            if lock.lock_counter == 1:
                for left in [*self.path.glob(f"{STAGING_PREFIX}*"), *self.cache.rglob(f"{STAGING_PREFIX}*")]:
                    shutil.rmtree(left, ignore_errors=True)
            yield
        finally:
            lock.release()

    def copy_to(self, parent: Path) -> "RunFolder":
        """A copy of the results and of what evaluation has cached. It keeps the name, which exports take."""
        copy = RunFolder(parent / self.path.resolve().name)
        copy.cache.mkdir(parents=True)
        cached = (f"{self.cache.name}/{name}" for name in ("vectors", "relevance", "search", LAST_QUERIES))
        for name in (RECORD, GRADES, *self._record()["written"], *cached):
            if (self / name).exists():
                (copy / name).parent.mkdir(exist_ok=True)
                (shutil.copytree if (self / name).is_dir() else shutil.copyfile)(self / name, copy / name)
        return copy

    def stages(self) -> dict[str, Entry]:
        return self._record()["stages"]

    def current(self, stage: str) -> Entry | None:
        """The stage's entry, if its results are there and the files that it read have not changed since."""
        entry = self.stages().get(stage)
        if not entry or not all((self / name).exists() for name in entry["outputs"]):
            return None
        for name, digest in entry["outputs"].items():
            if not self._unchanged({name: digest}):
                _check_whole(self / name)
        return entry if self._unchanged(entry["inputs"]) else None

    def require_model(self) -> Entry:
        """The entry of the training, which must have been on the pairs that are here now."""
        if "train" not in self.stages():
            raise SearchfitError(
                f"{self.path} has no trained model. Make one with `searchfit run` or `searchfit train`."
            )
        entry = self.current("train")
        if not entry or not self._unchanged({PAIRS: (entry["inputs"] | entry["outputs"])[PAIRS]}):
            raise SearchfitError(
                f"The model in {self.path} is missing, or was trained on other pairs than those there now. "
                f"Run `searchfit train {self / PAIRS} --out {self.path}`."
            )
        if entry["recipe"] != RECIPE_VERSIONS["train"] and not self._warned:
            self._warned = True
            logger.warning(
                "The model in %s was trained by version %d of the recipe, and this is version %d. "
                "It still works. For this version's model, run `searchfit run` or `searchfit train` again.",
                self.path,
                entry["recipe"],
                RECIPE_VERSIONS["train"],
            )
        return entry

    def trained(self) -> Trained:
        return read_stored(self / TRAINING, Trained, lambda stored: stored | {"path": str(self / MODEL)})

    def is_labelled(self) -> bool:
        """Whether the model was trained on a labelled table, and not for search."""
        return HELD_OUT in self.require_model()["outputs"]

    def models(self) -> dict[str, str]:
        """Each model's hub name or folder, by its name in a search system."""
        folders = {TUNED: MODEL} | other_models(self.stages()["train"]["outputs"])
        return {BASE: self.trained().base} | {
            name: str((self / one).resolve()) for name, one in folders.items()
        }

    def encoder(self, model: str, device: str) -> "Encoder":
        """One of those models, which is loaded once for all the stages of a command."""
        from searchfit_core.models.cached_encoder import Encoder

        if (model, device) not in self._encoders:
            self._encoders[model, device] = Encoder(self.models()[model], self.cache, device)
        return self._encoders[model, device]

    def expansion(self) -> "Expansion | None":
        """What an expanded system of this run indexes. None if the run has no queries that are worth it."""
        from finetune.training.expansion import load_expansion
        from finetune.training.record import Training
        from searchfit_core.archive.loading import load_pairs

        if self.is_labelled():
            return None
        return load_expansion(load_pairs(self / PAIRS), read_stored(self / TRAINING, Training))

    def keep_base(self, encoder: "Encoder") -> None:
        """Take over the base that training has loaded."""
        self._encoders[BASE, encoder.device] = encoder

    def report(self) -> Report | LabelReport | None:
        """None unless there is one about the model that is here now."""
        if not self.current("evaluate"):
            return None
        return self.read_report(LabelReport) if self.is_labelled() else self.read_report(Report)

    def read_report(self, kind: type[R]) -> R:
        unstored: dict[str, Any] = {"cost": self.evaluated().get("cost")} if kind is Report else {}
        return replace(read_stored(self / REPORT, kind, upgrade_report), path=str(self / PAGE), **unstored)

    def evaluated(self) -> dict[str, Any]:
        """What the last evaluation recorded beside its report."""
        return (entry["result"] if (entry := self.stages().get("evaluate")) else None) or {}

    def release(self, export: Path, system: str | None = None) -> Release:
        """What an export of this run holds, for the recommended system or the one of this name."""
        from searchfit_core.archive.storage import read_made_with

        made_with, report = read_made_with(self / PAIRS), self.report()
        layout = made_with.get("layout", Release().layout) | {"language": made_with.get("corpus_language")}
        if system and not report:
            raise SearchfitError(f"--system names one of a report's. Run `searchfit evaluate {self.path}`.")
        chosen = report.system(system) if report else DEFAULT_SYSTEM
        return Release(export, model_for(chosen), chosen, layout, report)

    def last_settings(self, stage: str) -> dict[str, Any]:
        return entry["settings"] if (entry := self.stages().get(stage)) else {}

    def seconds(self) -> dict[str, float]:
        """How long generation and training took, where their results are the ones here."""
        entries = {stage: self.current(stage) for stage in ("generate", "train")}
        return {
            stage: one["seconds"] for stage, one in entries.items() if one and self._unchanged(one["outputs"])
        }

    def reusable(self, stage: str, sources: Any) -> Entry | None:
        entry = self.current(stage)
        if not entry or (entry["key"], entry["recipe"]) != (fingerprint(sources), RECIPE_VERSIONS[stage]):
            return None
        return entry if self._unchanged(entry["outputs"]) else None

    def refuse_foreign(self, names: Iterable[str]) -> None:
        """Raise unless each of these is absent or is just as searchfit wrote it."""
        written = self._record()["written"]

        def ours(path: Path) -> bool:
            if content_hash(path) in written[path.name]:
                return True
            _check_whole(path)
            return False

        for name in names:
            if name in written:
                refuse_foreign(self / name, ours, "was changed after searchfit wrote it")
            else:
                refuse_foreign(self / name, lambda _: False, "was not written by searchfit")

    def produce(
        self,
        stage: str,
        make: Callable[[Path], Any],
        *,
        outputs: Sequence[str],
        inputs: Sequence[str] = (),
        settings: dict[str, Any],
        sources: Any,
    ) -> Entry:
        """Reuse a stage's result, or have `make` write `outputs` in a draft folder and move them in.

        `sources` is all else that the result depends on, besides `inputs`. What `make` returns is recorded.
        """
        with self.locked():
            if entry := self.reusable(stage, sources):
                logger.info("Reusing %s: its inputs and settings are unchanged.", " and ".join(outputs))
                return entry
            self.refuse_foreign(outputs)
            started, read = time.monotonic(), {name: content_hash(self / name) for name in inputs}
            with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=self.path) as draft:
                with progress.stage(TITLES[stage]):
                    result = make(Path(draft))
                entry = Entry(
                    key=fingerprint(sources),
                    recipe=RECIPE_VERSIONS[stage],
                    inputs=read,
                    result=result,
                    outputs={name: content_hash(Path(draft, name)) for name in outputs},
                    seconds=round(time.monotonic() - started, 1),
                    settings=settings,
                    versions={"python": platform.python_version()}
                    | {name: version(name) for name in LIBRARIES},
                )
                self._install(stage, entry, Path(draft))
            return self.stages()[stage]

    def _install(self, stage: str, entry: Entry, draft: Path) -> None:
        """Files are claimed first and the entry comes last, so a kill between leaves no false record."""
        self.refuse_foreign(entry["outputs"])
        record = self._record()
        record["stages"].pop(stage, None)
        for name, digest in entry["outputs"].items():
            record["written"][name] = [
                digest,
                *([content_hash(self / name)] if (self / name).exists() else []),
            ]
        self._save(record)
        for name in entry["outputs"]:
            with written_whole(self / name) as place:
                (draft / name).rename(place)
        record["stages"][stage] = entry
        self._save(record)

    def _save(self, record: Record) -> None:
        """Write run.json, without any token that an endpoint's path may hold."""
        for settings in (entry["settings"] for entry in record["stages"].values()):
            if settings.get("endpoint"):
                settings["endpoint"] = hide_path(settings["endpoint"])
        write_json(self / RECORD, record)

    def _unchanged(self, hashes: dict[str, str]) -> bool:
        return all((self / name).exists() and has_hash(self / name, one) for name, one in hashes.items())

    def _record(self) -> Record:
        path = self / RECORD
        return read_record(path) if path.exists() else Record(searchfit_format=FORMAT, stages={}, written={})


def read_record(path: Path) -> Record:
    try:
        record = read_json(path)
        if record["searchfit_format"] <= FORMAT:
            stages = {name: upgrade_stage(entry) for name, entry in record["stages"].items()}
            return _RECORD.validate_python(record | {"stages": stages}, strict=True)
    except (SearchfitError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise SearchfitError(
            f"{path} is damaged, or is not searchfit's record of a run. Move it, or use another folder."
        ) from error
    raise SearchfitError(f"{path.parent} was written by a newer searchfit. Upgrade to open it.")


def _check_whole(path: Path) -> None:
    """Raise if a result that has changed since it was written is cut off or lacks a file. An edit passes."""
    if path.suffix == ".json":
        read_json(path)
    check_json_files(path)
    if not path.name.startswith(MODEL):
        return
    files = [path / "modules.json", path / "config_sentence_transformers.json"]
    try:
        for module in read_json(files[0]) if files[0].is_file() else ():
            names = MODULE_FILES.get(module["type"].rpartition(".")[2], "")
            files += [path / module["path"] / name for name in names.split()]
    except (KeyError, TypeError, AttributeError) as error:
        raise SearchfitError(f"{files[0]} is damaged. {RESTORE}") from error
    for file in files:
        if not (file.is_file() and file.stat().st_size):
            raise SearchfitError(f"{file} is missing or empty. Restore it, or move {path} away and train.")
