"""How each family of models writes a call: the text that opens one, and a reader for what follows."""

import json
import re
from collections.abc import Callable
from functools import lru_cache
from typing import Any, NamedTuple

from harness.replies import loose_json
from harness.replies.draft import Attempt
from harness.replies.faults import Unreadable
from harness.replies.leaks.json_calls import as_attempt
from harness.replies.leaks.python_calls import python_calls
from harness.replies.surroundings import Untyped, describe_after, one_value

Read = Callable[[re.Match[str], list[str]], tuple[list[Attempt], int]]
"""Takes an opening and the list of repairs. Gives the calls and where they end, or raises Unreadable."""


class Family(NamedTuple):
    opening: re.Pattern[str]
    read: Read


_NAME = r"(?P<name>[\w.-]{1,200}+)"
_BAR = r" ?[|｜]{1,2} ?"
_PREFIX = rf"(?:{_BAR}DSML{_BAR}|\w{{1,20}}:)?"  # of an XML tag
_JSON_FENCE = re.compile(r"\s*+(?:```\w{0,10}\s*+)?")
_GEMMA_END = re.compile(r"<tool_call\|>|<end_function_call>|\Z")
_GEMMA_TEXT = re.compile(r'<\|"\|>(.*?)(?:<\|"\|>|\Z)|<escape>(.*?)(?:<escape>|\Z)', re.DOTALL)


def _json_at(opening: re.Match[str], repairs: list[str]) -> tuple[Any, int]:
    lead = _JSON_FENCE.match(opening.string, opening.end())
    parser = loose_json.Parser(opening.string, lead.end() if lead else opening.end())
    value = parser.value()
    describe_after(opening.string[parser.position : parser.position + 80].partition("<")[0].partition("[")[0], [])
    repairs += parser.repairs
    return value, parser.position


def _json_arguments(opening: re.Match[str], repairs: list[str]) -> tuple[list[Attempt], int]:
    args, end = _json_at(opening, repairs)
    return [Attempt(opening["name"].removeprefix("functions."), args)], end


def _json_list(opening: re.Match[str], repairs: list[str]) -> tuple[list[Attempt], int]:
    value, end = _json_at(opening, repairs)
    items = value if isinstance(value, list) else [value]
    attempts = [attempt for item in items if isinstance(item, dict) and (attempt := as_attempt(item, ()))]
    if not attempts or len(attempts) < len(items):
        raise Unreadable("call_in_content")
    return attempts, end


def _python(opening: re.Match[str], repairs: list[str]) -> tuple[list[Attempt], int]:
    return python_calls(opening.string, opening.end())


def _gemma(opening: re.Match[str], repairs: list[str]) -> tuple[list[Attempt], int]:
    """Like JSON, with bare keys, and a token at each end of a string."""
    closing = _GEMMA_END.search(opening.string, opening.end())
    assert closing
    body = opening.string[opening.end() : closing.start()]
    as_json = _GEMMA_TEXT.sub(lambda text: json.dumps(text[1] or text[2] or "", ensure_ascii=False), body)
    return [Attempt(opening["name"], loose_json.parse(as_json, []))], closing.end()


def _tagged(opens_argument: str, closes_argument: str, closes_call: str) -> Read:
    """A reader for arguments that each stand in tags. Their types follow from the tool's schema."""
    argument, argument_end, call_end = (
        re.compile(rf"\s*+(?:{opens_argument})"),
        re.compile(closes_argument),
        re.compile(rf"\s*+(?:{closes_call})"),
    )
    nested = re.compile(opens_argument)

    def read(opening: re.Match[str], repairs: list[str]) -> tuple[list[Attempt], int]:
        text, position, args = opening.string, opening.end(), dict[str, Any]()
        while found := argument.match(text, position):
            if not (end := argument_end.search(text, found.end())):
                raise Unreadable("truncated")
            key, value = found["key"].strip(), text[found.end() : end.start()]
            if key in args or nested.search(value):
                raise Unreadable("call_in_content")
            args[key], position = _typed(value, found.groupdict().get("string")), end.end()
        if not (closing := call_end.match(text, position)):
            raise Unreadable("call_in_content" if text[position:].strip() else "truncated")
        return [Attempt(opening["name"].strip("\"' "), args)], closing.end()

    return read


def _typed(value: str, is_string: str | None) -> Any:
    if is_string:
        return value if is_string == "true" else loose_json.parse(value, [])
    return Untyped(value.removeprefix("\n").removesuffix("\n"))


def _function_body(opening: re.Match[str], repairs: list[str]) -> tuple[list[Attempt], int]:
    text = opening.string
    if (end := text.find("</function>", opening.end())) < 0:
        raise Unreadable("truncated")
    body = text[opening.end() : end]
    if body.lstrip().startswith("<parameter="):
        return _QWEN(opening, repairs)
    return [Attempt(opening["name"].strip("\"' "), one_value(body, repairs) if body.strip() else None)], end


_QWEN = _tagged(r"<parameter=(?P<key>[^<>\n]{1,200})>", "</parameter>", "</function>")
_GLM = _tagged(r"<arg_key>(?P<key>[^<>]{1,200})</arg_key>\s*+<arg_value>", "</arg_value>", "</tool_call>")
_INVOKE = _tagged(
    rf"""<{_PREFIX}parameter name=["'](?P<key>[^<>"'\n]{{1,200}})["'](?: string="(?P<string>true|false)")?\s?>""",
    rf"</{_PREFIX}parameter>",
    rf"</{_PREFIX}invoke>",
)


@lru_cache(maxsize=256)
def families(tools: tuple[str, ...]) -> dict[str, Family]:
    """Where a syntax has no mark of its own, only the name of a tool that is offered opens a call."""
    offered = "|".join(map(re.escape, tools)) or "(?!)"
    call = rf"(?:print\()?(?:default_api\.|functions\.)?(?:{offered})\(\s*+(?:\w+\s?=|[\"'{{)])"
    table: dict[str, tuple[str, Read]] = {
        "Mistral": (rf"\[TOOL_CALLS\]\s?{_NAME}(?:\[CALL_ID\]\w{{1,40}})?(?:\[ARGS\]|(?=\s?\{{))", _json_arguments),
        "Mistral, without its tokens": (
            rf"(?<![\w.:=])(?P<name>{offered})(?:\[ARGS\])?(?=\{{\s*+[\"}}])",
            _json_arguments,
        ),
        "A token before a JSON list: older Mistral, Llama, Granite, Command, Nemotron, Phi": (
            r"(?:\[TOOL_CALLS\]|<\|(?:python_tag|tool_call|START_ACTION)\|>|<TOOLCALL>|<tool_calls>|\bfunctools)"
            r"(?=\s*+\[?\s*+\{)",
            _json_list,
        ),
        "gpt-oss": (
            r"to=functions\.(?P<name>[\w.-]{1,200}?)(?:\s|<\|\w{1,20}\|>|commentary|analysis|json|code(?=[{<])){0,12}(?=\{)",
            _json_arguments,
        ),
        "DeepSeek V3": (
            rf"<{_BAR}tool[▁_]call[▁_]begin{_BAR}>(?:function<{_BAR}tool[▁_]sep{_BAR}>)?{_NAME}"
            rf"(?:<{_BAR}tool[▁_]sep{_BAR}>|\n)",
            _json_arguments,
        ),
        "Kimi": (rf"<\|tool_call_begin\|>\s*+{_NAME}(?::\d+)?\s*+<\|tool_call_argument_begin\|>", _json_arguments),
        "Claude, DeepSeek V3.2, MiniMax": (rf"""<{_PREFIX}invoke name=["']{_NAME}["']\s?>""", _INVOKE),
        "GLM": (rf"<tool_call>\s*+{_NAME}(?=\s*+<(?:arg_key|/tool_call)>)", _GLM),
        "Qwen Coder, Llama 3.1": (r"<function=(?P<name>[^<>\n]{1,200})>", _function_body),
        "Gemma": (rf"(?:<\|tool_call>|<start_function_call>|\A)\s*+call:{_NAME}(?=\{{)", _gemma),
        "Python: Llama, Gemma 3, LFM": (
            r"(?:<\|(?:python_tag|python_start|tool_call_start)\|>|```tool_c\w{1,8})\s*+(?=\[?[\w.]{1,200}\()"
            rf"|(?=\[\s*+{call})|\A\s*+(?:```\w{{0,10}}\s*+)?(?={call}.*\)[\s`]*+\Z)|\A\s*+(?=\[\w{{1,200}}\(\w+=)",
            _python,
        ),
    }
    return {name: Family(re.compile(opening, re.DOTALL), read) for name, (opening, read) in table.items()}
