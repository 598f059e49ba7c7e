"""Defines the command line. A command imports what it needs when it runs, so that --help is quick."""

import gc
import sys
from collections.abc import Callable
from contextlib import redirect_stderr
from functools import cache
from pathlib import Path
from typing import Annotated, TextIO, cast

import typer

from harness.cli.commands import GROUPS, GroupedCommands, name_of
from harness.cli.exits import outlive_closed_pipes
from harness.common.errors import HarnessError
from harness.common.signals import interrupted_by_stop_signals

app = typer.Typer(
    name="harness",
    cls=GroupedCommands,
    help="Tells you whether a change to an agent's prompt made it better or worse.\n\n"
    "Four commands are enough to start: init, run, why and gate.",
    epilog="Exit status: 0 done or passed, 2 a usage error or an invalid file, 3 could not run; "
    "and from gate alone, 1 regressed and 4 inconclusive.",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "terminal_width": 80},
)


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        print(f"prompt-harness {version('prompt-harness')}")
        raise typer.Exit


@app.callback()
def _common(
    context: typer.Context,
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, is_eager=True, help="Print the version.")
    ] = False,
) -> None:
    from harness.common.redaction import SECRETS, RedactingStream

    SECRETS.reset()
    SECRETS.learn_surroundings(Path())
    context.with_resource(redirect_stderr(cast(TextIO, RedactingStream(sys.stderr))))


for command in (each for group in GROUPS.values() for each in group):
    app.command(name_of(command))(command)


@cache
def _parser() -> Callable[..., object]:
    """Typer would build it anew for each command that one process runs, as the tests do."""
    return typer.main.get_command(app)


def main() -> None:
    gc.set_threshold(50_000)  # imports and episodes make many objects and few cycles
    outlive_closed_pipes()
    for stream in (sys.stdout, sys.stderr):
        if reconfigure := getattr(stream, "reconfigure", None):
            is_json = stream is sys.stdout and "--json" in sys.argv  # which is UTF-8 whatever the locale
            reconfigure(errors="backslashreplace", encoding="utf-8" if is_json else None)
    try:
        with interrupted_by_stop_signals():
            _parser()(prog_name="harness")
    except (HarnessError, OSError) as error:
        from harness.report.printable import printable

        print(
            printable(
                str(error) if isinstance(error, HarnessError) else f"{error.filename or 'harness'}: {error.strerror}."
            ),
            file=sys.stderr,
        )
        sys.exit(getattr(error, "exit_status", 3))
    except (SystemExit, KeyboardInterrupt):
        raise
    except BaseException:  # Python's own status for a crash is 1, which would read as "regressed"
        import traceback

        from harness.common.redaction import redact

        print(redact(traceback.format_exc()), end="", file=sys.stderr)
        sys.exit(3)
