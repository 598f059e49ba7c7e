"""A project that `init` makes from the user's own prompts and table, which lie beside it."""

from tests.shop import Folder


def project(empty, files, *flags):
    for name, text in files.items():
        empty.write(name, text)
    prompts = [name for name in files if name.startswith("prompt")]
    cases = next(path.name for path in empty.root.glob("cases.*"))
    mine = Table(empty.root / "mine", empty.server)
    mine.made = empty.cli("init", "mine", "--prompts", *prompts, "--cases", cases, *flags)
    return mine


class Table(Folder):
    def run(self, reply, *flags):
        self.server.reply = reply if callable(reply) else lambda request: reply
        result = self.record("--repeat", 1, "-j", 1, *flags, experiment="prompts")
        assert result.status == 0, result.err
        return result

    def column(self, name):
        return [row[name] for row in self.rows("prompts")]

    def experiment(self, **keys):
        self.patch("harness.yaml", experiments={"prompts": keys})

    def checks(self, **checks):
        self.patch("scenarios/cases.yaml", checks=checks)

    def gate(self, *flags):
        return self.cli("gate", "prompts", "--no-report", *self.live, *flags)

    def store_baseline(self, *flags):
        result = self.cli("baseline", "prompts", *self.live, *flags)
        assert result.status == 0, result.err

    @property
    def sent(self):
        return [(each["role"], each["content"]) for each in self.server.requests[0]["messages"]]


def asked(request):
    return request["messages"][-1]["content"]
