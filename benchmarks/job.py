"""A copy of the benchmark's project with its stand-in server running, and a way to measure a process."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

HERE = Path(__file__).parent.absolute()
HARNESS = [sys.executable, "-m", "harness"]


class Usage(NamedTuple):
    cpu: float
    wall: float
    mebibytes: float


def measure(command, folder):
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise SystemExit(f"This failed: {' '.join(command)}")
    return Usage(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss / 1024)


def run_command(episodes, url=None):
    live = ["--record", "--base-url", url] if url else []
    return [*HARNESS, "run", "stopping", "--repeat", str(episodes // 2), "-j", "64", "--no-report", *live]


@contextmanager
def job():
    """Gives the project's folder and the server's base URL."""
    command = [sys.executable, HERE / "standin_server.py", "--lifetime", "7200"]
    with (
        tempfile.TemporaryDirectory() as scratch,
        subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server,
    ):
        try:
            yield shutil.copytree(HERE / "project", Path(scratch, "job")), f"{server.stdout.readline().strip()}/v1"
        finally:
            server.kill()
