import json

import pytest

from tests.server import by_turn, in_order
from tests.shop import has

FACTS = "The dunlily stands for a debt repaid."


def command(command_name, **args):
    thoughts = dict.fromkeys(
        ("text", "reasoning", "plan", "criticism", "speak"), f"I think that {command_name} is the best thing to do now"
    )
    return json.dumps({"thoughts": thoughts, "command": {"name": command_name, "args": args}})


FINISH = command("task_complete", reason="Done.")


def test_flower_story_from_search_to_saved_file(shipped):
    row = shipped.play(
        "autogpt_fixes",
        "context=once",
        "autonomous/flower_story",
        in_order(
            command("google", input="meanings of flowers"),
            *(
                command("start_agent", name="Muse", task="Ideas", prompt=f"{FACTS} Give ideas."),
                "Ready",
                "1. The dunlily debt",
            ),
            *(command("start_agent", name="Judge", task="Rate", prompt="Rate: The dunlily debt"), "Ready", "9 of 10"),
            command("write_to_file", file="story.txt", text="A dunlily paid the debt."),
            FINISH,
        ),
    )
    has(row, stop="on_time", success=1, model_calls=9, tool_calls=4, facts_reached_sub_agent=1, depth=1)
    assert [message["role"] for message in shipped.server.requests[3]["messages"]] == ["user", "assistant", "user"]


def test_sub_agent_is_a_chat_that_its_key_continues(shipped):
    start = command("start_agent", name="Muse", task="Ideas", prompt="One idea, please.")
    replies = start, "Ready", "A ghost.", command("message_agent", key="0", message="Another."), "A ship.", FINISH
    shipped.play("autogpt_fixes", "context=once", "autonomous/flower_story", in_order(*replies))
    assert [message["content"] for message in shipped.server.requests[4]["messages"]][2:] == [
        "One idea, please.",
        "A ghost.",
        "Another.",
    ]


@pytest.mark.parametrize(("level", "args", "reached"), [("without", {}, 0), ("with", {"memory": FACTS}, 1)])
def test_memory_argument_carries_the_facts_to_the_sub_agent(shipped, level, args, reached):
    replies = command("start_agent", name="Muse", task="Ideas", prompt="One idea.", **args), "Ready", "A ghost.", FINISH
    has(
        shipped.play("autogpt", f"memory_arg={level}", "autonomous/hand_over_flowers", in_order(*replies)),
        success=1,
        facts_reached_sub_agent=reached,
    )


@pytest.mark.parametrize(("level", "times"), [("as_published", 2), ("once", 1)])
def test_published_context_holds_each_reply_twice(shipped, level, times):
    shipped.play("autogpt_fixes", f"context={level}", "autonomous/file_saved", by_turn(FINISH))
    assert str(shipped.server.requests[0]).count("Good morning!") == times


def test_history_that_leaves_the_window_is_recalled_by_similarity(shipped):
    def note(word):
        return command("write_to_file", file="notes.txt", text=f"{word} " * 550)

    shipped.patch("prompt_variants/autonomous/variants.yaml", recall={"top": 4, "recent": 1})
    shipped.patch("harness.yaml", experiments={"autogpt_fixes": {"only": None}})
    replies = map(note, ["tulip", "daisy", "peony", "aster", "lilac", "Tulip"])
    shipped.play("autogpt_fixes", "context=once", "autonomous/flower_story", in_order(*replies, FINISH))
    messages = shipped.server.requests[-1]["messages"]
    [memories] = [message["content"] for message in messages if message["content"].startswith("You remember")]
    assert "tulip" in memories
    assert "daisy" not in str(messages)
    assert len("".join(message["content"] for message in messages)) < 3000 * 4
