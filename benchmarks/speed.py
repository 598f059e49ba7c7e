"""CPU time against a bare SDK loop, start-up time, memory, and how they grow. See docs/performance.md.

python benchmarks/speed.py [--episodes 2000] [--rounds 5] [--no-growth]
"""

import argparse
import compileall
import sys
from statistics import median

from job import HARNESS, HERE, Usage, job, measure, run_command


def live_and_replay(episodes):
    with job() as (folder, url):
        return {"live": measure(run_command(episodes, url), folder), "replay": measure(run_command(episodes), folder)}


def one_round(episodes):
    with job() as (folder, url):
        bare = measure([sys.executable, str(HERE / "bare_loop.py"), url, str(episodes), "64"], folder)
    return {"bare loop": bare, **live_and_replay(episodes)}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--episodes", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5, help="the median of these is given, with the range")
    parser.add_argument("--no-growth", action="store_true", help="skip the run at ten times the episodes")
    options = parser.parse_args()
    compileall.compile_dir(HERE.parent / "harness", quiet=1)  # as pip does for an installed package, such as openai
    rounds = [one_round(options.episodes) for _ in range(options.rounds)]
    typical = {name: Usage(*map(median, zip(*(each[name] for each in rounds), strict=True))) for name in rounds[0]}
    for name, usage in typical.items():
        ratios = [each[name].cpu / each["bare loop"].cpu for each in rounds]
        share = f", {median(ratios):.3f} × bare loop ({min(ratios):.3f} to {max(ratios):.3f})"
        print(
            f"{name}: {usage.cpu:.1f} s of CPU, {usage.mebibytes:.0f} MiB{'' if name == 'bare loop' else share}",
            flush=True,
        )
    ours, theirs = (
        min(measure(command, HERE).wall for _ in range(5))
        for command in ([*HARNESS, "--help"], [sys.executable, "-c", "import openai"])
    )
    print(f"--help: {ours:.2f} s, {ours / theirs:.2f} × import openai", flush=True)
    if options.no_growth:
        return
    for name, usage in live_and_replay(options.episodes * 10).items():
        print(
            f"{name} at ten times the episodes: {usage.cpu / typical[name].cpu:.1f} × the CPU, "
            f"{usage.mebibytes / typical[name].mebibytes:.2f} × the memory"
        )


if __name__ == "__main__":
    main()
