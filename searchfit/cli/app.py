"""The `searchfit` command. Its flags come from the Python API's signatures and settings."""

import inspect
import logging
import os
import sys
import traceback
from importlib.metadata import version
from pathlib import Path
from typing import Annotated, Any

from cyclopts import App, CycloptsPanel, Group, Parameter

from searchfit.cli import display
from searchfit.cli.flags import MAIN, USUAL, parameters
from searchfit.cli.output import show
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
        return 0 if result is None else show(result, as_json=json, as_lines=jsonl)

    switch = Parameter(group=MAIN if shown else OUTPUT, negative=(), show_default=False)
    switches = [
        keyword(key, False, Annotated[bool, switch, Parameter(help=meaning)])
        for key, meaning in OUTPUT_FLAGS.items()
        if key != "jsonl" or name == "inspect"
    ]
    signature = inspect.Signature([*parameters(command, shown), *switches])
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
