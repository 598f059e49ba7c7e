"""Makes the files of a new project whose agent is the user's own app, from runs of it with no model."""

import os
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any

from harness.agents.command.app_tools import is_output_tool
from harness.agents.command.mocks.app_source import AppSource
from harness.agents.command.settings import files_in
from harness.common.errors import HarnessError
from harness.common.phrases import listed, refusal_of
from harness.common.platforms import split_command
from harness.common.yaml_files import as_yaml
from harness.config.agent_files import text_or_digest
from harness.providers.api import known_apis, offered
from harness.providers.bodies import Body
from harness.providers.hosted_tools import is_hosted
from harness.starter import for_service
from harness.starter.drafts import definitions_in, scenario_for_tools, to_decide
from harness.starter.probe import ANSWER, TASK, Probed, ProbeFailed, probed
from harness.types import Trace

APP = "app"
_SETTINGS = """\
version: 1

# With no "models", the app's own choice of model stands.
experiments:
  app:
    prompt: app        # a folder under prompt_variants/
    repeat: 5          # trials of each file under scenarios/
"""
_VARIANTS, _SCENARIO = "prompt_variants/app/variants.yaml", "scenarios/first.yaml"
_COMMENTS = {
    "mock": "The scenario's rules answer in the place of these functions' bodies, and all other code runs.",
    "output_tools": "A call to one of these is the app's answer.",
    "real_tools": "These really run. They look like hand-offs.",
    "answer": "The app prints more than its answer. With last_reply, what it prints is not tested: then prefer\n"
    "  # last_line or {pattern: '...'}, if one of those finds the answer.",
}
_USUAL_BODY = {"session_id": "{{ session }}", "message": "{{ task }}"}
Warn = Callable[[str], None]


def files_for_app(command: str | None, url: str | None, body: str | None, target: Path, warn: Warn) -> dict[str, str]:
    """Returns the files of a project. The command is given as it would be typed in the current folder."""
    agent: dict[str, Any] = {"command": _words_of(command, is_service=bool(url))} if command else {}
    if url:
        url = for_service.spaced(for_service.as_templates(url))
        for_service.require_url(url)
        if command:
            agent["command"], url = for_service.with_free_port(agent["command"], url)
        if command and "{{ port }}" in url and "{{ port }}" not in " ".join(agent["command"]):
            agent["env"] = {"PORT": "{{ port }}"}
        agent["http"] = {"url": url, **({"body": for_service.stated_body(body)} if body else {})}
    if not command:  # to ask it anything would run its real tools
        agent["http"] = {"url": url, "body": _USUAL_BODY, **agent["http"], "answer": "response.reply"}
        question = 'Are "body" and "answer" right? Without a "command", nothing was sent to the service to find out.'
        return {
            "harness.yaml": _SETTINGS,
            _VARIANTS: to_decide(question) + as_yaml({"agent": agent}),
            _SCENARIO: scenario_for_tools([]),
        }
    try:
        setup = _Setup(agent, warn)
    except ProbeFailed as error:
        hint = '\nYou can give its request with --body, as in \'{"text": "{task}"}\'.' if url and not body else ""
        raise HarnessError(f"--agent: {error}{hint}\nNo project was made.") from None
    try:
        folder = os.path.relpath(Path.cwd(), target.resolve())
    except ValueError:  # another drive
        folder = str(Path.cwd())
    placed = {"command": agent["command"], **({} if folder == "." else {"cwd": Path(folder).as_posix()}), **agent}
    variants = _commented(as_yaml({"agent": placed, **setup.reply}))
    return {"harness.yaml": _SETTINGS, _VARIANTS: variants, _SCENARIO: scenario_for_tools(setup.tools.values())}


def _words_of(command: str, *, is_service: bool) -> list[str]:
    try:
        words = split_command(for_service.as_templates(command))
    except ValueError as error:
        raise HarnessError(f"--agent: this command cannot be read ({error}). Close its quotes.") from None
    if shell := next((word for word in words if word in ("|", "<", ">", "&&", "||", ";")), None):
        raise HarnessError(f'--agent: no shell reads the command, so "{shell}" cannot work. Put it in a script.')
    if not (is_service or any("{{task}}" in word for word in words)):
        raise HarnessError(
            '--agent: say where the user\'s message goes, as in "python app.py {task}". For a service, add --url.'
        )
    return list(map(for_service.spaced, words))


def _commented(variants: str) -> str:
    return re.sub(
        rf"^  ({'|'.join(_COMMENTS)}):", lambda key: f"  # {_COMMENTS[key[1]]}\n{key[0]}", variants, flags=re.M
    )


class _Setup:
    """Fills in the settings of an agent. One run shows its tools, and another that the settings work."""

    def __init__(self, agent: dict[str, Any], warn: Warn) -> None:
        self._agent, self._warn = agent, warn
        self._entry_points = files_in(agent["command"], Path.cwd())
        self._source = AppSource(Path.cwd(), self._entry_points)
        first = self._probe(explores=True)
        if hosts := {host for trace in first.traces for host in trace.refused_hosts}:
            warn(refusal_of(hosts))
        sent = "\n".join(message.text for trace in first.traces for message in trace.messages)
        self.reply = {"reply": {"format": "react", "repair": True}} if "Action Input:" in sent else {}
        self.tools = self._sorted_tools(first.traces, sent)
        if "http" in agent and "body" not in agent["http"]:
            self._find_body(sent)
        settled = first if len(agent) == 1 and not self.reply else self._with_mocks_tried()
        if "http" in agent:
            self._find_answer(settled)
        elif settled.answer is not None and _has_banner(str(settled.answer)):
            is_reply = settled.traces[0].turns[-1].reply.text in ("", ANSWER)
            agent["answer"] = "last_reply" if is_reply else "last_line"
        if proxied := [name for name in self.tools if name not in agent.get("mock", ())]:
            warn(
                f"No Python function could be mocked for {listed(proxied)}. The proxy will answer those calls, so the "
                'app\'s code between them is not tested. To change that, add them under "mock" in variants.yaml.'
            )

    def _probe(self, *, explores: bool = False) -> Probed:
        agent = {**self._agent, "cwd": str(Path.cwd()), "real_tools": ["*"]}  # it calls none, so none must be refused
        if http := agent.get("http"):
            agent["http"] = {
                "body": for_service.every_usual_field(),
                **http,
                "answer": for_service.WHOLE_RESPONSE,
                "late": 0,
            }
        else:
            agent["answer"] = "output"
        variants = {"agent": agent, **({} if explores else self.reply)}
        return probed(variants, self._source.only_hands_off if explores else None)

    def _sorted_tools(self, traces: list[Trace], sent: str) -> dict[str, Body]:
        """Notes the hand-offs, the output tools and the functions, and returns the tools that scenarios simulate."""
        options, source = [trace.options_of(turn) for trace in traces for turn in trace.turns], self._source
        every = [tool for each in options for tool in offered(each) or each.get("functions") or ()]
        tools = definitions_in(tool for tool in every if not is_hosted(tool))
        taken = {call.name for trace in traces for call in trace.calls}
        hand_offs = [
            name for name in tools if name in taken or (name == "transfer_to_agent" and not source.has_function(name))
        ]
        outputs = [name for name in tools if self._is_output(name, tools[name], options)]
        if not tools:
            functions = {name: source.function_of(name) for name in source.tools_named_in(sent)}
            tools = {name: each.definition(name) if each else {"name": name} for name, each in functions.items()}
        tools = {name: each for name, each in tools.items() if name not in (*hand_offs, *outputs)}
        mocks = {name: function for name in tools if (function := source.function_of(name))}
        for name in (name for name, function in mocks.items() if "interrupt" in function.calls):
            self._warn(
                f'{mocks[name]} asks for approval itself. To test that, have "mock" name a function that it calls.'
            )
        found = {
            "mock": {name: str(each) for name, each in mocks.items()},
            "output_tools": outputs,
            "real_tools": hand_offs,
        }
        self._agent |= {key: value for key, value in found.items() if value}
        return tools

    def _is_output(self, name: str, definition: Body, options: list[Body]) -> bool:
        """A library for structured output forces a call to a tool that is named after a class."""
        if self._source.has_function(name):
            return False
        if is_output_tool(name) or definition["description"].startswith("Correctly extracted"):
            return True
        forced = (api.forced_tools(each) for each in options for api in known_apis().values())
        classes = (
            [each for each in names if each[:1].isupper() and not self._source.has_function(each)] for names in forced
        )
        return self._source.is_python and [name] in classes

    def _with_mocks_tried(self) -> Probed:
        try:
            return self._probe()
        except ProbeFailed as error:
            if not self._agent.pop("mock", None):
                raise
            self._warn(str(error))
            return self._probe()

    def _find_body(self, sent: str) -> None:
        source = "\n".join(map(text_or_digest, {*self._entry_points, *self._source.files}))
        if not (body := for_service.body_from(sent, source)):
            raise ProbeFailed("the service asked the model, but with none of the usual fields of a request in it.")
        self._agent["http"]["body"] = body

    def _find_answer(self, settled: Probed) -> None:
        if not (expression := for_service.answer_from(settled.answer)):
            self._warn('The model\'s answer was not found in the service\'s response. Correct "answer" under "http".')
        self._agent["http"]["answer"] = expression or "response.reply"


def _has_banner(output: str) -> bool:
    return ANSWER in output and (TASK in output or ("\n" in output and not output.startswith(("{", "["))))
