import functools
import os
import signal
import subprocess
import sys
import threading

import pytest
from distributed import Client

from tests.server import by_turn
from tests.shop import DONE, LOOK, ORDER, TEMPLATE, gives_up_if, only_on_posix

pytestmark = pytest.mark.slow

REPLY = by_turn(LOOK, ORDER, DONE)


@pytest.fixture
def cluster(tmp_path, request):
    """A scheduler and two workers, each with a key of its own, in a folder that holds no project."""

    if version := getattr(request, "param", None):  # the current folder comes first where Python looks for packages
        (tmp_path / f"prompt_harness-{version}.dist-info").mkdir()
        (tmp_path / f"prompt_harness-{version}.dist-info/METADATA").write_text(
            f"Name: prompt-harness\nVersion: {version}\n"
        )

    def start(*words, key=""):
        command = [
            sys.executable,
            "-m",
            "dask",
            *words,
            "--host",
            "127.0.0.1",
            "--no-dashboard",
            "--scheduler-file",
            "scheduler.json",
        ]
        return subprocess.Popen(
            command, cwd=tmp_path, env=os.environ | {"OPENAI_API_KEY": key}, stderr=subprocess.DEVNULL
        )

    scheduler = start("scheduler", "--port", "0", "--dashboard-address", "127.0.0.1:0")
    workers = {
        f"Bearer {key}": start("worker", "--nthreads", "1", "--no-nanny", key=key) for key in ("worker-1", "worker-2")
    }
    try:
        with Client(scheduler_file=str(tmp_path / "scheduler.json"), timeout=120) as client:
            client.wait_for_workers(2, timeout=120)
            address = client.scheduler.address
        yield address, workers
    finally:
        for process in (scheduler, *workers.values()):
            process.kill()
            process.wait()


def test_killed_worker_loses_no_episode_and_the_cap_holds_across_workers(shop, cluster):
    address, workers = cluster
    shop.two_tones(scenarios=2, repeat=10)
    shop.server.reply = REPLY
    capped = shop.record("--cluster", address, "-j", 2, "--max-calls", 25)
    assert (capped.status, len(shop.server.requests)) == (3, 25), capped.err

    once = threading.Lock()

    def reply(request):
        if len(shop.server.requests) > 60 and once.acquire(blocking=False):
            workers[shop.server.headers[-1]["authorization"]].kill()
        return REPLY(request)

    shop.server.reply = reply
    result = shop.record("--cluster", address, "-j", 2)
    assert (result.status, once.locked()) == (0, True), result.err
    assert {headers["authorization"] for headers in shop.server.headers} == workers.keys()
    rows = shop.rows()
    assert len(rows) == 40
    assert shop.replay().status == 0
    assert shop.rows() == rows
    assert shop.record("--fresh").status == 0
    assert [row | {"latency": ""} for row in shop.rows()] == [row | {"latency": ""} for row in rows]


def test_local_workers_replay_as_one_process_does(shop):
    row = shop.play(ORDER, DONE)
    process = shop.spawn("run", "shop", "--workers", 1, "--no-report")
    assert (process.communicate()[1], process.returncode, shop.rows()) == ("", 0, [row])


def test_gate_on_workers_plays_the_baseline_with_the_prompt_of_the_ref(shop):
    shop.experiment(repeat=10)
    shop.server.reply = gives_up_if("hurry")
    shop.record()
    shop.commit()
    shop.replace(TEMPLATE, "a shop.", "a shop in a hurry.")
    process = shop.spawn("gate", "shop", "--against", "main", *shop.live, "--workers", 1, "--no-report")
    assert ("went from 100% to 0%" in process.communicate()[0], process.returncode) == (True, 1)


@only_on_posix("signal for a process group")
def test_ctrl_c_at_a_terminal_prints_no_traceback_from_the_workers(shop):
    def interrupt(request):
        if len(shop.server.requests) == 5:
            os.killpg(process.pid, signal.SIGINT)
        return LOOK

    shop.server.reply = interrupt
    listen = functools.partial(signal.signal, signal.SIGINT, signal.SIG_DFL)
    process = shop.spawn(
        "run", "shop", *shop.live, "--repeat", 99, "--workers", 1, start_new_session=True, preexec_fn=listen
    )
    _, err = process.communicate(timeout=200)
    assert "Traceback" not in err
    assert "Stopped." in err


@pytest.mark.parametrize("cluster", ["0.0.1"], indirect=True)
def test_cluster_with_another_version_of_the_package_is_refused_before_any_call(shop, cluster):
    result = shop.record("--cluster", cluster[0])
    assert (result.status, "has version 0.0.1" in result.err, shop.server.requests) == (3, True, []), result.err
