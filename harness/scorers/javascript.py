"""The check that is written in JavaScript."""

from typing import Any, Self

from harness.config.places import Places
from harness.config.scenario import Scenario
from harness.config.scripts import Script, Threw, inline_javascript, names_a_script, script_in
from harness.protocols import CheckSource, Scorer, Submission
from harness.scorers.checks import NO_ANSWER, score_from
from harness.types import Score


def variables_of(scenario: Scenario) -> dict[str, Any]:
    return {name: value for name, value in scenario.vars["vars"].items() if not name.startswith("__")}


class JavaScriptScorer(Scorer):
    key = "javascript"
    runs_code = True

    def __init__(self, source: CheckSource, script: Script) -> None:
        self._name, self._where, self._script, self.code = source.name, source.where, script, script.files
        self.expects = source.setting

    @classmethod
    def configured(cls, source: CheckSource) -> Self:
        if names_a_script(source.setting) and " " not in source.setting.strip():
            return cls(source, script_in(source.setting, Places(source.root), source.root, source.where, ""))
        return cls(source, inline_javascript(source.setting, ("output", "context"), source.where))

    def validate(self, scenario: Scenario) -> None:
        self._script.check()

    async def score(self, submission: Submission) -> Score:
        if not submission.finish:
            return NO_ANSWER
        names, scenario = submission.names, submission.scenario
        context = {"vars": variables_of(scenario), "task": scenario.task, "calls": list(names["calls"])}
        try:
            result = self._script(names["finish"], context)
        except Threw as error:  # as JSON.parse does on prose
            return Score(False, f"{self._name} threw {error}")
        # In JavaScript, `a && b` gives null or "" where Python's tests give False.
        return score_from(False if result in (None, "") else result, self.min, self._name, self._where)
