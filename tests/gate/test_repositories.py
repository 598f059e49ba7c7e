"""Repositories as teams keep them."""

import os
import shutil
import threading

import pytest

from tests.gate.test_gate import gate
from tests.shop import DONE, TEMPLATE, Folder, gives_up_if

LOCAL = "-c", "protocol.file.allow=always"


def including(shop, name):
    shop.replace(TEMPLATE, "a shop.", f'a shop. {{% include "../../{name}" %}}')
    shop.experiment(repeat=10)
    shop.server.reply = gives_up_if("hurry")
    assert shop.record().status == 0
    shop.commit()


@pytest.fixture
def with_submodule(shop, empty):
    empty.write("policy.md", "Take care.")
    empty.commit()
    shop.git("init", "-q", "-b", "main")
    shop.git(*LOCAL, "submodule", "add", "-q", str(empty.root), "rules")
    including(shop, "rules/policy.md")
    return shop


def test_edit_inside_a_submodule_is_judged(with_submodule):
    assert gate(with_submodule).status == 0
    with_submodule.write("rules/policy.md", "Always hurry.")
    assert gate(with_submodule, *with_submodule.live).status == 1


def test_missing_submodule_gives_the_command_that_fetches_it(with_submodule, tmp_path):
    with_submodule.git("clone", "-q", ".", str(tmp_path / "clone"))
    result = gate(Folder(tmp_path / "clone", with_submodule.server))
    assert (result.status, "git submodule update --init --recursive" in result.err) == (3, True)


@pytest.mark.needs("git-lfs")
def test_prompt_and_cassettes_in_lfs(shop):
    shop.git("init", "-q", "-b", "main")
    shop.git("lfs", "install", "--local")
    shop.git("lfs", "track", "*.md", "*.json")
    shop.write("policy.md", "Take care.")
    including(shop, "policy.md")
    assert gate(shop).status == 0
    shop.write("policy.md", "Always hurry.")
    assert gate(shop, *shop.live).status == 1
    shutil.rmtree(shop.root / ".git/lfs/objects")
    result = gate(shop)
    assert (result.status, "git lfs fetch origin main" in result.err) == (3, True)


def test_shallow_clone_that_has_the_ref(shop, tmp_path):
    shop.write("policy.md", "Take care.")
    including(shop, "policy.md")
    shop.git("clone", "-q", "--depth", "1", shop.root.as_uri(), str(tmp_path / "clone"))
    assert gate(Folder(tmp_path / "clone", shop.server), against="origin/main").status == 0


def test_template_that_git_ignores_has_no_known_baseline(shop):
    shop.write("policy.md", "Take care.")
    shop.git("init", "-q", "-b", "main")
    shop.write(".git/info/exclude", "policy.md\n")
    including(shop, "policy.md")
    result = gate(shop)
    assert (result.status, "git ignores policy.md" in result.err) == (3, True)


def test_killed_gate_leaves_nothing_in_the_repository(shop, tmp_path):
    shop.write("policy.md", "Take care.")
    including(shop, "policy.md")
    shop.write("policy.md", "Stashed.")
    shop.git("stash", "-q")
    shop.write("policy.md", "Staged.")
    shop.git("add", "policy.md")
    before = {path: path.read_bytes() for path in (shop.root / ".git").rglob("*") if path.is_file()}
    asked, killed = threading.Event(), threading.Event()
    shop.server.reply = lambda request: asked.set() or (killed.wait(30) and DONE)
    child = shop.spawn("gate", "shop", "--against", "main", *shop.live, env=os.environ | {"TMPDIR": str(tmp_path)})
    assert asked.wait(60)
    child.kill()
    child.communicate()
    killed.set()
    assert {path: path.read_bytes() for path in (shop.root / ".git").rglob("*") if path.is_file()} == before
    assert [line for line in shop.git("status", "--short").splitlines() if "cassettes" not in line] == ["M  policy.md"]
