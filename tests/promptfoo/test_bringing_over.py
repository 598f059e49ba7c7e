import pytest
import yaml

from tests.shop import Folder

HEAD = """\
prompts: ["Say {{ word }}"]
providers: [openai:chat:small]
tests:
  - vars: {word: one}
    assert: [{type: contains, value: ok}]
"""


def bring_over(empty, text):
    empty.write("promptfooconfig.yaml", text)
    empty.server.reply = lambda request: "ok"
    return empty.cli("init", "evals", "--promptfoo", "promptfooconfig.yaml"), Folder(empty.root / "evals", empty.server)


@pytest.mark.parametrize(
    ("line", "name"),
    [
        ("assert: [{type: moderation}]", "moderation"),
        ("assert: [{type: javascript, value: \"require('fs').existsSync(output)\"}]", "node"),
        ("assert: [{type: llm-rubric, value: Kind., rubricPrompt: Grade it.}]", "rubricPrompt"),
        ("assertScoringFunction: file://score.js", "assertScoringFunction"),
        ("options: {storeOutputAs: last}", "storeOutputAs"),
    ],
)
def test_test_that_lost_something_is_listed_and_does_not_pass_until_that_is_skipped(empty, line, name):
    made, evals = bring_over(empty, f"{HEAD}  - vars: {{word: two}}\n    {line}\n")
    assert "Not brought over: promptfooconfig.yaml:7: " in made.out
    checked = evals.cli("check")
    assert checked.status == 2
    assert f'list "{name}" under "skip"' in checked.err
    assert evals.record(experiment="prompts").status == 2
    assert [row["stop"] for row in evals.rows("prompts")] == ["on_time", "error"]
    assert len(empty.server.requests) == 1

    evals.replace("scenarios/tests.yaml", "skip: []", f"skip: [{name}]")
    assert evals.cli("check").status == 0
    assert evals.record(experiment="prompts").status == 0


def test_providers_prompts_and_settings_that_are_left_out_are_listed_with_their_lines(empty):
    made, _ = bring_over(
        empty,
        """\
        prompts:
          - Hello
          - langfuse://greeting
        providers:
          - id: openai:chat:small
            config: {apiKey: sk-made-up-for-this-test, mcp: {enabled: true}}
          - file://provider.py
        redteam: {plugins: [pii]}
        """,
    )
    for expected in (":3: this prompt is left out", ':5: the setting "mcp"', ":7: the provider", ':8: "redteam"'):
        assert f"promptfooconfig.yaml{expected}" in made.out
    assert not [
        path for path in (empty.root / "evals").rglob("*.*") if path.is_file() and "sk-made" in path.read_text()
    ]


def test_tests_that_code_generates_stop_the_project(empty):
    empty.write("make.py", "def tests():\n    return []\n")
    made, evals = bring_over(empty, f"{HEAD}  - file://make.py:tests\n")
    assert "promptfooconfig.yaml:6: cases cannot come from code" in made.out
    assert evals.cli("check").status == 2


def test_init_runs_none_of_the_suites_code(empty):
    empty.write("code.py", f"open({str(empty.root / 'ran')!r}, 'w').close()\ndef make(context):\n    return 'Hi'\n")
    made, _ = bring_over(
        empty,
        """\
        prompts: ["file://code.py:make"]
        providers: [openai:chat:small]
        tests:
          - options: {transformVars: "(() => { while (true); })()"}
            assert: [{type: python, value: "file://code.py"}]
        """,
    )
    assert made.status == 0
    assert not (empty.root / "ran").exists()


def test_suite_runs_on_the_files_that_it_had(empty):
    empty.write("prompt.txt", "Say {{ word }}")
    empty.write("tests.csv", "word,__expected\none,ok\n")
    _, evals = bring_over(empty, "prompts: [prompt.txt]\nproviders: [openai:chat:small]\ntests: tests.csv\n")
    empty.write("prompt.txt", "Shout {{ word }}")
    empty.write("tests.csv", "word,__expected\ntwo,no\n")
    evals.record(experiment="prompts")
    assert empty.server.requests[0]["messages"] == [{"role": "user", "content": "Shout two"}]
    assert evals.rows("prompts")[0]["success"] == 0


@pytest.mark.parametrize(
    ("provider", "model"),
    [
        ("ollama:chat:qwen3:4b", {"name": "qwen3:4b", "base_url": "http://localhost:11434/v1"}),
        ("openai:responses:gpt-5", {"name": "gpt-5", "api": "responses"}),
        ("anthropic:claude-x", {"name": "claude-x", "api": "messages", "max_tokens": 1024}),
        ("groq:llama-4", {"name": "llama-4", "api_key_env": "GROQ_API_KEY", "temperature": 0}),
    ],
)
def test_provider_becomes_a_model(empty, provider, model):
    _, evals = bring_over(empty, HEAD.replace("openai:chat:small", f'"{provider}"'))
    [found] = yaml.safe_load(evals.read("harness.yaml"))["models"].values()
    assert found | model == found


def test_gate_sees_a_loosened_assertion_in_a_linked_file(empty):
    empty.write("words.txt", "ok")
    _, evals = bring_over(empty, HEAD.replace("value: ok", 'value: "file://words.txt"'))
    evals.cli("baseline", "prompts", *evals.live)
    empty.commit()
    empty.write("words.txt", "o")
    evals.write("prompt_variants/prompts/prompt_1.j2", "Mumble {{ word }}")
    result = evals.cli("gate", "prompts", *evals.live)
    assert result.status == 4
    assert "cases were removed or edited" in result.out


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("tests.yaml", "  assert:", "  threshold: 0\n  assert:"),
        ("tests.yaml", "  assert:", "  options: {transform: \"'ok'\"}\n  assert:"),
        ("tests.csv", "__expected\nb,ok", "__expected,__threshold\nb,ok,0"),
        ("tests.csv", "__expected\nb,ok", "__expected,__config:__expected:threshold\nb,ok,9"),
        ("a/check.js", "output > 'a'", "true"),
        ("b/check.js", "output > 'a'", "true"),
    ],
)
def test_gate_sees_an_addition_or_an_edit_that_weakens_a_test(empty, file, old, new):
    checks = ", ".join(f'{{type: javascript, value: "file://{folder}/check.js"}}' for folder in "ab")
    empty.write("tests.yaml", f"- vars: {{word: a}}\n  assert: [{checks}]\n")
    empty.write("tests.csv", "word,__expected\nb,ok")
    for folder in "ab":
        empty.write(f"{folder}/check.js", "module.exports = (output) => output > 'a';")
    _, evals = bring_over(empty, HEAD + "  - file://tests.yaml\n  - file://tests.csv\n")
    evals.cli("baseline", "prompts", *evals.live)
    empty.commit()
    empty.replace(file, old, new)
    evals.write("prompt_variants/prompts/prompt_1.j2", "Mumble {{ word }}")
    result = evals.cli("gate", "prompts", *evals.live)
    assert result.status == 4
    assert "- Tests: " in result.out


@pytest.mark.parametrize(
    "line",
    [
        "assert: [{type: assert-set}]",
        "assert: [{type: not-assert-set, assert: [{type: is-json}]}]",
        "asserts: [{type: is-json}]",
        "__expected: nothing",
        "assert: [{type: contains-any, value: 5}]",
        "assert: [{type: is-xml, value: {a: 1}}]",
        "assert: [{type: javascript, value: 'true', config: 4}]",
    ],
)
def test_misshapen_assertion_does_not_vanish(empty, line):
    made, evals = bring_over(empty, f"{HEAD}  - vars: {{word: two}}\n    {line}\n")
    assert "Not brought over: promptfooconfig.yaml:7: " in made.out
    assert evals.cli("check").status == 2


def test_no_key_of_a_judge_or_in_an_address_is_copied(empty, monkeypatch):
    monkeypatch.setenv("LOGIN", "private-1")
    _, evals = bring_over(
        empty,
        """\
        prompts: [Hello]
        providers: [{id: "openai:chat:small", config: {apiBaseUrl: "http://me:{{ env.LOGIN }}@127.0.0.1/v1"}}]
        defaultTest:
          options: {provider: {id: "openai:chat:judge", config: {apiKey: private-2}}}
          assert: [{type: llm-rubric, value: Kind., provider: {id: "openai:chat:judge", config: {apiKey: private-3}}}]
        """,
    )
    assert [path for path in evals.root.rglob("*.*") if path.is_file() and "private-" in path.read_text()] == []


def test_file_that_every_test_links_to_is_gated_as_a_part_of_the_prompt(empty):
    empty.write("system.md", "Be right.")
    tests = "".join(f"  - vars: {{word: w{at}}}\n" for at in range(40))
    head = 'prompts: ["{{ system }} {{ word }}"]\nproviders: [openai:chat:small]\n'
    default = 'defaultTest: {vars: {system: "file://system.md"}, assert: [{type: equals, value: ok}]}\n'
    _, evals = bring_over(empty, f"{head}{default}tests:\n{tests}")
    empty.server.reply = lambda request: "no" if "Guess" in str(request) else "ok"
    evals.cli("baseline", "prompts", "--repeat", 2, *evals.live)
    empty.commit()
    empty.write("system.md", "Guess.")
    assert evals.cli("gate", "prompts", *evals.live).status == 1
    assert evals.cli("gate", "prompts", "--against", "main", *evals.live).status == 4


def test_later_edit_of_the_configuration_is_not_taken_for_tested(empty):
    _, evals = bring_over(empty, HEAD)
    empty.write("promptfooconfig.yaml", f"# A comment changes nothing.\n{HEAD}")
    assert evals.cli("check").status == 0
    empty.replace("promptfooconfig.yaml", "Say", "Guess")
    assert "promptfooconfig.yaml was edited after" in evals.cli("check").err
