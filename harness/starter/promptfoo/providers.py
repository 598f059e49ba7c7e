"""Turns a provider of promptfoo into a model of harness.yaml, with the defaults that promptfoo would have sent."""

import os
import re
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from harness.common.errors import Where
from harness.common.redaction import without_credentials
from harness.config.scripts import Unsupported
from harness.providers.api import with_chat_schema

_COMPATIBLE = {
    "openrouter": ("https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "groq": ("https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "togetherai": ("https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "deepseek": ("https://api.deepseek.com/v1", "DEEPSEEK_API_KEY"),
    "xai": ("https://api.x.ai/v1", "XAI_API_KEY"),
    "mistral": ("https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "fireworks": ("https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    "cerebras": ("https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "perplexity": ("https://api.perplexity.ai", "PERPLEXITY_API_KEY"),
    "litellm": ("http://localhost:4000/v1", "LITELLM_API_KEY"),
    "localai": ("http://localhost:8080/v1", "LOCALAI_API_KEY"),
}
_APIS = {
    "openai": "chat",
    "azure": "chat",
    "azureopenai": "chat",
    "ollama": "chat",
    "anthropic": "messages",
    "google": "gemini",
}
_TEXT_ROUTES, _EMBEDDING_ROUTES = ("chat", "messages", "responses"), ("embedding", "embeddings")
_OTHER_ROUTES = re.compile(
    r"completion|assistant|image|realtime|moderation|transcription|video|live|agents?|codex.*|claude-agent-sdk|claude-code|chatkit"
)
_REASONING = re.compile(r"(?:^|/)(?:o[134]|gpt-[5-9])")
_FIELDS = (
    "temperature",
    "top_p",
    "max_tokens",
    "max_completion_tokens",
    "frequency_penalty",
    "presence_penalty",
    "reasoning_effort",
    "seed",
    "stop",
)
_EXTRA = (
    *(
        "response_format",
        "tools",
        "tool_choice",
        "parallel_tool_calls",
        "functions",
        "function_call",
        "top_k",
        "thinking",
    ),
    *(
        "service_tier",
        "verbosity",
        "reasoning",
        "instructions",
        "output_config",
        "generationConfig",
        "safetySettings",
        "dimensions",
    ),
)
_RENAMED = {
    **dict.fromkeys(("maxOutputTokens", "max_output_tokens", "num_predict"), "max_tokens"),
    **dict.fromkeys(("stop_sequences", "stopSequences"), "stop"),
    "topP": "top_p",
    "topK": "top_k",
}
_NOT_SENT = (
    "apiBaseUrl",
    "apiHost",
    "apiKeyEnvar",
    "apiVersion",
    "apiKeyRequired",
    "omitDefaults",
    "maxRetries",
    "isReasoningModel",
    "showThinking",
)
_VARIABLE = re.compile(r"\{\{\s*env\.(\w+)\s*\}\}")
Report = Callable[[Where, str], None]
"""Takes what is not brought over."""


class Provider(NamedTuple):
    id: str
    label: str
    config: Mapping[str, Any]
    where: Where
    transform: str = ""


def model_of(provider: Provider, report: Report) -> dict[str, Any]:
    """Raises Unsupported for a provider that is not a model's API."""
    vendor, _, name = provider.id.partition(":")
    route, _, rest = name.partition(":")
    route, name = (route, rest) if rest and route in (*_TEXT_ROUTES, *_EMBEDDING_ROUTES) else ("", name)
    if (
        vendor not in (*_APIS, *_COMPATIBLE)
        or not name
        or (not route and rest and _OTHER_ROUTES.fullmatch(name.partition(":")[0]) and vendor != "ollama")
    ):
        hint = "To test an app or a service, see harness init --agent."
        raise Unsupported(provider.where, f'the provider "{provider.id}" is not supported. {hint}', provider.id)
    if vendor == "ollama":
        name = name.removeprefix("completion:")
    config = provider.config
    if name in _TEXT_ROUTES and config.get("model"):
        route, name = name, str(config["model"])
    api = "responses" if route == "responses" else _APIS.get(vendor, "chat")
    model: dict[str, Any] = (
        {"name": name} | ({} if api == "chat" else {"api": api}) | _address(vendor, provider, report)
    )
    own = parameters_of(config, provider.where, report)
    if route not in _EMBEDDING_ROUTES:
        own = _with_defaults(own, vendor, name, config)
    extra = {key: value for key, value in own.items() if key not in _FIELDS}
    return model | {key: own[key] for key in _FIELDS if key in own} | ({"extra": extra} if extra else {})


def parameters_of(config: Mapping[str, Any], where: Where, report: Report) -> dict[str, Any]:
    """Returns what a provider's or a prompt's `config` adds to a request."""
    parameters: dict[str, Any] = {}
    for written, value in config.items():
        key = _RENAMED.get(written, written)
        if key in (*_NOT_SENT, "apiKey") or value is None:
            continue
        if key in ("passthrough", "extra_body") and isinstance(value, dict):
            parameters |= value
        elif key not in (*_FIELDS, *_EXTRA):
            report(where, f'the setting "{written}" is not supported.')
        elif "{{" in str(value):
            report(where, f'the setting "{written}" holds a template, which is not supported there.')
        else:
            parameters[key] = value
    return with_chat_schema(without_credentials(parameters))


def _with_defaults(own: dict[str, Any], vendor: str, name: str, config: Mapping[str, Any]) -> dict[str, Any]:
    if _REASONING.search(name) or config.get("isReasoningModel"):
        left_out = ("max_tokens",) if "gpt-6" in name else ("max_tokens", "temperature")
        return {key: value for key, value in own.items() if key not in left_out}
    if vendor in ("google", "ollama") or config.get("omitDefaults"):
        return own
    if vendor.startswith("azure"):
        own = {"top_p": 1, "presence_penalty": 0, "frequency_penalty": 0} | own
    return {"max_tokens": 2048} | own if "thinking" in own else {"temperature": 0, "max_tokens": 1024} | own


def _address(vendor: str, provider: Provider, report: Report) -> dict[str, str]:
    config = provider.config
    url, key = _COMPATIBLE.get(vendor, ("", ""))
    if vendor == "ollama":
        url, key = f"{os.environ.get('OLLAMA_BASE_URL', 'http://localhost:11434').rstrip('/')}/v1", "OLLAMA_API_KEY"
    is_azure = vendor.startswith("azure")
    host = config.get("apiHost") or (os.environ.get("AZURE_API_HOST") if is_azure else "")
    stated = config.get("apiBaseUrl") or (
        host and (str(host) if "://" in str(host) else f"https://{host}") + ("" if is_azure else "/v1")
    )
    url = _VARIABLE.sub(lambda found: os.environ.get(found[1], found[0]), str(stated or url)).rstrip("/")
    if (bare := re.sub(r"(?<=://)[^/]*@|\?.*", "", url)) != url:
        report(
            provider.where, 'a login or a query in an address is never copied. Add it to "base_url" if it is no secret.'
        )
        url = bare
    if is_azure and (not url or "{{" in url):
        report(provider.where, 'the address of this Azure resource is unknown. Fill in its "base_url" in harness.yaml.')
        url = "https://RESOURCE.openai.azure.com"
    elif "{{" in url:
        report(provider.where, 'this address names a variable that is not set. Fill in its "base_url" in harness.yaml.')
    if is_azure:
        url, key = f"{url}?api-version={config.get('apiVersion', '2024-12-01-preview')}", "AZURE_API_KEY"
    elif stated and vendor in ("anthropic", "google"):
        url = url.removesuffix("/v1") + ("/v1" if vendor == "anthropic" else "" if url.endswith("beta") else "/v1beta")
    if found := _VARIABLE.fullmatch(str(config.get("apiKey", ""))):
        key = found[1]
    elif config.get("apiKey") and not config.get("apiKeyEnvar"):
        key = key or (f"{vendor.upper()}_API_KEY" if not stated else "PROVIDER_API_KEY")
        report(provider.where, f"a key is never copied. Put it in the environment variable {key}.")
    settings = {"base_url": url, "api_key_env": config.get("apiKeyEnvar") or key}
    return {name: value for name, value in settings.items() if value}
