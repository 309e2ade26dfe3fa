"""The run folder: what searchfit wrote there, from what, and whether it still holds."""

import logging
import platform
import shutil
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib.metadata import version
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from searchfit.damage import check_record, check_result
from searchfit.evaluation.settings import ENGLISH_JUDGE
from searchfit_core import progress
from searchfit_core.errors import SearchfitError
from searchfit_core.files import (
    STAGING_PREFIX,
    content_hash,
    fingerprint,
    refuse_foreign,
    write_json,
    written_whole,
)
from searchfit_core.redaction import hide_path

logger = logging.getLogger(__name__)

FORMAT = 1
# Raise a stage's version when a change of code alters its results. Older results open, but are not reused.
RECIPE_VERSIONS = {"generate": 3, "train": 2, "evaluate": 4, "export": 3}
RECORD, WORKBENCH = "run.json", "workbench"
PAIRS, MODEL, TRAINING, EXPORT = "pairs.zip", "model", "training.json", "export"
REPORT, PAGE, DEPLOYMENT, HELD_OUT = "report.json", "report.html", "deployment.json", "held-out.json"
TITLES = {
    "generate": "Generating queries",
    "train": "Training",
    "evaluate": "Evaluating",
    "export": "Exporting",
}
LIBRARIES = ("searchfit", "torch", "transformers", "sentence-transformers", "tokenizers", "numpy", "pandas")
REMOVED_SETTINGS = ("budget", "teacher")

Entry = dict[str, Any]


class RunFolder:
    """run.json has an entry for each stage, and the hashes of what searchfit may replace."""

    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.cache = self.path / ".searchfit"
        self._warned = False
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

    def stages(self) -> dict[str, Entry]:
        return self._record()["stages"]

    def current(self, stage: str) -> Entry | None:
        """The stage's entry, if its results are there and the files that it read have not changed since."""
        entry = self.stages().get(stage)
        if not entry or not all((self / name).exists() for name in entry["outputs"]):
            return None
        for name, digest in entry["outputs"].items():
            if not self._unchanged({name: digest}):
                check_result(self / name)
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
        if _recipe(entry) != RECIPE_VERSIONS["train"] and not self._warned:
            self._warned = True
            logger.warning(
                "The model in %s was trained by version %d of the recipe, and this is version %d. "
                "It still works. For this version's model, run `searchfit run` or `searchfit train` again.",
                self.path,
                _recipe(entry),
                RECIPE_VERSIONS["train"],
            )
        return entry

    def last_settings(self, stage: str) -> dict[str, Any]:
        return recorded_settings(entry) if (entry := self.stages().get(stage)) else {}

    def seconds(self) -> dict[str, float]:
        """How long generation and training took, where their results are the ones here."""
        entries = {stage: self.current(stage) for stage in ("generate", "train")}
        return {
            stage: one["seconds"] for stage, one in entries.items() if one and self._unchanged(one["outputs"])
        }

    def reusable(self, stage: str, sources: Any) -> Entry | None:
        entry = self.current(stage)
        if not entry or (entry["key"], _recipe(entry)) != (fingerprint(sources), RECIPE_VERSIONS[stage]):
            return None
        return entry if self._unchanged(entry["outputs"]) else None

    def refuse_foreign(self, names: Sequence[str]) -> None:
        """Raise unless each of these is absent or is just as searchfit wrote it."""
        written = self._record()["written"]

        def ours(path: Path) -> bool:
            if content_hash(path) in written[path.name]:
                return True
            check_result(path)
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
            started = time.monotonic()
            entry = {
                "key": fingerprint(sources),
                "recipe": RECIPE_VERSIONS[stage],
                "inputs": {name: content_hash(self / name) for name in inputs},
            }
            with tempfile.TemporaryDirectory(prefix=STAGING_PREFIX, dir=self.path) as draft:
                with progress.stage(TITLES[stage]):
                    entry["result"] = make(Path(draft))
                entry["outputs"] = {name: content_hash(Path(draft, name)) for name in outputs}
                entry["seconds"] = round(time.monotonic() - started, 1)
                entry["settings"] = settings
                entry["versions"] = {"python": platform.python_version()} | {
                    name: version(name) for name in LIBRARIES
                }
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

    def _save(self, record: dict[str, Any]) -> None:
        """Write run.json, without any token that an endpoint's path may hold."""
        for settings in (entry["settings"] for entry in record["stages"].values()):
            if settings.get("endpoint"):
                settings["endpoint"] = hide_path(settings["endpoint"])
        write_json(self / RECORD, record)

    def _unchanged(self, hashes: dict[str, str]) -> bool:
        """Earlier releases counted a file manager's litter in a folder's hash, so that hash matches too."""
        return all(
            (self / name).exists()
            and any(content_hash(self / name, litter) == digest for litter in (False, True))
            for name, digest in hashes.items()
        )

    def _record(self) -> dict[str, Any]:
        path = self / RECORD
        if not path.exists():
            return {"searchfit_format": FORMAT, "stages": {}, "written": {}}
        return check_record(path, FORMAT)


def recorded_settings(entry: Entry) -> dict[str, Any]:
    """A stage's settings. Evaluations before version 4 recorded the English judge where none was named."""
    settings = dict(entry["settings"])
    for name in REMOVED_SETTINGS:
        if settings.pop(name, None):
            logger.warning("That run was made with --%s, which no longer exists and is left out.", name)
    if settings.get("judge") == ENGLISH_JUDGE and _recipe(entry) < 4:
        return settings | {"judge": None}
    return settings


def _recipe(entry: Entry) -> int:
    """The first release recorded no version."""
    return entry.get("recipe", 1)
