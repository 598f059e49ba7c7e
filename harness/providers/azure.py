"""Knows how Azure addresses OpenAI's APIs: a deployment stands in the path, and the key in a header of its own."""

import os
import re
from urllib.parse import SplitResult, quote, urlsplit

_DEPLOYMENT = re.compile(r"/openai/deployments/([^/]+)")
_HOSTS = re.compile(r".+\.(?:openai|cognitiveservices|services\.ai)\.azure\.(?:com|us|cn)")
KEY_VARIABLES = ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY", "AZURE_OPENAI_AD_TOKEN")


def deployment_in(path: str) -> str:
    found = _DEPLOYMENT.search(path)
    return found[1] if found else ""


def is_host(url: SplitResult) -> bool:
    return bool(_HOSTS.fullmatch(url.hostname or ""))


def is_azure(url: SplitResult) -> bool:
    return is_host(url) or "api-version=" in url.query or bool(deployment_in(url.path))


def own_endpoint() -> str | None:
    """Returns the address that the user's own environment gives Azure's clients."""
    return os.environ.get("AZURE_OPENAI_ENDPOINT") or os.environ.get("AZURE_API_BASE")


def headers(key: str) -> dict[str, str | None]:
    """A token from Entra is a JWT, and goes as a bearer alone."""
    return {} if key.startswith("eyJ") or not key else {"api-key": key}


def url_of(base_url: str, path: str, deployment: str, *, is_versioned: bool, is_endpoint: bool) -> str:
    """Returns the address of a route.

    `is_versioned` says that the request has an api-version, as classic ones do. `is_endpoint` says that Azure's own
    clients would add /openai to the base URL, even if that has a path.
    """
    root = re.sub(r"/openai(?:/deployments/[^/]+)?$", "", base_url)
    is_whole = root == base_url and urlsplit(base_url).path and not is_endpoint
    if is_whole or base_url.endswith("/v1") or (deployment_in(base_url) and not path.startswith("/responses")):
        return base_url + path
    if not is_versioned:
        return f"{root}/openai/v1{path}"
    if path.startswith("/responses"):
        return f"{root}/openai{path}"
    return f"{root}/openai/deployments/{quote(deployment, safe='')}{path}"
