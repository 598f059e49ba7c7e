"""Knows how Azure addresses OpenAI's APIs: a deployment stands in the path, and the key in a header of its own."""

import os
import re
from urllib.parse import SplitResult, quote

_DEPLOYMENT = re.compile(r"/openai/deployments/([^/]+)")
_HOSTS = (".azure.com", ".azure.us", ".azure.cn", ".azure-api.net")
KEY_VARIABLES = ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY", "AZURE_OPENAI_AD_TOKEN")


def deployment_in(path: str) -> str:
    found = _DEPLOYMENT.search(path)
    return found[1] if found else ""


def is_azure(url: SplitResult) -> bool:
    return (url.hostname or "").endswith(_HOSTS) or "api-version=" in url.query or bool(deployment_in(url.path))


def own_endpoint() -> str | None:
    """Returns the address that the user's own environment gives Azure's clients."""
    return os.environ.get("AZURE_OPENAI_ENDPOINT") or os.environ.get("AZURE_API_BASE")


def headers(key: str) -> dict[str, str | None]:
    """A token from Entra is a JWT, and goes as a bearer alone."""
    return {} if key.startswith("eyJ") or not key else {"api-key": key}


def url_of(base_url: str, path: str, deployment: str, *, is_versioned: bool) -> str:
    """Returns the address of a route. `is_versioned` says that the request has an api-version, as classic ones do."""
    if base_url.endswith("/v1") or (deployment_in(base_url) and not path.startswith("/responses")):
        return base_url + path
    root = re.sub(r"/openai(?:/.*)?$", "", base_url)
    if not is_versioned:
        return f"{root}/openai/v1{path}"
    if path.startswith("/responses"):
        return f"{root}/openai{path}"
    return f"{root}/openai/deployments/{quote(deployment, safe='')}{path}"
