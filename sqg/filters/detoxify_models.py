"""Detoxify's named checkpoints and .ckpt files, as ordinary transformers folders."""

from pathlib import Path

from searchfit_core.cache import cached_folder
from searchfit_core.errors import SearchfitError, first_line, import_extra
from searchfit_core.models.checkpoints import Checkpoint, cache_root

NAMES = ("original", "unbiased", "multilingual", "original-small", "unbiased-small")


class ToxicityCheckpoint(Checkpoint):
    def __init__(self, name: str) -> None:
        super().__init__(name, "--toxicity-model")

    def source(self) -> str:
        if self.name in NAMES or self.name.endswith(".ckpt"):
            return str(cached_folder(cache_root() / f"detoxify-{self.identity}", self._unpack))
        return self.name

    def _unpack(self, folder: Path) -> None:
        detoxify = import_extra("detoxify", "detoxify")
        try:
            loaded = detoxify.Detoxify(**{"model_type" if self.name in NAMES else "checkpoint": self.name})
        except Exception as error:  # A damaged pickle may raise anything.
            raise SearchfitError(
                f"Detoxify cannot load '{self.name}': {first_line(error)}. Check --toxicity-model; "
                "unitary/toxic-bert comes from the hub instead."
            ) from error
        config = loaded.model.config
        config.problem_type = "multi_label_classification"
        # Some checkpoints have further outputs, for the identities that a text mentions.
        config.toxic_outputs = list(range(len(loaded.class_names)))
        config.id2label = config.id2label | dict(enumerate(loaded.class_names))
        loaded.model.save_pretrained(folder)
        loaded.tokenizer.save_pretrained(folder)
