"""Naming the file of a run folder that is cut off, damaged or missing."""

from pathlib import Path
from typing import Any

from pydantic import BaseModel

from searchfit_core.errors import SearchfitError
from searchfit_core.files import RESTORE, check_json_files, read_json

NEEDED_KEYS = {
    "training.json": {"base", "loss", "examples", "curves"},
    "report.json": {"verdict", "judged_by", "systems"},
    "held-out.json": {"base", "symmetric", "both_poolings", "settings", "test", "reference", "seen"},
}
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


class _Stage(BaseModel):
    key: str
    recipe: int = 1
    inputs: dict[str, str]
    outputs: dict[str, str]
    result: dict[str, Any] | None
    seconds: float
    settings: dict[str, Any]


class _Record(BaseModel):
    stages: dict[str, _Stage]
    written: dict[str, list[str]]


def check_record(path: Path, newest_format: int) -> dict[str, Any]:
    """The contents of run.json."""
    try:
        record = read_json(path)
        if record["searchfit_format"] <= newest_format:
            _Record.model_validate(record, strict=True)
            return record
    except (SearchfitError, ValueError, KeyError, TypeError) as error:
        raise SearchfitError(
            f"{path} is damaged, or is not searchfit's record of a run. Move it, or use another folder."
        ) from error
    raise SearchfitError(f"{path.parent} was written by a newer searchfit. Upgrade to open it.")


def check_result(path: Path) -> None:
    """Raise if a result that has changed since it was written is no longer whole. A mere edit passes."""
    if keys := NEEDED_KEYS.get(path.name):
        found = read_json(path)
        if missing := keys - set(found if isinstance(found, dict) else ()):
            raise SearchfitError(f"{path} is damaged: it has no '{min(missing)}'. {RESTORE}")
    check_json_files(path)
    if path.name.startswith("model"):
        for file in _model_files(path):
            if not (file.is_file() and file.stat().st_size):
                raise SearchfitError(
                    f"{file} is missing or empty. Restore it, or move {path} away and train."
                )


def _model_files(model: Path) -> list[Path]:
    files = [model / "modules.json", model / "config_sentence_transformers.json"]
    try:
        for module in read_json(files[0]) if files[0].is_file() else ():
            names = MODULE_FILES.get(module["type"].rpartition(".")[2], "")
            files += [model / module["path"] / name for name in names.split()]
    except (KeyError, TypeError, AttributeError) as error:
        raise SearchfitError(f"{files[0]} is damaged. {RESTORE}") from error
    return files
