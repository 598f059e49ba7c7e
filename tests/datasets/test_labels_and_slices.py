import json

import pytest

from tests.datasets.table import asked, project

ECHO = "{{ text }}"


def test_figures_of_each_class_and_the_confusion_matrix(empty):
    table = "text,label\nSpam.,spam\nnot_spam,spam\nnot_spam,spam\nNOT_SPAM ,not_spam\nIt is spam,not_spam\n"
    mine = project(empty, {"prompt.txt": ECHO, "cases.csv": table})
    found = mine.run(asked, "--json").json["variants"][0]["classification"]
    assert found["accuracy"] == 0.4
    assert found["confusion"] == {
        "not_spam": {"not_spam": 1, "spam": 0, "other": 1},
        "spam": {"not_spam": 2, "spam": 1, "other": 0},
    }
    assert found["classes"]["spam"] == pytest.approx({"precision": 1, "recall": 1 / 3, "f1": 0.5, "support": 3})
    assert found["classes"]["not_spam"] == pytest.approx({"precision": 1 / 3, "recall": 0.5, "f1": 0.4, "support": 2})
    assert mine.column("predicted") == ["spam", "not_spam", "not_spam", "not_spam", "other"]
    assert "spam answered as not_spam (2)" in mine.cli("why", "prompts").out


def test_answer_that_is_no_class_is_wrong_even_if_a_class_is_called_other(empty):
    mine = project(empty, {"prompt.txt": ECHO, "cases.csv": "text,label\nbanana,other\nother,other\n"})
    found = mine.run(asked, "--json").json["variants"][0]["classification"]
    assert found["confusion"] == {"other": {"other": 1, "(other)": 1}}


def test_class_is_read_from_a_structured_answer_whose_schema_is_sent_as_written(empty):
    schema = '{"type": "object", "properties": {"team": {"enum": ["a", "b"]}, "why": {"type": "string"}}}'
    table = 'text,label\n"{""team"": ""a""}",a\n"{""team"": ""c""}",b\n{},b\n'
    mine = project(empty, {"prompt.txt": ECHO, "cases.csv": table, "answer.json": schema}, "--schema", "answer.json")
    assert mine.cli("check").status == 0
    mine.run(asked)
    assert mine.column("success") == [1, 0, 0]
    assert mine.column("fault_kinds") == ["", "schema_mismatch", ""]
    assert empty.server.requests[0]["response_format"]["json_schema"]["schema"] == json.loads(schema)


def test_case_with_no_label_is_refused_with_its_line(empty):
    made = project(empty, {"prompt.txt": ECHO, "cases.csv": "text,label\nx,a\ny,\n"}).made
    assert made.status == 2
    assert "cases.csv:3" in made.err


def by_language(size, languages=("de", "en", "es", "fr")):
    return "text,language,label\n" + "".join(f"{each} {at},{each},yes\n" for each in languages for at in range(size))


def fails_in_german(request):
    return "no" if asked(request).startswith("Short de") else "yes"


def test_slice_shows_a_deficit_in_one_language(empty):
    mine = project(empty, {"prompt_a.txt": ECHO, "prompt_b.txt": f"Short {ECHO}", "cases.csv": by_language(15)})
    printed = " ".join(mine.run(fails_in_german).out.split())
    assert (
        "Where language=de, prompt=prompt_b is clearly worse than prompt=prompt_a: success 0% against 100%" in printed
    )
    assert mine.column("language")[::15] == ["de", "en", "es", "fr"] * 2
    german, english, *_ = mine.replay("--repeat", 1, "--json", experiment="prompts").json["slices"]
    [test] = german["comparisons"]
    assert test["suite"]["p_holm"] == pytest.approx(4 * test["suite"]["p"])
    assert english["comparisons"][0]["difference"] == 0


def test_slice_that_breaks_fails_the_gate_though_the_mean_holds(empty):
    table = by_language(3, ["de"]) + by_language(97, ["en"]).partition("\n")[2]
    mine = project(empty, {"prompt.txt": ECHO, "cases.csv": table})
    empty.server.reply = fails_in_german
    mine.store_baseline()
    empty.write("prompt.txt", f"Short {ECHO}")
    result = mine.gate()
    assert result.status == 1
    assert "language=de is broken" in result.out
    assert "Success in each slice" in result.out


def test_mistyped_slice_is_refused(empty):
    mine = project(empty, {"prompt.txt": ECHO, "cases.csv": by_language(2)})
    mine.experiment(slices=["langauge"])
    assert 'Did you mean "language"?' in mine.cli("check").err


def test_best_pair_and_the_cheapest_that_is_not_clearly_worse(empty):
    mine = project(empty, {"prompt.txt": ECHO, "cases.csv": by_language(10)})
    prices = {"large": 10, "medium": 2, "tiny": 1}
    mine.patch("harness.yaml", models={name: {"name": name, "price": {"input": cost}} for name, cost in prices.items()})
    mine.experiment(models=list(prices))
    wrong = {"large": "never", "medium": "de 1", "tiny": "e"}
    result = mine.run(lambda request: "no" if wrong[request["model"]] in asked(request) else "yes")
    assert "Best: large, with success 100%. Cheapest that is not clearly worse: medium" in " ".join(result.out.split())
    assert "against large" in result.out


def test_free_answer_must_hold_the_expected_words_whole(empty):
    mine = project(
        empty, {"prompt.txt": ECHO, "cases.csv": "text,expected\nI do not know,no\nNo way!,no\nIt is 18,8\n"}
    )
    mine.run(asked)
    assert mine.column("success") == [0, 1, 0]
