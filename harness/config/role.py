"""Defines the settings of one role: how it replies, what it may call and how it finishes."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from harness.common import wording
from harness.common.yaml_files import Map
from harness.config.arguments import ArgumentField
from harness.config.schema import (
    Data,
    ExpressionField,
    Name,
    Names,
    Spec,
    TemplateField,
    ValueField,
    as_list,
    compiled_by,
    without_nulls,
)
from harness.config.written_prompt import WrittenSettings

Arguments = Annotated[dict[Name, ArgumentField], BeforeValidator(without_nulls)]
Word = Annotated[Name, Field(min_length=1)]


def _with_samples(value: Any) -> Any:
    return (
        without_nulls(value)
        if isinstance(value, dict)
        else dict.fromkeys(map(str, as_list(value)), wording.SAMPLE_FIELD)
    )


class ReplySettings(Spec):
    noun = '"reply"'
    format: Word = "json"  # the name of one under parsing/formats
    tool: Word = "tool"
    args: Word = "args"
    arg: Word | None = None
    thought: Word = "thought"
    require: Annotated[dict[Name, Data], BeforeValidator(_with_samples)] = {}
    json_schema: Data = Field(None, alias="schema")  # the prompt puts a file's content in the place of its name
    constrain: Literal["none", "json", "schema"] = "none"
    brackets: bool = False
    parallel: bool = True
    partial: bool = False
    repair: bool = False
    retries: int = Field(2, ge=0)


class FinishSettings(Spec):
    noun = '"finish"'
    flag: Word | None = None
    tool: Word | None = None
    about: str = ""
    args: Arguments = {}
    label: Word | None = None
    word: Word | None = None
    text: bool | None = None
    value: Word | None = None
    if_both: Literal["stop", "act", "reject"] = "reject"
    check: ExpressionField | None = None
    fallback: ValueField | None = None


class Wording(Spec):
    """Sets what the loop says to the model. None stands for the default."""

    noun = '"wording"'
    result: TemplateField | None = None
    invalid: TemplateField | None = None
    correction: TemplateField | None = None
    failure: TemplateField | None = None
    nudge: TemplateField | None = None


class Ask(Spec):
    """Has a role answer a call, after the simulated tool has done its part."""

    noun = '"ask"'
    role: Name
    chat: TemplateField | None = None
    messages: Annotated[list[TemplateField], BeforeValidator(as_list), Field(min_length=1)]
    say: TemplateField | None = None


class ToolPatch(Spec):
    noun = "a prompt's tool"
    name: Word | None = None
    about: str | None = None
    args: dict[Name, ArgumentField | None] = {}
    hide: bool = False
    ask: Ask | None = None


class HandOver(Spec):
    """Chooses the role that takes over once this one has finished, from those that it may call."""

    noun = '"hand_over"'
    chooser: Name | None = None
    rule: ExpressionField | None = None


class Recall(Spec):
    noun = '"recall"'
    top: int = Field(10, ge=1)
    recent: int = Field(2, ge=1)


def _prompt(source: Any) -> str | WrittenSettings:
    if not isinstance(source, str | Map):
        raise ValueError("give the name of a template, or a mapping such as {file: prompt.txt}")
    return source if isinstance(source, str) else WrittenSettings.parse(source)


class RoleSettings(Spec):
    noun = "a role"
    prompt: Annotated[str | WrittenSettings, compiled_by(_prompt)] | None = None
    parameters: dict[str, Data] = {}
    about: str = ""
    args: Arguments | None = None
    reply: ReplySettings = Field(default_factory=ReplySettings)
    finish: FinishSettings = Field(default_factory=FinishSettings)
    may_call: Names | None = None
    tools: dict[Name, ToolPatch] = {}
    wording: Wording = Field(default_factory=Wording)
    hand_over: HandOver | None = None
    recall: Recall | None = None
    tips: bool = False
