"""Sets up the app's own Python: it mocks functions, and keeps the working tree's code away from a baseline."""

import json
import os
import re
from collections.abc import Mapping
from pathlib import Path

from harness.agents.isolation import harness_mocks
from harness.agents.isolation.sitecustomize import VARIABLE, Guard, is_same_folder
from harness.config.checkout import Checkout, holds_packages

_HERE = Path(__file__).resolve().parent


def moved(text: str, checkout: Checkout) -> str:
    """Returns the text with each path into the head leading to the base. One to installed packages stays as it is."""

    def counterpart(found: re.Match[str]) -> str:
        in_base = checkout.top + found[2]
        path = Path(found[0])
        is_installed = checkout.is_shared(Path(in_base)) and any(map(holds_packages, (path, *path.parents)))
        return in_base if is_same_folder(found[1], checkout.head_top) and not is_installed else found[0]

    head = r"[/\\]".join(map(re.escape, re.split(r"[/\\]", checkout.head_top)))  # Windows takes either separator
    return re.sub(rf"(?i)({head})((?:[/\\][^{os.pathsep}]*)?)(?![^{os.pathsep}])", counterpart, text)


def with_head_paths(body: str, checkout: Checkout) -> str:
    """Returns a JSON text with the head's folder wherever it names the base's, which is new each time."""
    folders = Path(checkout.top), Path(checkout.head_top)
    spellings = [[str(each) for each in folders], [each.as_posix() for each in folders]]
    for _ in range(2):  # a string may itself hold JSON, as a tool's arguments do
        spellings = [
            [json.dumps(each, ensure_ascii=is_ascii)[1:-1] for each in pair]
            for pair in spellings
            for is_ascii in (False, True)
        ]
        for base, head in spellings:
            body = body.replace(base, head)
    return body


def environment(own: Mapping[str, str], checkout: Checkout | None) -> dict[str, str]:
    """Returns the variables for a process of the checkout, with which any Python starts by setting up the guard."""
    if not checkout or checkout.is_working_tree:
        return dict(own)
    variables = {name: moved(value, checkout) for name, value in own.items()}
    spared = [str(_HERE.parents[1]), *(str(Path(checkout.head_top, name)) for name in checkout.shared)]
    facts = {"head": checkout.head_top, "base": checkout.top, "spared": spared, "leaks": str(checkout.leaks)}
    return variables | {
        VARIABLE: json.dumps(facts),
        "PYTHONPATH": os.pathsep.join(filter(None, [str(_HERE), variables.get("PYTHONPATH")])),
        "PYTHONDONTWRITEBYTECODE": "1",
        "UV_NO_SYNC": "1",  # or `uv run` would point the user's own environment at the checkout
    }


def with_mocks(own: dict[str, str], of_mocks: dict[str, str]) -> dict[str, str]:
    """Returns the variables with those of the mocks, with which any Python starts by replacing the functions."""
    if harness_mocks.VARIABLE not in of_mocks or str(_HERE) in own.get("PYTHONPATH", "").split(os.pathsep):
        return own | of_mocks
    return own | of_mocks | {"PYTHONPATH": os.pathsep.join(filter(None, [str(_HERE), own.get("PYTHONPATH")]))}


def enter(checkout: Checkout) -> None:
    """Sets up the guard in this process, and for its children."""
    if not checkout.is_working_tree:
        os.environ.update(environment(os.environ, checkout))
        Guard(**json.loads(os.environ[VARIABLE])).install()
