import ast
import re
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.shop import ROOT

LAYERS = [
    {"common"},
    {"types"},
    {"protocols"},
    {"config"},
    {"providers"},
    {"cassettes"},
    {"models", "parsing"},
    {"world"},
    {"prompting"},
    {"scorers", "stats"},
    {"episode"},
    {"agents"},
    {"runner"},
    {"runs"},
    {"gate", "check", "importers"},
    {"improve", "extras"},
    {"report", "starter"},
    {"api"},
    {"view"},
    {"cli", "pytest_plugin", "__init__"},
    {"__main__"},
]
SOURCES = sorted((ROOT / "harness").rglob("*.py"))


def imports_of(path):
    """The package's own modules that a file imports when it runs, and not only for the type checker."""
    pending, found = list(ast.parse(path.read_text(encoding="utf-8")).body), set()
    while pending:
        node = pending.pop()
        if isinstance(node, ast.ImportFrom | ast.Import):
            found |= {f"{getattr(node, 'module', '')}.{alias.name}".strip(".") for alias in node.names}
        elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
            pending += ast.iter_child_nodes(node)
    return {name for name in found if name.startswith("harness.")} - {"harness.extras"}  # its list is open to all


def test_each_layer_imports_only_from_those_above_it():
    upward = set()
    for path in SOURCES:
        own = path.relative_to(ROOT / "harness").parts[0].removesuffix(".py")
        [place] = [at for at, layer in enumerate(LAYERS) if own in layer]
        allowed = set().union(*LAYERS[: place + 1])
        upward |= {(path.name, name) for name in imports_of(path) if name.split(".")[1] not in allowed}
    assert upward == set()


def test_optional_features_are_reached_only_through_their_list():
    found = files_that_hold(r"from harness\.extras\.|import (dask|distributed)\b|from (dask|distributed)\b")
    assert {name for name in found if not name.startswith("extras/")} == {"cli/project.py"}  # `harness tip`


def test_nothing_outside_the_agents_asks_which_kind_one_is():
    found = files_that_hold(r"\b(Loop|Function|Command)Agent\b")
    assert {name for name in found if not name.startswith("agents/")} == set()


def test_no_module_names_a_shipped_system():
    named = re.compile(
        r"auto-?gpt|agent_functions|routing|experience|taskweaver|[\"'/]stopping[\"'/]|run stopping", re.IGNORECASE
    )
    assert [path.name for path in SOURCES if named.search(path.read_text())] == []


def files_that_hold(pattern):
    return {path.relative_to(ROOT / "harness").as_posix() for path in SOURCES if re.search(pattern, path.read_text())}


def test_only_the_providers_and_the_types_know_the_keys_of_an_api():
    found = files_that_hold(r'(\[|get\()"(tool_calls|tool_call_id|choices|response_format)"')
    assert {name for name in found if not name.startswith("providers/")} == {"types.py", "cassettes/older_formats.py"}


def test_nothing_outside_a_reply_format_tests_for_it():
    assert files_that_hold(r"reply\.format (==|!=|in|not in) |isinstance\(.*\wFormat\b") == set()


def test_every_package_that_is_imported_is_declared():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    wanted = [
        *project["dependencies"],
        *project["optional-dependencies"]["cluster"],
        "pytest",
    ]  # pytest loads its plug-in
    declared = {canonicalize_name(Requirement(each).name) for each in wanted}
    sources = "\n".join(path.read_text("utf-8") for path in SOURCES)
    imported = set(re.findall(r"^ *(?:from|import) (\w+)[\w.]*(?: import |$| as )", sources, re.MULTILINE))
    installed = packages_distributions()
    used = {canonicalize_name(name) for module in imported - {"harness"} for name in installed.get(module, ())}
    assert used - declared == set()
