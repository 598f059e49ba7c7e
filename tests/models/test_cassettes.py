import json
import shutil
import urllib.request

import pytest
import vcr

from tests.server import Raw, by_turn, completion, error, turn_of
from tests.shop import DONE, LOOK, ORDER, SCENARIO, TEMPLATE, Folder, done

PATH = "cassettes/shop/default/default/order.1.json"


def test_replay_needs_no_server_and_no_particular_folder(shop, tmp_path):
    row = shop.play(ORDER, DONE)
    shop.server.requests.clear()
    moved = Folder(shutil.copytree(shop.root, tmp_path / "else where"), shop.server)
    summary = moved.replay("--json", "--base-url", shop.server.url).json
    assert (summary["live_calls"], summary["replayed_calls"], shop.server.requests) == (0, 2, [])
    assert moved.rows() == [row]


def test_each_trial_is_its_own_sample(shop):
    shop.experiment(repeat=40)
    shop.server.reply = lambda request: done(f"Sample {id(request)}")
    shop.record("-j", 16)
    assert len(set(shop.cassettes().values())) == 40


def test_stock_vcrpy_replays_our_cassette(shop):
    shop.play(ORDER, DONE)
    sent = [entry["request"] for entry in json.loads(shop.read(PATH))["interactions"]]
    with vcr.use_cassette(
        str(shop.root / PATH), serializer="json", record_mode="none", match_on=["method", "path", "body"]
    ):
        requests = [
            urllib.request.Request(
                f"{shop.server.url}/chat/completions", each["body"].encode(), {"Content-Type": "application/json"}
            )
            for each in sent
        ]
        replies = [
            json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"] for request in requests
        ]
    assert (replies, len(shop.server.requests)) == ([ORDER, DONE], 2)


def test_stale_cassette_shows_the_change_and_the_command(shop):
    shop.experiment(repeat=3)
    shop.server.reply = by_turn(ORDER, DONE)
    shop.record()
    shop.replace(TEMPLATE, "a shop", "a bakery")
    result = shop.replay("--repeat", 3)
    assert result.status == 3
    for part in (
        '3 episodes of "shop" are stale',
        f"{TEMPLATE} now renders differently",
        "- You run a shop.",
        "+ You run a bakery.",
        "about 6 model calls):  harness run shop --record --repeat 3",
    ):
        assert part in result.err


def test_changed_parameter_is_stale(shop):
    shop.play(DONE)
    shop.model(temperature=0.2)
    assert "+ temperature: 0.2" in shop.replay().err


def test_record_replays_as_far_as_it_matches(shop):
    shop.play(LOOK, ORDER, DONE)
    shop.replace(SCENARIO, "is placed", "is on its way")
    summary = shop.record("--json").json
    assert (summary["replayed_calls"], summary["live_calls"]) == (2, 1)
    assert shop.record("--json").json["live_calls"] == 0


def test_old_recording_is_not_used_again_once_an_episode_has_gone_live(shop):
    """Only the first request changes, so the later ones are all on the old cassette."""
    shop.write(
        TEMPLATE, "{% message 'system' %}{{ 'Go on.' if steps else 'Hello.' }}{% endmessage %}{% messages history %}"
    )
    shop.play(LOOK, ORDER, DONE)
    shop.replace(TEMPLATE, "Hello", "Welcome")
    shop.server.reply = by_turn(LOOK, DONE)
    summary = shop.record("--json").json
    assert (summary["replayed_calls"], summary["live_calls"], shop.rows()[0]["stop"]) == (0, 2, "early")


def test_fresh_keeps_the_old_recording_until_the_new_one_is_whole(shop):
    shop.play(ORDER, DONE)
    before = shop.cassettes()
    shop.server.reply = by_turn(LOOK, error(401, "Bad key"))
    assert shop.record("--fresh").status == 3
    assert shop.cassettes() == before
    assert shop.replay().status == 0


def test_outage_is_tried_again_and_pays_only_for_what_is_missing(shop):
    shop.server.reply = by_turn(ORDER, error(401, "Bad key"))
    assert shop.record().status == 3
    shop.server.reply = by_turn(ORDER, DONE)
    assert shop.record("--json").json["live_calls"] == 1
    assert [path.name for path in (shop.root / PATH).parent.iterdir()] == ["order.1.json"]


@pytest.mark.parametrize(
    "damage", [lambda text: text[:200], lambda text: "", lambda text: "[]", lambda text: text.replace("choices", "x")]
)
def test_damaged_cassette_is_named_before_any_model_call(shop, damage):
    shop.play(ORDER, DONE)
    shop.write(PATH.replace(".1.", ".2."), damage(shop.read(PATH)))
    (shop.root / PATH).unlink()
    shop.server.requests.clear()
    result = shop.record("--repeat", 2, "-j", 1)
    assert (result.status, shop.server.requests) == (2, [])
    assert "order.2.json" in result.err
    assert "damaged" in result.err


def test_cassette_from_a_later_release_asks_for_an_upgrade(shop):
    shop.play(DONE)
    shop.replace(PATH, '"harness": 1', '"harness": 2')
    assert "Upgrade prompt-harness" in shop.replay().err


def test_no_key_cookie_or_account_id_reaches_any_file(shop, monkeypatch):
    secrets = [
        "sk-live-0123456789abcdef",
        "org-7Hq2Lm9Xw4",
        "proj_8Zr3Kd5Vn1",
        "cookie-5f4dcc3b5aa7",
        "query-1b2c3d4e5f",
    ]
    for name, value in zip(("OPENAI_API_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"), secrets, strict=False):
        monkeypatch.setenv(name, value)
    headers = {"Set-Cookie": f"session={secrets[3]}", "OpenAI-Organization": secrets[1]}
    echo = " ".join(secrets)
    shop.server.reply = lambda request: (
        error(401, f"Incorrect key {echo}")
        if len(shop.server.requests) > 3
        else Raw(body=completion(done(echo) if turn_of(request) else ORDER), headers=headers)
    )
    result = shop.cli(
        "run", "shop", "--record", "--base-url", f"{shop.server.url}?key={secrets[4]}", "--repeat", 2, "-j", 1
    )
    stored = (
        b"".join(path.read_bytes() for path in shop.root.rglob("*") if path.is_file()).decode()
        + result.out
        + result.err
    )
    assert "[redacted]" in stored
    assert [secret for secret in secrets if secret in stored] == []
    assert shop.server.headers[-1]["authorization"] == f"Bearer {secrets[0]}"
    assert not shop.server.headers[-1].keys() & {"cookie", "openai-organization", "openai-project"}


def test_model_flag_names_the_cassette_and_keeps_the_other_parameters(shop):
    shop.server.reply = by_turn(DONE)
    shop.record("--model", "../org/name:7b")
    assert list(shop.cassettes()) == ["cassettes/shop/%2E.%2Forg%2Fname%3A7b/default/order.1.json"]
    assert {key: shop.server.requests[0][key] for key in ("model", "temperature")} == {
        "model": "../org/name:7b",
        "temperature": 0.7,
    }


def test_unused_cassettes_are_listed_and_pruned_only_on_request(shop):
    shop.server.reply = by_turn(DONE)
    shop.record("--repeat", 2)
    assert shop.cli("prune").out.split() == [PATH.replace(".1.", ".2.")]
    assert len(shop.cassettes()) == 2
    shop.cli("prune", "--delete")
    assert list(shop.cassettes()) == [PATH]
