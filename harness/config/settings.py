"""Defines the keys of harness.yaml: models, experiments and their gates."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import BeforeValidator, Field

from harness.common.json_data import digest
from harness.config.schema import VERSION, Data, Name, Names, Spec, Version, as_list

SAMPLING = ("temperature", "top_p", "top_k", "seed")
TOLERANCE = 0.1
"""This drop in a rate counts as a regression, unless a rule says otherwise."""
_NOT_SENT = {"source", "name", "api", "base_url", "api_key_env", "deadline", "price", "extra"}


def repeats_itself(parameters: Mapping[str, Any]) -> bool:
    """Returns whether a request with these parameters gets the same reply every time.

    To llama.cpp, a seed of -1 is none.
    """
    greedy = parameters.get("temperature") == 0 or parameters.get("top_p") == 0 or parameters.get("top_k") == 1
    return greedy or parameters.get("seed") not in (None, -1)


class Price(Spec):
    """Gives a model's price in US dollars for a million tokens."""

    noun = '"price"'
    input: float = Field(ge=0)
    output: float = Field(0, ge=0)
    cached_input: float | None = Field(None, ge=0)


class ModelSettings(Spec):
    noun = "a model"
    name: Name
    api: Name = "chat"  # the providers check it, since they know which there are
    base_url: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    deadline: float = Field(600, gt=0)
    price: Price | None = None
    temperature: float | None = Field(None, ge=0)
    top_p: float | None = Field(None, ge=0, le=1)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    frequency_penalty: float | None = None
    presence_penalty: float | None = None
    reasoning_effort: str | None = None
    seed: int | None = None
    stop: Names | None = None
    extra: dict[str, Data] = {}

    @classmethod
    def hint(cls, key: str, data: Mapping[Any, Any], keys: list[str]) -> str:
        if key in ("api_key", "key"):
            return 'Keep the key in an environment variable, and give that variable\'s name as "api_key_env".'
        return f'{Spec.hint(key, data, keys)} Other request parameters go under "extra".'

    def parameters(self) -> dict[str, Any]:
        """Returns only the parameters that the user set, since some models refuse one even at its default."""
        named = {"model": self.name} if self.name else {}
        return {**named, **self.model_dump(exclude=_NOT_SENT, exclude_none=True), **self.extra}

    @property
    def address(self) -> str:
        """Returns a digest of `base_url`, without any password or query. It is empty if there is none."""
        parts = urlsplit(self.base_url or "")
        return digest([parts.netloc.rpartition("@")[2].lower(), parts.path.rstrip("/")]) if self.base_url else ""

    @property
    def trials_are_copies(self) -> bool:
        return repeats_itself(self.parameters())


class Limits(Spec):
    noun = '"limits"'
    turns: int = Field(20, ge=1)
    calls: int = Field(100, ge=0)
    depth: int = Field(5, ge=0)


class Cap(Spec):
    """Limits what one command may spend on live calls."""

    noun = '"cap"'
    calls: int | None = Field(None, ge=0)
    tokens: int | None = Field(None, ge=0)
    dollars: float | None = Field(None, ge=0)


def _share(value: Any) -> Any:
    if isinstance(value, str) and value.endswith("%"):
        return float(value[:-1]) / 100
    return value


def _plainly_a_share(value: Any) -> Any:
    if isinstance(value, int | float) and value >= 1:
        raise ValueError(f"{value:g} can be read in two ways. Write a percentage, such as 20%")
    return value


Share = Annotated[float, BeforeValidator(_share)]


class Bound(Spec):
    noun = "a bound"
    min: Share | None = None
    max: Share | None = None


class GateSettings(Spec):
    noun = '"gate"'
    drop: dict[Name, Annotated[Share, Field(gt=0)]] = {}
    growth: dict[Name, Annotated[Share, Field(gt=0), BeforeValidator(_plainly_a_share)]] = {}
    bounds: dict[Name, Bound] = {}
    critical: Names = []
    inconclusive: Literal["exit_4", "pass", "fail"] = "exit_4"
    until_decided: bool = False
    baseline_trials: int = Field(1, ge=1, le=1_000)


class TipSettings(Spec):
    noun = '"tips"'
    warm_up: Names = []
    writer: Name | None = None
    pool: str | None = None
    threshold: float = Field(0.2, ge=-1, le=1)


def _factors(value: Any) -> Any:
    """A factor that is only named runs at all its levels."""
    return value if isinstance(value, dict) else dict.fromkeys(map(str, as_list(value)))


class ExperimentSettings(Spec):
    noun = "an experiment"
    question: str = ""
    prompt: Name
    vary: Annotated[dict[Name, Names | None], BeforeValidator(_factors)] = {}
    combine: Literal["all", "one_at_a_time"] = "all"
    baseline: dict[Name, Name] = {}
    scenarios: Names = Field(["*"], min_length=1)
    only: dict[Name, Names] = {}
    models: Names | None = Field(None, min_length=1)
    embedder: Name | None = None
    user: Name | None = None
    judge: Name | None = None
    main_metric: Name = "success"
    slices: Names = []
    repeat: int = Field(5, ge=1)
    limits: Limits = Field(default_factory=Limits)
    cap: Cap = Field(default_factory=Cap)
    gate: GateSettings = Field(default_factory=GateSettings)
    tips: TipSettings | None = None
    cannot_stop: Annotated[list[Literal["early", "late"]], BeforeValidator(as_list)] = []
    crosstab: Names = Field([], max_length=2)


class ProjectSettings(Spec):
    noun = "harness.yaml"
    version: Version = VERSION
    models: dict[Name, ModelSettings] = {}
    experiments: dict[Name, ExperimentSettings] = Field(min_length=1)
