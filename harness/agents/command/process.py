"""Starts a process of the app, waits on it, and reads what it printed."""

import asyncio
import os
import subprocess
import tempfile
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import IO, Any, NamedTuple

from harness.agents.command.settings import Command
from harness.agents.process_tree import ProcessTree
from harness.common.errors import ConfigError
from harness.common.files import shown
from harness.common.platforms import own_process_group, unsafe_for_batch_file, with_program_found
from harness.common.redaction import redact

MOST_OUTPUT = 10_000_000  # bytes
_SHOWN_OF_ERRORS = 1_500
_POLL_SECONDS = 0.1


class Launch(NamedTuple):
    words: list[str]
    variables: dict[str, str]


class AppProcess:
    def __init__(self, child: "asyncio.subprocess.Process", output: IO[bytes], errors: IO[bytes]) -> None:
        self.pid, self.exited = child.pid, asyncio.ensure_future(child.wait())
        self._output, self._errors, self._errors_start = output, errors, 0

    @property
    def has_printed_too_much(self) -> bool:
        return any(os.fstat(file.fileno()).st_size > MOST_OUTPUT for file in (self._output, self._errors))

    def output(self) -> str:
        return _text_from(self._output, 0)

    def errors(self) -> str:
        """Returns the end of its standard error."""
        start = max(self._errors_start, os.fstat(self._errors.fileno()).st_size - MOST_OUTPUT)
        return redact(_text_from(self._errors, start))[-_SHOWN_OF_ERRORS:]

    def forget_errors(self) -> None:
        self._errors_start = os.fstat(self._errors.fileno()).st_size


def _text_from(file: IO[bytes], start: int) -> str:
    """Leaves the file at its end, where a process that still runs goes on writing."""
    file.seek(start)
    data = file.read(MOST_OUTPUT)
    file.seek(0, os.SEEK_END)
    return data.decode(errors="replace").replace("\r\n", "\n").strip()


@asynccontextmanager
async def running(command: Command, launch: Launch, *, is_watched: bool = False) -> AsyncIterator[AppProcess]:
    """Ends the process and all that it started. With `is_watched`, that happens even if the harness is killed."""
    tree = ProcessTree()
    # Files, and not pipes, which a child that outlives the command would hold open.
    with tempfile.TemporaryFile() as output, tempfile.TemporaryFile() as errors:
        try:
            child = await asyncio.create_subprocess_exec(
                *_words_to_start(command, launch),
                cwd=command.folder,
                env=launch.variables | tree.variables,
                stdin=subprocess.DEVNULL,
                stdout=output,
                stderr=errors,
                **own_process_group(),
            )
        except (OSError, ValueError) as error:
            hint = f"Install it, or give its path from {shown(command.folder)}."
            why = getattr(error, "strerror", None) or error
            raise ConfigError(
                command.settings.at("command"), f'"{launch.words[0]}" cannot be started: {why}. {hint}'
            ) from None
        process = AppProcess(child, output, errors)
        try:
            if is_watched:
                tree.kill_if_orphaned(child.pid)
            yield process
        finally:
            tree.kill(child.pid)
            await process.exited


def _words_to_start(command: Command, launch: Launch) -> list[str]:
    found = with_program_found(launch.words, command.folder, launch.variables)
    if character := unsafe_for_batch_file(found):  # a model may have written it, as the simulated user
        raise ConfigError(
            command.settings.at("command"),
            f"{Path(found[0]).name} is a batch file, so cmd.exe would act on the {character!r} in its arguments. "
            'Pass that text under "env", or start the program itself, as in [node, app.js].',
        )
    return found


async def any_done(
    futures: Iterable["asyncio.Future[Any]"],
    deadline: float,
    is_waiting: Callable[[], bool],
    gives_up: Callable[[], bool] = bool,
) -> bool:
    """Returns whether one is done within the deadline. Time in which the app waits for the model does not count."""
    spent, either = 0.0, set(futures)
    while spent <= deadline and not gives_up():
        if (await asyncio.wait(either, timeout=_POLL_SECONDS, return_when=asyncio.FIRST_COMPLETED))[0]:
            return True
        spent += 0 if is_waiting() else _POLL_SECONDS
    return False
