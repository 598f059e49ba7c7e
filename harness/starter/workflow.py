"""Makes the GitHub Actions workflow that gates a project's pull requests."""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit
from urllib.request import url2pathname

import jinja2

from harness.common import git
from harness.common.errors import HarnessError
from harness.common.files import read_text
from harness.common.json_data import digest
from harness.config.experiment import Experiment, load_experiment
from harness.config.project import CASSETTES, ProjectFolder
from harness.gate import baseline_file
from harness.providers.api import key_variable_of
from harness.providers.azure import is_azure

_PACKAGE = "prompt-harness"


class Workflow(NamedTuple):
    path: Path
    text: str
    secrets: list[str]
    lacks_source: bool  # the user must say where pip finds this package
    lacks_baselines: list[str]  # the experiments that it gates, and that have none yet


def workflow_for(project: ProjectFolder) -> Workflow:
    """It gates the experiments that have a baseline, or all of them if none has."""
    root, top = project.root.resolve(), _top_of(project.root)
    every = [load_experiment(project, name) for name in project.settings.experiments]
    stored = [each for each in every if baseline_file.path_of(each).exists()]
    gated, folder = stored or every, root.relative_to(top)
    keys = sorted({name for each in gated for name in _key_variables(each)})
    if odd := next((name for name in keys if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII)), None):
        raise HarnessError(f'"{odd}" cannot name a secret on GitHub. Change api_key_env in harness.yaml.')
    manifests = _manifests(top, root, gated)
    is_listed = any(re.search(rf"(?m)^[^#\n]*\b{_PACKAGE}\b", read_text(path)) for path in manifests)
    source = None if is_listed else _source()
    environment = jinja2.Environment("<%", "%>", "<<", ">>", trim_blocks=True, keep_trailing_newline=True)
    environment.filters["shell"] = shlex.quote
    text = environment.from_string(read_text(Path(__file__).with_name("github.yml.j2"))).render(
        branch=_target_branch(top),
        python=f"{sys.version_info.major}.{sys.version_info.minor}",
        source=source,
        installs=[_install_command(path.relative_to(top), path) for path in manifests],
        folder=folder.as_posix(),
        cassettes=(folder / CASSETTES).as_posix(),
        cache=f"{_PACKAGE}-{digest(folder.as_posix())}",
        keys=keys,
        experiments=[each.name for each in gated],
    )
    name = "-".join(["prompts", *re.findall(r"\w+", folder.as_posix())])
    lacking = [] if stored else [each.name for each in gated]
    return Workflow(top / ".github" / "workflows" / f"{name}.yml", text, keys, source == "", lacking)


def _key_variables(experiment: Experiment) -> set[str]:
    models = [*experiment.models.values(), *experiment.known_models]
    if not experiment.known_models:  # the app may use either maker's API
        models += [model.model_copy(update={"api": "messages"}) for model in models]
    return {key_variable_of(model, on_azure=is_azure(urlsplit(model.base_url or ""))) for model in models}


def _ask_git(folder: Path, *words: str) -> str:
    """Returns "" where there is no git, no repository or no answer."""
    done = git.git(folder, *words) if shutil.which("git") else None
    return done.stdout.decode().strip() if done and not done.returncode else ""


def _top_of(root: Path) -> Path:
    return Path(_ask_git(root, "rev-parse", "--show-toplevel") or root).resolve()


def _target_branch(top: Path) -> str:
    if remote := _ask_git(top, "symbolic-ref", "--short", "refs/remotes/origin/HEAD"):
        return remote.removeprefix("origin/")
    usual = (name for name in ("main", "master") if _ask_git(top, "rev-parse", "--verify", "--quiet", name))
    return next(usual, None) or _ask_git(top, "branch", "--show-current") or "main"


def _manifests(top: Path, root: Path, experiments: list[Experiment]) -> list[Path]:
    """Returns the files that list the packages of the user's own code, if the experiments run any."""
    apps = [
        variant.agent.folder or root for each in experiments for variant in each.variants if variant.agent.is_users_own
    ]
    if not (apps or any(scenario.code for each in experiments for scenario in each.every_scenario)):
        return []
    folders = [each for start in (root, *apps) for each in (*reversed(start.resolve().parents), start.resolve())]
    return [path for folder in dict.fromkeys(folders) if folder.is_relative_to(top) for path in _manifests_in(folder)]


def _manifests_in(folder: Path) -> Iterator[Path]:
    if (requirements := folder / "requirements.txt").is_file():
        yield requirements
    elif (pyproject := folder / "pyproject.toml").is_file() and "[project]" in read_text(pyproject):
        yield pyproject
    if (package := folder / "package.json").is_file():
        yield package


def _install_command(place: Path, path: Path) -> str:
    folder = f"./{place.parent.as_posix()}".removesuffix("/.")
    if path.name == "requirements.txt":
        return shlex.join(["pip", "install", "--requirement", place.as_posix()])
    if path.name == "pyproject.toml":
        return shlex.join(["pip", "install", "--editable", folder])
    how = ["ci"] if path.with_name("package-lock.json").exists() else ["install", "--no-package-lock"]
    return shlex.join(["npm", *how, "--prefix", folder])


def _source() -> str:
    """Returns what pip can install this very release from, or "" if it came from this machine alone."""
    try:
        installed = metadata.distribution(_PACKAGE)
    except metadata.PackageNotFoundError:
        return ""
    if not (record := installed.read_text("direct_url.json")):  # so it came from an index
        return f"{_PACKAGE}=={installed.version}"
    origin = json.loads(record)
    url, commit = origin["url"], origin.get("vcs_info", {}).get("commit_id")
    if url.startswith("file:") and ((clone := Path(url2pathname(urlsplit(url).path))) / ".git").exists():
        url, commit = _ask_git(clone, "remote", "get-url", "origin"), _ask_git(clone, "rev-parse", "@{upstream}")
    address = urlsplit(re.sub(r"^git@([^:/]+):", r"ssh://\1/", url))
    if address.scheme not in ("https", "ssh") or not commit:
        return ""
    host = address.hostname if address.scheme == "ssh" else address.netloc.rpartition("@")[2]  # never a password
    return f"git+https://{host}{address.path}@{commit}"
