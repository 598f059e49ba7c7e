"""Declares the arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Experiment = Annotated[str, Argument(metavar="EXPERIMENT", help="An entry under experiments in harness.yaml.")]
Run = Annotated[str, Argument(metavar="RUN", help="A run folder, or the name of an experiment that has been run.")]
Record = Annotated[bool, Option("--record", help="Ask the model for whatever no cassette holds.")]
Fresh = Annotated[bool, Option("--fresh", help="With --record: sample every episode anew.")]
Model = Annotated[str | None, Option(metavar="NAME", help="A key under models, or a model's name at the endpoint.")]
BaseUrl = Annotated[str | None, Option(metavar="URL", help="The endpoint to record from.")]
Repeat = Annotated[int | None, Option(metavar="N", help="Trials of each scenario.")]
Jobs = Annotated[int, Option("-j", "--jobs", metavar="N", help="Episodes at once.")]
Variants = Annotated[list[str] | None, Option("--variant", metavar="ID", help="Only this variant. May be repeated.")]
OneVariant = Annotated[str | None, Option(metavar="ID", help="[default: the baseline]")]
Writer = Annotated[str, Option(metavar="MODEL", help="The model that writes: a key under models, or a name.")]
Scenarios = Annotated[
    list[str] | None, Option("--scenario", metavar="GLOB", help="Only these scenarios. May be repeated.")
]
Out = Annotated[Path | None, Option(metavar="FOLDER", help="Where to write the run folder.")]
NoReport = Annotated[bool, Option("--no-report", help="Write no report.html.")]
Open = Annotated[bool, Option("--open", help="Open the report in a browser.")]
Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]
Details = Annotated[bool, Option("--details", help="Print every table.")]
MaxCalls = Annotated[int | None, Option(metavar="N", help="Stop after this many live calls.")]
MaxTokens = Annotated[int | None, Option(metavar="N", help="Stop after about this many live tokens.")]
MaxDollars = Annotated[float | None, Option(metavar="X", help="Stop after spending about this much.")]
Cluster = Annotated[str | None, Option(metavar="ADDRESS", help="Run the episodes on this Dask scheduler.")]
Workers = Annotated[int | None, Option(metavar="N", help="Run the episodes on a local cluster of N processes.")]


Estimate = Annotated[bool, Option("--estimate", help="Say what recording would take, and stop.")]
AcceptTestChanges = Annotated[
    bool,
    Option("--accept-test-changes", help="Let it pass although tests or stored results changed along with the agent."),
]
GateUntilDecided = Annotated[
    bool, Option("--until-decided", help="With --against: run ten episodes at a time, until the gate can decide.")
]
Against = Annotated[
    str | None, Option(metavar="GIT_REF_OR_RUN", help="A git ref or a run folder, in the place of the stored baseline.")
]
Base = Annotated[
    str | None, Option(metavar="REF", help="The branch that this change merges into. [default: CI's, or main]")
]
