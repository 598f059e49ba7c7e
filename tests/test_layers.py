import ast
import re

from tests.shop import ROOT

LAYERS = [
    {"core"},
    {"templates"},
    {"project"},
    {"wire"},
    {"cassettes"},
    {"models", "replies", "sandbox"},
    {"world"},
    {"agent"},
    {"scoring"},
    {"stats"},
    {"results"},
    {"tips"},
    {"run"},
    {"gate", "check", "importers"},
    {"report", "starter"},
    {"api"},
    {"cli", "pytest_plugin", "__init__"},
    {"__main__"},
]
SOURCES = sorted((ROOT / "harness").rglob("*.py"))


def test_each_layer_imports_only_from_those_above_it():
    for path in SOURCES:
        own = path.relative_to(ROOT / "harness").parts[0].removesuffix(".py")
        [place] = [at for at, layer in enumerate(LAYERS) if own in layer]
        allowed = {own}.union(*LAYERS[:place]) - ({"agent", "world", "models"} if own == "scoring" else set())
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.ImportFrom | ast.Import):
                names = [f"{getattr(node, 'module', '')}.{alias.name}".strip(".").split(".") for alias in node.names]
                assert {name[1] for name in names if name[0] == "harness"} <= allowed, path


def test_no_module_names_a_shipped_system():
    named = re.compile(
        r"auto-?gpt|agent_functions|routing|experience|taskweaver|[\"'/]stopping[\"'/]|run stopping", re.IGNORECASE
    )
    assert [path.name for path in SOURCES if named.search(path.read_text())] == []
