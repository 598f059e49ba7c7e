"""Ends a child process with all that it started."""

import os
import signal
import subprocess
import sys
import uuid
from contextlib import suppress

import psutil

from harness.common.platforms import own_process_group

_WATCHER = """\
import sys
sys.stdin.read()
from harness.agents.process_tree import ProcessTree
ProcessTree(sys.argv[1]).kill(int(sys.argv[2]))
"""


class ProcessTree:
    """Tracks a process that is started with `variables` in its environment, and in a process group of its own."""

    def __init__(self, marker: str = "") -> None:
        """`marker` is that of a tree that already runs."""
        self._marker = marker or f"HARNESS_TREE_{uuid.uuid4().hex.upper()}"
        self.variables = {self._marker: "1"}
        self._older = set() if marker else set(psutil.pids())
        self._watcher: subprocess.Popen[bytes] | None = None

    def kill_if_orphaned(self, root: int) -> None:
        """Starts a watcher, whose standard input ends when this process does, however that happens."""
        words = [sys.executable, "-P", "-c", _WATCHER, self._marker, str(root)]
        quiet = subprocess.DEVNULL
        self._watcher = subprocess.Popen(
            words, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, **own_process_group()
        )

    def kill(self, root: int) -> None:
        """Kills them all. A daemon leaves both its parent and its group, so it is found by what it inherited."""
        members: set[psutil.Process] = set()
        for pid in (set(psutil.pids()) - self._older) | {root}:  # Windows soon gives an old id to a new process
            with suppress(psutil.Error):
                process = psutil.Process(pid)
                if pid == root or self._marker in process.environ():
                    members |= {process, *process.children(recursive=True)}
        if hasattr(os, "killpg"):
            with suppress(OSError):
                os.killpg(root, signal.SIGKILL)
        # The root goes first, so that it cannot act on the death of a child.
        for process in sorted(members, key=lambda each: each.pid != root):
            with suppress(psutil.Error):
                process.kill()
        if self._watcher:
            self._watcher.kill()
            self._watcher.communicate()
