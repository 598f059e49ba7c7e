import pytest

from tests.datasets.table import asked, project
from tests.server import Raw, completion

TOM = 'Who Is,label\n"Tom ""{{ 1 + 1 }}""",a\n'
NAME = 'Tom "{{ 1 + 1 }}"'
CHAT = [("system", "Be brief."), ("user", f"Who is {NAME}?")]


@pytest.mark.parametrize(
    ("file", "text", "sent"),
    [
        (
            "prompt.md",
            '[{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Who is {{ who_is }}?"}]',
            CHAT,
        ),
        ("prompt.txt", "- role: system\n  content: Be brief.\n- role: user\n  content: Who is {{ who_is }}?\n", CHAT),
        (
            "prompt.json",
            '{"messages": [{"role": "system", "content": "Be brief."},\n\t'
            '{"role": "user", "content": "Who is {who_is}?"}]}',
            CHAT,
        ),
        ("prompt.json", '[{"role": "user", "content": {{ who_is | dump }}}]', [("user", NAME)]),
        (
            "prompt.txt",
            "{% if who_is %}Hello{% endif %}\n  {% if true %}{{ who_is }}{% endif %}\n",
            [("user", f"Hello\n  {NAME}")],
        ),
        ("prompt.txt", 'Give {{"name": ...}} for {who_is}', [("user", f'Give {{"name": ...}} for {NAME}')]),
        ("prompt.txt", 'Give {"a": {"b": 1}} for {Who Is}', [("user", f'Give {{"a": {{"b": 1}}}} for {NAME}')]),
        ("prompt.txt", "Be brief.\n", [("system", "Be brief."), ("user", NAME)]),
        (
            "prompt.yaml",
            "- {role: user, content: Ann}\n- {role: assistant, content: no}\n",
            [("user", "Ann"), ("assistant", "no"), ("user", NAME)],
        ),
    ],
)
def test_prompt_is_sent_as_its_owner_means_it(empty, file, text, sent):
    mine = project(empty, {file: text, "cases.csv": TOM})
    assert mine.made.status == 0, mine.made.err
    mine.run("a")
    assert mine.sent == sent


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("{{ who_is }} and {other}", "prompt.txt:1: {other} would be sent as it is"),
        ("\n{{ whois }}", 'prompt.txt:2: the cases have no column "whois"'),
        ('[{"role": "user", "content": "Hello"', "prompt.txt:1: this is not valid"),
        ('[{"role": "robot", "content": "Hello"}]', 'message 1 needs a "role"'),
        ("{{ who_is }} has the id {#1}", "prompt.txt:1: this is not valid Jinja"),
        ("- {role: user, content: 1.50}", "Put quotes around it"),
        ("Answer from the passage.", "which of other, who_is to send"),
    ],
)
def test_prompt_that_would_not_be_sent_as_meant_is_refused(empty, text, said):
    made = project(empty, {"prompt.txt": text, "cases.csv": "who_is,other\nTom,Ann\n"}).made
    assert made.status == 2
    assert said in made.err


def test_columns_to_send_can_be_chosen(empty):
    files = {"prompt.txt": "Answer.", "cases.csv": "passage,question,notes\nSix.,When?,private\n"}
    mine = project(empty, files, "--input", "passage", "--input", "question")
    assert "No prompt is sent these columns: notes" in mine.made.out
    mine.run("ok")
    assert mine.sent[1] == ("user", "passage: Six.\nquestion: When?")


@pytest.mark.parametrize("column", ["input", "task", "tools", "history", "steps"])
def test_no_built_in_name_hides_a_column(empty, column):
    mine = project(empty, {"prompt.txt": f"Say {{{{ {column} }}}}", "cases.csv": f"{column}\nhello\n"})
    mine.run("ok")
    assert mine.sent == [("user", "Say hello")]


def test_expression_that_would_get_the_empty_state_for_a_column_is_refused(empty):
    mine = project(empty, {"prompt.txt": "{{ city }}", "cases.csv": "city,state\nAustin,Texas\n"})
    mine.checks(right="finish is exactly(state)")
    assert "write vars.state" in mine.cli("check").err


def test_plain_prompt_is_scored_on_its_first_reply(empty):
    mine = project(empty, {"prompt.txt": "{{ text }}", "cases.csv": "text,label\nx,a\n"})
    mine.run(lambda request: Raw(body=completion("Let me", "length")) if asked(request) == "x" else "a")
    assert mine.column("success") == [0]
    assert len(empty.server.requests) == 1


def test_schema_under_require_is_refused(shop):
    shop.patch("prompt_variants/clerk/variants.yaml", reply={"constrain": "schema", "require": {"a": {"enum": [1]}}})
    assert 'Put a JSON Schema under "schema"' in shop.cli("check").err


@pytest.mark.parametrize("repository", ["", "mine", None])
def test_gate_catches_an_edit_of_the_real_prompt(empty, repository):
    table = "text,label\n" + "".join(f"case {at},yes\n" for at in range(40))
    mine = project(empty, {"prompt.txt": "Be right. {{ text }}", "cases.csv": table})
    empty.server.reply = lambda request: "no" if "wrong" in asked(request) else "yes"
    mine.store_baseline("--repeat", 3)
    if repository is not None:
        (mine if repository else empty).commit()
    mine.write("README.md", "An edit that has nothing to do with it.")
    assert mine.gate().status == 0
    empty.write("prompt.txt", "Be wrong. {{ text }}")
    assert mine.cli("gate", "prompts", "--no-report").status == 3
    assert mine.gate().status == 1


def test_try_and_workers_reach_the_files_beside_the_project(empty):
    mine = project(empty, {"prompt.txt": "Guess. {{ text }}", "cases.csv": "text,label\nx,yes\n"})
    mine.run(lambda request: "yes" if "Think" in asked(request) else "no", "--workers", 1)
    empty.write("prompt.txt", "Think. {{ text }}")
    tried = mine.cli("try", "prompts", "--failed", *mine.live, "--json").json["failed"]
    assert tried["old"] == 0
    assert tried["new"] == tried["episodes"] > 0
