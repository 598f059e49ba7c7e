"""The environment that an app runs in: every model provider's key is a dummy, and its address is the proxy's."""

import os
import re
import sys
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from harness.agents import isolation
from harness.agents.command.settings import Command
from harness.common.redaction import dotenv_in, is_secret_name
from harness.config.checkout import Checkout


class Provider(NamedTuple):
    """The variables from which its clients take their key and their address, and what they expect after the host."""

    keys: tuple[str, ...]
    addresses: Mapping[str, str]


def _like_openai(prefix: str, *other_keys: str) -> Provider:
    return Provider((f"{prefix}_API_KEY", *other_keys), {f"{prefix}_BASE_URL": "/v1", f"{prefix}_API_BASE": "/v1"})


# The harness can send these on to their own provider.
SERVED = {
    "openai": _like_openai("OPENAI"),
    "anthropic": Provider(
        ("ANTHROPIC_API_KEY",), dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_URL", "ANTHROPIC_API_BASE"), "")
    ),
}
OTHERS = {
    "azure": Provider(
        ("AZURE_OPENAI_API_KEY", "AZURE_API_KEY", "AZURE_AI_API_KEY"),
        dict.fromkeys(("AZURE_OPENAI_ENDPOINT", "AZURE_API_BASE", "AZURE_AI_API_BASE"), ""),
    ),
    "gemini": Provider(
        ("GEMINI_API_KEY", "GOOGLE_API_KEY", "GOOGLE_GENERATIVE_AI_API_KEY"),
        dict.fromkeys(("GOOGLE_GEMINI_BASE_URL", "GOOGLE_VERTEX_BASE_URL", "GEMINI_API_BASE"), ""),
    ),
    "bedrock": Provider((), {"AWS_ENDPOINT_URL_BEDROCK_RUNTIME": "", "ANTHROPIC_BEDROCK_BASE_URL": ""}),
    "cohere": Provider(("COHERE_API_KEY", "CO_API_KEY"), {"CO_API_URL": "", "COHERE_API_BASE": ""}),
    "ollama": Provider((), {"OLLAMA_HOST": "", "OLLAMA_API_BASE": "", "OLLAMA_BASE_URL": "/v1"}),
    "together": _like_openai("TOGETHER", "TOGETHERAI_API_KEY"),
    **{
        name: _like_openai(name.upper())
        for name in ("openrouter", "groq", "mistral", "deepseek", "xai", "fireworks", "cerebras", "perplexity")
    },
}
# Any other secret under one of these names is a model's key too.
_OF_A_PROVIDER = re.compile(
    rf"(?:^|_)(?:{'|'.join([*SERVED, *OTHERS])}|claude|vertex|vertexai|genai|google_application|aws|pplx|hf|huggingface"
    r"|huggingfacehub|hugging_face|replicate|moonshot|dashscope|sambanova|nvidia|deepinfra|nebius|voyage|litellm"
    r"|portkey|helicone|ai_gateway|llm)(?:_|$)",
    re.IGNORECASE,
)
# These would lead a client past the address that it is given, or would go with its requests.
_LEFT_OUT = {
    *("OPENAI_ORG_ID", "OPENAI_PROJECT_ID", "OPENAI_CUSTOM_HEADERS", "ANTHROPIC_CUSTOM_HEADERS", "OPENAI_PROXY"),
    *("AZURE_OPENAI_BASE_PATH", "AZURE_OPENAI_API_INSTANCE_NAME", "AZURE_OPENAI_AD_TOKEN", "ANTHROPIC_AUTH_TOKEN"),
    *("OPENAI_ADMIN_KEY", "GOOGLE_APPLICATION_CREDENTIALS"),
}
_NO_TRACING = {
    "OPENAI_AGENTS_DISABLE_TRACING": "1",
    "LANGSMITH_TRACING": "false",
    "LANGCHAIN_TRACING_V2": "false",
    "LANGFUSE_TRACING_ENABLED": "false",
    "OTEL_SDK_DISABLED": "true",
    "CREWAI_DISABLE_TELEMETRY": "true",
    "LITELLM_LOCAL_MODEL_COST_MAP": "True",
}
VIA = "/via/"
"""After the proxy's host, this comes before the name of any provider but those above."""


class Proxies(NamedTuple):
    address: str  # of the proxy for models
    key: str
    egress: str  # the address of the proxy for all other hosts


def environment(command: Command, own: dict[str, str], proxies: Proxies, checkout: Checkout | None) -> dict[str, str]:
    """Returns the app's environment variables. `own` is the command's `env`."""
    variables = {name: value for name, value in os.environ.items() if name.upper() not in _LEFT_OUT}
    variables["PATH"] = os.pathsep.join(filter(None, [variables.get("PATH"), str(Path(sys.executable).parent)]))
    variables.setdefault("PYTHONIOENCODING", "utf-8")
    variables.setdefault("PYTHONHASHSEED", "0")  # or the order of a set could make a recording stale
    variables["PYTHONDONTWRITEBYTECODE"] = "1"  # a cache can outlive an edit that keeps a file's size and second
    # With keys for both OpenAI and Azure, the openai package does not choose a default client by itself.
    variables.setdefault("OPENAI_API_TYPE", "azure" if "AZURE_OPENAI_ENDPOINT" in variables else "openai")
    variables |= dict.fromkeys(_real_keys(command), proxies.key)
    variables = isolation.environment(variables | _NO_TRACING | own, checkout)
    for name, provider in (SERVED | OTHERS).items():
        if name in OTHERS and not {*provider.keys, *provider.addresses}.isdisjoint(command.settings.real_keys):
            continue
        address = proxies.address if name in SERVED else f"{proxies.address}{VIA}{name}"
        address += f"/{proxies.key}" if name == "azure" else ""  # whose clients may send a token of their own
        ours = dict.fromkeys(provider.keys, proxies.key) | {
            key: address + end for key, end in provider.addresses.items()
        }
        # An `env` that points a provider's clients at the proxy, with {{ base_url }}, stays.
        variables |= {
            key: value for key, value in ours.items() if proxies.address not in own.get(key, "") or name in SERVED
        }
    if own.get("OPENAI_BASE_URL") == "":  # Node's client for Azure does not start while this is set
        del variables["OPENAI_BASE_URL"]
    return variables | _proxy_variables(proxies.egress)


def _real_keys(command: Command) -> set[str]:
    """Returns the variables that hold a model's key, or a copy of one.

    Those of the app's own .env are among them, since dotenv libraries leave a variable alone that is already set.
    """
    folders = [command.folder, *command.folder.parents]
    known = [*os.environ.items(), *(pair for folder in folders for pair in dotenv_in(folder))]
    keys = [
        (name, value)
        for name, value in known
        if name in command.key_variables
        or (is_secret_name(name) and _OF_A_PROVIDER.search(name) and len(value) >= 8 and not value.isdecimal())
    ]
    values = [value.strip() for _, value in keys if len(value.strip()) >= 8 and not value.strip().isalpha()]
    names = {name for name, _ in keys} | {name for name, value in known if any(key in value for key in values)}
    return {name for name in names - set(command.settings.real_keys) if name not in _LEFT_OUT or name not in os.environ}


def _proxy_variables(address: str) -> dict[str, str]:
    variables = dict.fromkeys(("http_proxy", "https_proxy", "all_proxy"), address)
    variables["no_proxy"] = "127.0.0.1,localhost,::1"
    return variables | {name.upper(): value for name, value in variables.items()} | {"NODE_USE_ENV_PROXY": "1"}
