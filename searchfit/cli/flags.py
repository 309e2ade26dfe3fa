"""A command's arguments and settings, described for Cyclopts."""

import inspect
from collections.abc import Collection
from typing import Annotated, Any

from cyclopts import Group, Parameter
from pydantic.fields import FieldInfo

from searchfit.commands import Command, keyword

MAIN = Group("Options", sort_key=-1)
ARGUMENTS = {
    "corpus": "A file or folder of documents, an hf:// or s3:// path, or an OpenSearch index's address.",
    "pairs": "A pairs.zip or its run folder, or a table.",
    "folder": "A run folder.",
    "source": "A run folder, or a sentence-transformers model's hub name or folder.",
    "text": "What to search for.",
    "out": "The folder to write.",
}

# What --help shows of a command that has more settings than fit on a screen.
USUAL = {
    "run": "fields preset base generator queries qrels url user index device config",
    "demo": "preset base generator device config",
    "inspect": "fields id_field title_field passage_tokens url user config",
    "generate": "fields preset generator endpoint queries_per_passage toxic_cutoff device config",
    "train": "preset base real_pairs tune_encoder epochs batch_size text_columns label_column device config",
    "evaluate": "queries qrels table judge url user index current_query device config",
    "deploy": "url user ca_file index alias current_query system neural_weight dry_run fix_settings force "
    "config",
    "search": "top_k system mode untuned url user index config",
}


def parameters(command: Command, shown: Collection[str] | None) -> list[inspect.Parameter]:
    """Every setting is accepted. The help has them all, by topic, or else only those `shown`."""
    arguments = [
        one.replace(
            kind=one.KEYWORD_ONLY if name == "out" else one.POSITIONAL_ONLY,
            annotation=Annotated[_hint(command, one), Parameter(help=ARGUMENTS[name], group=MAIN)],
        )
        for name, one in inspect.signature(command.function).parameters.items()
        if name in ARGUMENTS
    ]
    titles = dict.fromkeys(kind.title() for kind in command.classes)
    groups = {title: Group(title, sort_key=order) for order, title in enumerate(titles)}
    return arguments + [
        _flag(name, field, MAIN if shown else groups[kind.title()], not shown or name in shown)
        for name, (kind, field) in command.fields().items()
    ]


def _hint(command: Command, argument: inspect.Parameter) -> Any:
    if (command.function.__name__, argument.name) == ("train_generator", "pairs"):
        return list[str]
    return str | None if argument.default is None else str


def _flag(name: str, field: FieldInfo, group: Group, show: bool) -> inspect.Parameter:
    hint = str | None if field.annotation is Any else field.annotation
    described = Parameter(
        help=field.description,
        group=group,
        show=show,
        show_default=field.default is not None and field.default is not False and field.default != (),
        consume_multiple=isinstance(field.default, tuple),
        negative_iterable="no-" if field.default else (),
    )
    return keyword(name, field.default, Annotated[hint, described])
