"""Reading an index as a corpus, with what its mapping says about where the text is."""

import logging
from fnmatch import fnmatchcase
from typing import Any

from deploy.cluster.calls import escaped, get_if_there
from deploy.cluster.connection import Client
from deploy.index.fields import TEXT_TYPES, holders
from deploy.index.scanning import mapped_fields, read_index
from searchfit_core.corpus.corpus import Corpus, Fit, read_corpus
from searchfit_core.corpus.fields import is_title_or_body
from searchfit_core.corpus.settings import CorpusSettings
from searchfit_core.errors import SearchfitError
from searchfit_core.readers.names import listed

logger = logging.getLogger(__name__)


def read_index_corpus(client: Client, index: str, settings: CorpusSettings, fit: Fit | None = None) -> Corpus:
    """An alias field, a multi-field or a target of `copy_to` stands for the fields that have its text."""
    answer = get_if_there(client, f"/{escaped(index)}/_mapping") or {}
    mappings = [entry["mappings"] for entry in answer.values()]
    fields = {name: field for mapping in mappings for name, field in mapped_fields(mapping)}
    targets = {target for field in fields.values() for target in field.get("copy_to", ())}

    def held(name: str) -> list[str]:
        return [one for one in holders(fields, name) if one not in targets]

    given = [part for name in settings.fields for part in ([name] if name in fields else name.split(","))]
    wanted = tuple(dict.fromkeys(one for name in given for one in held(name) or [name]))
    for mapping in mappings:
        _check_source(index, mapping, wanted, targets)
    title = settings.title_field and next(iter(held(settings.title_field)), settings.title_field)
    # A copy takes the other fields from the index itself.
    settings = settings.model_copy(update={"fields": wanted, "title_field": title, "drop_fields": ("*",)})
    blanks = {name: None for name in wanted if name not in given}  # No document need have these yet.
    return read_corpus((blanks | document for document in read_index(client, index)), settings, fit=fit)


def _check_source(index: str, mapping: dict[str, Any], wanted: tuple[str, ...], targets: set[str]) -> None:
    text = [
        name
        for name, field in mapped_fields(mapping)
        if name not in targets
        and any(form.get("type") in TEXT_TYPES for form in (field, *field.get("fields", {}).values()))
    ]
    lost = [name for name in wanted or text if not _is_stored(mapping.get("_source", {}), name)]
    if lost and (wanted or lost == text or any(map(is_title_or_body, lost))):
        raise SearchfitError(
            f"The _source of '{index}' lacks the text fields {listed(lost)}, so they cannot be read. Export "
            "the documents from the application to a file, or index them again with a whole _source."
        )
    if lost:
        logger.warning(
            "The _source of %s lacks the text fields %s, so they are not read.", index, listed(lost)
        )


def _is_stored(source: dict[str, Any], name: str) -> bool:
    def is_among(patterns: list[str]) -> bool:
        return any(fnmatchcase(name, one) or fnmatchcase(name, f"{one}.*") for one in patterns)

    return is_among(source.get("includes") or ["*"]) and not is_among(source.get("excludes", []))
