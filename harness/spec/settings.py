"""harness.yaml: models and experiments."""

from collections.abc import Mapping
from typing import Any, Literal

from pydantic import Field

from harness.spec.schema import VERSION, Data, Name, Names, Spec, Version

_NOT_SENT = {"source", "name", "base_url", "api_key_env", "deadline", "extra"}


class ModelSettings(Spec):
    noun = "a model"
    name: Name
    base_url: str | None = None
    api_key_env: str = "OPENAI_API_KEY"
    deadline: float = Field(600, gt=0)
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
    def mend(cls, key: str, data: Mapping[Any, Any], keys: list[str]) -> str:
        if key in ("api_key", "key"):
            return 'Keep the key in an environment variable, and give that variable\'s name as "api_key_env".'
        return f'{Spec.mend(key, data, keys)} Other request parameters go under "extra".'

    def parameters(self) -> dict[str, Any]:
        """Only what the user set: some models refuse a parameter even at its default."""
        return {"model": self.name, **self.model_dump(exclude=_NOT_SENT, exclude_none=True), **self.extra}

    @property
    def trials_are_copies(self) -> bool:
        sent = self.parameters()
        return sent.get("temperature") == 0 or sent.get("seed") is not None


class Limits(Spec):
    noun = '"limits"'
    turns: int = Field(20, ge=1)
    calls: int = Field(100, ge=0)
    depth: int = Field(5, ge=0)


class ExperimentSettings(Spec):
    noun = "an experiment"
    question: str = ""
    prompt: Name
    vary: dict[Name, Names] = {}
    combine: Literal["all", "one_at_a_time"] = "all"
    baseline: dict[Name, Name] = {}
    scenarios: Names = Field(["*"], min_length=1)
    only: dict[Name, Names] = {}
    models: Names | None = Field(None, min_length=1)
    repeat: int = Field(5, ge=1)
    limits: Limits = Field(default_factory=Limits)


class ProjectSettings(Spec):
    noun = "harness.yaml"
    version: Version = VERSION
    models: dict[Name, ModelSettings] = Field(min_length=1)
    experiments: dict[Name, ExperimentSettings] = Field(min_length=1)
