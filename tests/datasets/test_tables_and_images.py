import base64
import datetime
import json
import random

import openpyxl
import pytest

from tests.datasets.table import project
from tests.server import Raw

PNG = b"\x89PNG\r\n\x1a\n" + random.Random(0).randbytes(300_000)
ENCODED = base64.b64encode(PNG).decode()
URL = f"data:image/png;base64,{ENCODED}"


def test_workbook_reads_as_its_csv_would(empty):
    book = openpyxl.Workbook()
    for row in (["My tickets"], [], ["Text", "Due", "Label"], ["NA", datetime.date(2026, 5, 4), 7], [2.5, None, "007"]):
        book.active.append(row)
    book.save(empty.root / "cases.xlsx")
    mine = project(empty, {"prompt.txt": "{{ text }}/{{ due }}"})
    mine.run("7")
    assert [each["messages"][0]["content"] for each in empty.server.requests] == ["NA/2026-05-04", "2.5/"]
    assert mine.column("success") == [1, 0]


@pytest.mark.parametrize("value", ["#N/A", "=1+2"])
def test_cell_of_a_workbook_that_has_no_value_is_refused(empty, value):
    book = openpyxl.Workbook()
    book.active.append(["text"])
    book.active.append([value])
    book.save(empty.root / "cases.xlsx")
    assert "cases.xlsx:2: the cell A2 has no value" in project(empty, {"prompt.txt": "{{ text }}"}).made.err


def test_damaged_workbook_is_named(empty):
    made = project(empty, {"prompt.txt": "{{ text }}", "cases.xlsx": "text\nhello\n"}).made
    assert "cases.xlsx: this workbook cannot be read" in made.err


def test_linked_file_is_sent_and_an_edit_of_it_makes_the_recording_stale(empty):
    mine = project(
        empty, {"prompt.txt": "Sum up: {{ text }}", "cases.csv": "text\nfile://docs/a.txt\n", "docs/a.txt": "Tides.\n"}
    )
    mine.run("ok")
    assert mine.sent == [("user", "Sum up: Tides.")]
    empty.write("docs/a.txt", "Winds.")
    assert mine.replay("--repeat", 1, experiment="prompts").status == 3


@pytest.mark.parametrize("link", [".env", ".git/config", "../elsewhere.txt", "missing.txt"])
def test_cell_cannot_link_to_a_secret_or_a_file_that_is_out_of_reach(empty, link):
    if "missing" not in link:
        empty.write(link, "private")
    made = project(empty, {"prompt.txt": "{{ text }}", "cases.csv": f"text\nfile://{link}\n"}).made
    assert made.status == 2
    assert "cases.csv:2" in made.err


def with_photo(empty, prompt="What is in {{ photo }}, please?", cases=2):
    (empty.root / "cat.png").write_bytes(PNG)
    table = "id,photo,label\n" + "".join(f"{at},file://cat.png,cat\n" for at in range(cases))
    return project(empty, {"prompt.txt": prompt, "cases.csv": table})


@pytest.mark.parametrize(
    ("api", "part", "body"),
    [
        ("chat", {"type": "image_url", "image_url": {"url": URL}}, {"choices": [{"message": {"content": "cat"}}]}),
        (
            "responses",
            {"type": "input_image", "image_url": URL, "detail": "auto"},
            {"output": [{"type": "message", "content": [{"type": "output_text", "text": "cat"}]}]},
        ),
        (
            "messages",
            {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": ENCODED}},
            {"content": [{"type": "text", "text": "cat"}]},
        ),
        (
            "gemini",
            {"inlineData": {"mimeType": "image/png", "data": ENCODED}},
            {"candidates": [{"content": {"parts": [{"text": "cat"}]}, "finishReason": "STOP"}]},
        ),
    ],
    ids=["chat", "responses", "messages", "gemini"],
)
def test_image_goes_through_each_api_and_is_stored_once(empty, api, part, body):
    mine = with_photo(empty)
    mine.patch("harness.yaml", models={"default": {"api": api}})
    mine.run(Raw(body=body), "--max-tokens", 10_000)
    request = empty.server.requests[0]
    [message] = request.get("messages") or request.get("input") or request["contents"]
    before, image, after = message.get("content") or message["parts"]
    assert image == part
    assert before["text"] + after["text"] == "What is in , please?"
    assert mine.column("success") == [1, 1]
    assert mine.read(mine.cassette).count(ENCODED[:200]) == 1
    assert sum(path.read_text().count(ENCODED[:200]) for path in (mine.root / "reports/prompts").glob("*.*")) == 1
    assert mine.replay("--repeat", 1, experiment="prompts").status == 0


def test_judge_and_report_get_the_image(empty):
    mine = with_photo(empty)
    mine.checks(fits={"judge": "It names what the photo shows."})
    mine.experiment(judge="default")
    mine.run(
        lambda request: json.dumps({"reason": "So it does.", "pass": True}) if len(request["messages"]) > 1 else "cat"
    )
    assert empty.server.requests[1]["messages"][1]["content"][1]["image_url"]["url"] == URL
    assert mine.cli("report", "prompts").status == 0
    assert mine.read("reports/prompts/report.html").count(URL) == 1


def test_image_in_a_system_message_is_refused(empty):
    mine = with_photo(empty, '[{"role": "system", "content": "{{ photo }}"}, {"role": "user", "content": "Well?"}]')
    assert "in a system message" in mine.cli("check").err


def test_file_that_is_no_image_is_refused(empty):
    made = project(empty, {"prompt.txt": "{{ photo }}", "cases.csv": "photo\nfile://a.png\n", "a.png": "<html>"}).made
    assert "is no PNG, JPEG, GIF or WebP image" in made.err
