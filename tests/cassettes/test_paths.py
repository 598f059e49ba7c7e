import re

from tests.server import by_turn
from tests.shop import DONE, ORDER, SCENARIO, TEMPLATE, VARIANTS


def test_new_paths_are_distinct_and_legal_on_windows_and_macos(shop):
    shop.patch(VARIANTS, factors={"word": {"STOP": None, "stop": None, "long" * 40: None}})
    shop.write(TEMPLATE, "Say {{ factors.word }}.")
    shop.patch(
        SCENARIO, task="{{ id }}", cases=[{"id": name} for name in ("x/y", "x//y", "x/aux", "x/NUL/a", "y" * 200)]
    )
    shop.experiment(vary=["word"])
    shop.server.reply = by_turn(DONE)
    assert [shop.record().status, shop.replay().status, shop.replay("--variant", "word=stop").status] == [0, 0, 0]
    paths = list(shop.cassettes())
    assert len({path.lower() for path in paths}) == 15
    assert [path for path in paths if len(path) > 170 or re.search(r"(?i)/(aux|nul)[./]", path)] == []
    assert shop.cli("prune").out == ""


def test_path_that_an_earlier_release_gave_still_replays_and_is_not_pruned(shop):
    (shop.root / SCENARIO).rename(shop.root / "scenarios/aux.yaml")
    shop.play(ORDER, DONE)
    [new] = shop.root.glob("cassettes/**/*.json")
    new.rename(new.with_name("aux.1.json"))
    assert (shop.replay().status, shop.cli("prune").out) == (0, "")
