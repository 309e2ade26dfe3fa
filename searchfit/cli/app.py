"""The `searchfit` command. Its flags come from the Python API's signatures and settings."""

import inspect
import logging
import os
import sys
import traceback
from collections.abc import Collection
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, CycloptsPanel, Group, Parameter
from pydantic.fields import FieldInfo

from searchfit.cli import display
from searchfit.commands import COMMANDS, Command, keyword
from searchfit.options import flag
from searchfit_core.errors import SearchfitError
from searchfit_core.logs import summarised
from searchfit_core.redaction import hide_arguments, redact

INTERRUPTED = 130

OUTPUT = Group("Output", sort_key=99)
OUTPUT_FLAGS = {
    "json": "Print the result as JSON.",
    "quiet": "Show no progress, only warnings.",
    "jsonl": 'Print only the passages, one {"id", "text"} a line.',
}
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
    "run": "fields preset endpoint generator synthetic_queries queries qrels url index",
    "demo": "preset base generator device config",
    "inspect": "fields id_field title_field passage_tokens url user config",
    "generate": "fields preset endpoint generator synthetic_queries generator_passages toxic_cutoff "
    "device config",
    "train": "preset base real_pairs tune_encoder epochs batch_size text_columns label_column device config",
    "evaluate": "queries qrels table judge url user index current_query device config",
    "deploy": "url user ca_file index alias current_query system neural_weight dry_run fix_settings force "
    "config",
    "update": "url user ca_file index dry_run yes endpoint synthetic_queries config",
    "rollback": "url user ca_file index dry_run yes config",
    "cleanup": "url user ca_file index dry_run keep_rollback yes config",
    "review": "port queries url user index current_query config",
    "search": "top_k system mode untuned url user index config",
}


def build(brief: bool = False) -> App:
    """`brief` leaves the rarer settings out of the help, and so out of shell completion too."""
    app = App(
        name="searchfit",
        help="Tune an embedding model to your documents, check it, and serve it in OpenSearch.",
        version=lambda: version("searchfit"),
        help_format="plaintext",
        help_flags=["--help", "-h", "--help-all"],
        suppress_keyboard_interrupt=False,
        error_formatter=lambda error: CycloptsPanel(redact(str(error))),
    )
    app.register_install_completion_command(add_to_startup=False)
    for order, (name, command) in enumerate(COMMANDS.items()):
        shown = USUAL[name].split() if brief and name in USUAL else None
        rest = shown and f"--help-all shows all {len(command.fields())} settings."
        app.command(_entry_point(name, command, shown), flag(name)[2:], sort_key=order, help_epilogue=rest)
    return app


def _entry_point(name: str, command: Command, shown: list[str] | None) -> Any:
    """Cyclopts passes only the flags that were given, so a preset or a config file can fill in the rest."""

    def entry(
        *arguments: Any, json: bool = False, quiet: bool = False, jsonl: bool = False, **settings: Any
    ) -> int:
        display.install(logging.WARNING if quiet else logging.INFO)
        summarised.disabled = name == "inspect" and not jsonl
        try:
            result = command.function(*arguments, **settings)
        finally:
            summarised.disabled = False
        status = 0 if result is None else display.show(result, as_json=json, as_lines=jsonl)
        if name == "review":
            with suppress(KeyboardInterrupt):
                sys.stdout.flush()
                result.wait()
        return status

    switch = Parameter(group=MAIN if shown else OUTPUT, negative=(), show_default=False)
    switches = [
        keyword(key, False, Annotated[bool, switch, Parameter(help=meaning)])
        for key, meaning in OUTPUT_FLAGS.items()
        if key != "jsonl" or name == "inspect"
    ]
    signature = inspect.Signature([*_parameters(command, shown), *switches])
    entry.__doc__ = command.function.__doc__
    entry.__annotations__ = {key: one.annotation for key, one in signature.parameters.items()}
    vars(entry)["__signature__"] = signature
    return entry


def main() -> None:
    hide_arguments(sys.argv[1:])
    try:
        build(brief=not {"--help", "-h"}.isdisjoint(sys.argv))(sys.argv[1:])
    except SearchfitError as error:
        display.say(f"Error: {error}", "red")
        sys.exit(1)
    except KeyboardInterrupt:
        display.say("Stopped. Run the same command again to continue from here.")
        sys.exit(INTERRUPTED)
    except BrokenPipeError:
        # The reader has gone, as with `| head`. Python would complain again when it flushes at exit.
        sys.stdout = Path(os.devnull).open("w")  # noqa: SIM115
    except Exception:  # A library's own error may quote an argument.
        display.say(traceback.format_exc())
        sys.exit(1)


def _parameters(command: Command, shown: Collection[str] | None) -> list[inspect.Parameter]:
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
