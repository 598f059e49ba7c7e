"""CPU time against a bare SDK loop, start-up time, memory, and how they grow. See docs/performance.md.

python benchmarks/speed.py [--episodes 2000] [--no-growth]
"""

import argparse
import compileall
import sys

from job import HARNESS, HERE, job, measure, run_command


def live_and_replay(episodes):
    with job() as (folder, url):
        return measure(run_command(episodes, url), folder), measure(run_command(episodes), folder)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--no-growth", action="store_true", help="skip the run at ten times the episodes")
    options = parser.parse_args()
    compileall.compile_dir(HERE.parent / "harness", quiet=1)  # as pip does for an installed package, such as openai
    with job() as (folder, url):
        bare = measure([sys.executable, str(HERE / "bare_loop.py"), url, str(options.episodes), "64"], folder)
    print(f"bare loop: {bare.cpu:.1f} s of CPU, {bare.mebibytes:.0f} MiB")
    small = dict(zip(("live", "replay"), live_and_replay(options.episodes), strict=True))
    for name, usage in small.items():
        print(
            f"{name}: {usage.cpu:.1f} s of CPU, {usage.cpu / bare.cpu:.2f} × bare loop, {usage.mebibytes:.0f} MiB",
            flush=True,
        )
    ours, theirs = (
        min(measure(command, HERE).wall for _ in range(5))
        for command in ([*HARNESS, "--help"], [sys.executable, "-c", "import openai"])
    )
    print(f"--help: {ours:.2f} s, {ours / theirs:.2f} × import openai", flush=True)
    for name, usage in zip(small, () if options.no_growth else live_and_replay(options.episodes * 10), strict=False):
        print(
            f"{name} at ten times the episodes: {usage.cpu / small[name].cpu:.1f} × the CPU, "
            f"{usage.mebibytes / small[name].mebibytes:.2f} × the memory"
        )


if __name__ == "__main__":
    main()
